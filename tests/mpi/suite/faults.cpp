// The fault sweep. A first job traces the calls that the library makes, and then each of those
// fails in a job of its own. Without TEST_SOAK=1 only a sample is run, which TEST_SEED chooses.
#include <algorithm>
#include <map>
#include <random>

#include "suite/job.h"

namespace mpitest {
namespace {

// One form of the call, and the stages of the scenario in which that rank meets faults.
struct Variant {
  std::string form;
  int rank;
  std::set<std::string> stages;
};
using Variants = std::vector<Variant>;

// Clean-ups don't differ between the forms, nor does a persistent call's set-up.
Variants on_rank(int rank) {
  return {{"blocking", rank, {"cold", "warm", "end"}},
          {"nonblocking", rank, {"cold", "warm"}},
          {"persistent", rank, {"warm"}}};
}

// For another call over a set-up that is swept already.
Variants when_warm(int rank) {
  return {{"blocking", rank, {"warm"}},
          {"nonblocking", rank, {"warm"}},
          {"persistent", rank, {"warm"}}};
}

Variants on_leader_and_follower() {
  Variants all;
  for (const int rank : {0, 1}) {
    for (Variant& variant : on_rank(rank)) {
      if (variant.form == "blocking") variant.stages.insert("second");
      all.push_back(variant);
    }
  }
  return all;
}

struct Fault {
  std::string call;
  int nth;
  std::string after;
};

// How often a wait makes these depends on timing. So they are counted from the last other call, and
// the first two stand for the rest.
bool is_polled(const std::string& call) {
  return call.ends_with("Query") || call.ends_with("Current") || call.ends_with("AsyncError");
}

std::vector<Fault> faults_in(const std::string& trace, const Variant& variant) {
  std::vector<Fault> faults;
  std::map<std::string, int> made;
  std::map<std::string, int> polls;
  std::string after;
  std::string stage = "start";
  for (const std::string& line : lines_of(trace)) {
    if (line.starts_with("stage ")) {
      stage = line.substr(line.find(' ') + 1);
    } else if (is_polled(line)) {
      const int nth = ++polls[line];
      if (variant.stages.contains(stage) && nth <= 2) faults.push_back({line, nth, after});
    } else {
      const int nth = ++made[line];
      // Only the program uses the runtime.
      if (variant.stages.contains(stage) && !line.starts_with("cuda"))
        faults.push_back({line, nth});
      after = text(line, ':', nth);
      polls.clear();
    }
  }
  return faults;
}

Job job_for(Job job, const std::string& words, const std::string& fault) {
  job.scenarios = {text("calls_meet_faults=", words)};
  job.needs = Needs::simulator;
  job.seconds = 20;
  // UCX would take mmap away from the simulator.
  job.variables.insert(job.variables.end(), {"SIM_FAIL=" + fault, "SIM_TRACE=trace-",
                                             "SIM_DELAY_US=0", "UCX_MEM_EVENTS=no"});
  return job;
}

bool explains(const std::string& line, int rank) {
  const auto has = [&](const std::string& part) { return line.find(part) != std::string::npos; };
  return has(" error: MPI_") &&
         (has(text('[', rank, ']')) || has(text("rank ", rank, " failed"))) &&
         (has("CUDA_ERROR_OUT_OF_MEMORY") || has("unhandled system error") ||
          has("Cannot allocate memory") || has("cuGetProcAddress failed with error 2"));
}

// Returns what has happened, in words.
std::string judge(const Launch& launch, const Job& job, int rank, bool fatal) {
  int explained = 0;
  int endings = 0;
  int others = 0;
  for (const std::string& line : lines_of(launch.err)) {
    if (explains(line, rank)) {
      ++explained;
    } else if (lines_with(line, {text('[', rank, "] error: "), "so the job ends"}) > 0) {
      ++endings;
    } else if (lines_with(line, {"pmpiaccel[", " warn: "}) == 0) {
      others += launch.status == 0 || line.starts_with("pmpiaccel") || line.starts_with("rank ") ||
                line.starts_with("sim");
    }
  }
  const int failed_calls = lines_with(launch.out, {"a call failed"});
  bool good = others == 0 && !launch.timed_out() && lines_with(launch.out, {"signal 11"}) == 0;
  if (launch.status == 0) {
    for (int each = 0; each < job.ranks; ++each) good &= launch.has_file(tally_file(each));
    // Ranks on a node that have the same message share a line.
    good &= explained <= failed_calls && (explained > 0) == (failed_calls > 0) &&
            std::ssize(lines_of(launch.out)) == failed_calls;
  } else {
    // The program can't set a handler before MPI_Init.
    good &= explained > 0 && (fatal || endings > 0 || lines_with(launch.err, {"MPI_Init:"}) > 0);
  }
  cr_expect(good, "%s", launch.story());
  if (!good) return "bad";
  if (launch.status != 0) return fatal ? "fatal" : "ended";
  if (explained > 0) return "errors";
  return lines_with(launch.file(text("trace-", rank)), {" failed"}) > 0 ? "right" : "unreached";
}

class Sweep {
 public:
  Sweep(Job job, std::string words) : job_(std::move(job)), words_(std::move(words)) {
    const std::string name = text(criterion_current_test->name, number_in("TEST_SEED", 1));
    std::seed_seq sequence(name.begin(), name.end());
    random_.seed(sequence);
  }

  void run(Variants variants, Route route) {
    thin_out(variants, 1);
    std::set<std::string> tried_fatally;
    for (const Variant& variant : variants) {
      const Launch counting(job_for(job_, text(words_, ',', variant.form), ""));
      counting.expect_success();
      cr_assert(routes_in(counting.report()).contains(route), "%s", counting.story());
      std::vector<Fault> faults = faults_in(counting.file(text("trace-", variant.rank)), variant);
      cr_assert(!faults.empty(), "%s", counting.story());
      thin_out(faults, 2);
      for (const Fault& fault : faults) {
        if (meet(variant, fault, false) == "errors" && tried_fatally.insert(fault.call).second)
          meet(variant, fault, true);
      }
    }
    if (!soaking()) return;
    std::string counts;
    for (const auto& [outcome, count] : outcomes_) counts += text(' ', outcome, '=', count);
    std::printf("%s:%s\n", criterion_current_test->name, counts.c_str());
  }

 private:
  template <class T>
  void thin_out(std::vector<T>& all, std::size_t sample) {
    if (soaking()) return;
    std::ranges::shuffle(all, random_);
    all.resize(std::min(all.size(), sample));
  }

  std::string meet(const Variant& variant, const Fault& fault, bool fatal) {
    Job job = job_for(job_, text(words_, ',', variant.form, fatal ? ",fatal" : ""),
                      text(fault.call, '@', variant.rank, ':', fault.nth));
    job.variables.push_back("SIM_FAIL_AFTER=" + fault.after);
    std::string outcome = judge(Launch(job), job, variant.rank, fatal);
    ++outcomes_[outcome];
    return outcome;
  }

  Job job_;
  std::string words_;
  std::mt19937 random_;
  std::map<std::string, int> outcomes_;
};

// `fault` is on rank 1.
void expect_outcome(const char* outcome, const Job& base, const std::string& words,
                    const std::string& fault) {
  const Job job = job_for(base, words, fault);
  const Launch launch(job);
  cr_expect(judge(launch, job, 1, words.ends_with("fatal")) == outcome, "%s", launch.story());
}

void expect_staging(Job job, const std::string& words, const std::string& fault) {
  job.may_log = true;
  const Launch launch(job_for(job, words, fault));
  launch.expect_success();
  cr_expect(routes_in(launch.report()) == Routes{staged}, "%s", launch.story());
}

}  // namespace

#define SWEEP(route, name, words, variants, ...) \
  Test(fault_sweep, route##_##name) {            \
    Job job{__VA_ARGS__};                        \
    job.forced = route;                          \
    Sweep(job, words).run(variants, route);      \
  }

SWEEP(staged, from_the_start, "first",
      (Variants{{"blocking", 0, {"start"}},
                {"blocking", 1, {"start", "cold"}},
                {"nonblocking", 1, {"cold"}},
                {"persistent", 1, {"cold"}}}))
SWEEP(staged, from_the_start_across_nodes, "first",
      (Variants{{"blocking", 1, {"start", "cold"}}, {"persistent", 1, {"cold"}}}), .nodes = 2)
SWEEP(oneshot, reduction, "", on_rank(1))
SWEEP(twoshot, reduction, "", when_warm(1))
SWEEP(direct, exchange, "exchange", when_warm(1))
SWEEP(ring, reduction, "", on_rank(1))
SWEEP(nccl, reduction, "", on_rank(0))
SWEEP(nccl, exchange, "exchange", on_rank(1))
SWEEP(nccl, allgather, "allgather", when_warm(1))
SWEEP(nccl, bcast, "bcast", when_warm(1))
SWEEP(shared, reduction, "", on_leader_and_follower(), .gpus = 1)
SWEEP(shared, exchange_on_the_leader, "exchange", when_warm(0), .gpus = 1)
SWEEP(shared, exchange, "exchange", when_warm(1), .gpus = 1)
SWEEP(hierarchical, reduction, "", on_rank(0), .ranks = 3, .gpus = 2)
SWEEP(staged, reduction, "", on_rank(1))
SWEEP(staged, exchange, "exchange", on_rank(1))
SWEEP(staged, beside_a_host_rank, "host", on_rank(1))

SWEEP(nccl, reduction_across_nodes, "", on_rank(1), .nodes = 2)
SWEEP(nccl, exchange_across_nodes, "exchange", when_warm(1), .nodes = 2)
SWEEP(hierarchical, reduction_across_nodes, "", on_leader_and_follower(), .ranks = 3, .gpus = 1,
      .nodes = 2)
SWEEP(hierarchical, reduction_without_nccl, "", when_warm(0), .ranks = 3, .nodes = 2,
      .variables = {kNoNccl})
SWEEP(hierarchical, exchange_across_nodes, "exchange", when_warm(0), .ranks = 3, .nodes = 2)
SWEEP(netring, reduction, "", on_rank(1), .nodes = 2)
SWEEP(bcube, reduction, "", when_warm(1), .nodes = 2)
SWEEP(staged, reduction_across_nodes, "", on_rank(1), .nodes = 2)
SWEEP(staged, exchange_across_nodes, "exchange", when_warm(1), .nodes = 2)

Test(faults, before_the_vote_are_explained_on_every_node) {
  for (const int nodes : {1, 2}) {
    for (const char* form : {"first,blocking", "first,nonblocking"}) {
      const Job job =
          job_for({.ranks = 3, .nodes = nodes, .forced = nccl}, form, "cuPointerGetAttributes@1:1");
      const Launch launch(job);
      cr_expect(judge(launch, job, 1, false) == "errors", "%s", launch.story());
      cr_expect_eq(lines_with(launch.err, {"cuPointerGetAttributes"}), 1 + nodes, "%s",
                   launch.story());
    }
  }
}

Test(faults, in_the_mpis_own_call_end_the_job) {
  for (const char* form : {"first,blocking", "first,nonblocking", "first,persistent"})
    expect_outcome("ended", {.nodes = 2}, form, "cuMemcpyAsync@1:1");
}

Test(faults, before_a_testimony_end_the_job) {
  expect_outcome("ended", {.variables = {"PMPIACCEL_VERIFY=1"}}, "first,blocking",
                 "cuMemcpyAsync@1:1");
}

Test(faults, after_the_mpis_own_call_stay_on_their_rank) {
  expect_outcome("errors", {.nodes = 2}, "first", "cuMemcpyAsync@1:2");
}

Test(faults, free_a_peer_that_waits_for_nccl_to_connect) {
  const Launch launch({.scenarios = {"peer_fails_before_nccl_connects"},
                       .forced = nccl,
                       .needs = Needs::simulator,
                       .may_log = true,
                       .seconds = 30});
  launch.expect_success();
  cr_expect_eq(lines_with(launch.err, {"[0] error: ", "rank 1 failed", "ncclRecv"}), 1, "%s",
               launch.story());
}

Test(faults, a_full_gpu_leads_to_staging) {
  const Words small{"SIM_MEMORY_MIB=256"};
  expect_staging({.variables = small}, "full,first", "");
  expect_staging({.variables = small}, "full,first,exchange,nonblocking", "");
  expect_staging({.ranks = 3, .nodes = 2, .forced = hierarchical, .variables = small}, "full,first",
                 "");
}

Test(faults, no_pages_of_shared_memory_lead_to_staging) {
  expect_staging({}, "first", "madvise");
  expect_staging({}, "first", "madvise@0:2+,madvise@1");
}

}  // namespace mpitest
