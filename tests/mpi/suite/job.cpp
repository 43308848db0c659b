#include "suite/job.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "wide.h"

namespace mpitest {
namespace {

std::vector<int> node_sizes(const Job& job) {
  std::vector<int> sizes = job.nodes.sizes;
  const int count = job.nodes.count;
  for (int node = static_cast<int>(sizes.size()); node < count; ++node) {
    sizes.push_back((job.ranks + count - 1 - node) / count);
  }
  return sizes;
}

int gpus_of(const Job& job) { return job.gpus > 0 ? job.gpus : std::ranges::max(node_sizes(job)); }

// The ranks of a node take its GPUs in turn.
std::vector<Place> places_of(const Job& job, int gpus) {
  const std::vector<int> sizes = node_sizes(job);
  std::vector<int> taken(sizes.size());
  std::vector<Place> places;
  for (int node = 0; std::ssize(places) < job.ranks;) {
    places.push_back({node, taken[node]++ % gpus});
    if (job.nodes.round_robin || taken[node] == sizes[node]) node = (node + 1) % job.nodes.count;
  }
  return places;
}

// The fork launcher takes each of these loopback addresses for a node, and contacts none.
std::string hosts_of(const Job& job) {
  Words hosts;
  for (const int size : node_sizes(job)) {
    hosts.push_back(text("127.0.0.", hosts.size() + 1, ':', job.nodes.round_robin ? 1 : size));
  }
  return fmt::format("{}", fmt::join(hosts, ","));
}

int time_limit(const Job& job) {
  if (job.seconds > 0) return job.seconds;
  // Ranks that share a real GPU wait a time slice for each other at every step.
  return (on_hardware() ? 600 : 120) * (soaking() ? 20 : 1);
}

// These scenarios log errors with a handler of their own, and check the MPI's codes too.
void skip_without_error_codes([[maybe_unused]] const Job& job) {
#if defined(MPICH) && MPICH_NUMVERSION >= 50000000
  for (const std::string& name : job.scenarios) {
    if (name.starts_with("invalid_") || name == "mistake_on_one_rank" ||
        name == "truncated_messages") {
      cr_skip_test("MPICH 5 returns MPI_SUCCESS once a user's error handler has run");
    }
  }
#endif
}

// What tests/sanitize/sanitize.sh overlooks, and only in the jobs that need it.
void add_sanitizer_exceptions(const Job& job, Words& variables) {
  const auto add = [&](const char* scenario, const char* name, const char* option) {
    const char* options = std::getenv(name);
    const auto matches = [&](const std::string& other) { return other.starts_with(scenario); };
    if (options != nullptr && std::ranges::any_of(job.scenarios, matches))
      variables.push_back(text(name, '=', options, ':', option));
  };
  // It copies from a pending call's receive buffer, which is a race on purpose.
  add("finishes_with_no_mpi_call", "TSAN_OPTIONS", "ignore_interceptors_accesses=1");
  // What the parent's other threads hold looks lost in a forked child.
  add("forks", "LSAN_OPTIONS", "detect_leaks=0");
  for (const char* scenario : {"invalid_", "nothing_outlives_finalize", "count_possible_copies"})
    add(scenario, "LSAN_OPTIONS", "suppressions=" SOURCE_DIR "/tests/sanitize/mpich-leaks.supp");
  for (const char* scenario : {"ranks_disagree", "buffers_overrun", "input_changes_too_early"})
    add(scenario, "LSAN_OPTIONS", "suppressions=" SOURCE_DIR "/tests/sanitize/given-up-calls.supp");
}

void skip_without_wildcards([[maybe_unused]] const Job& job) {
#if defined(MPICH) && MPICH_NUMVERSION >= 50000000
  for (const std::string& name : job.scenarios) {
    if (job.nodes.count > 1 && name.find("programs=") != std::string::npos) {
      cr_skip_test("MPICH 5 can hang on MPI_ANY_SOURCE across pretended nodes");
    }
  }
#endif
}

void skip_if_impossible(const Job& job) {
  skip_without_error_codes(job);
  skip_without_wildcards(job);
  if (job.nodes.count > 1 && is_open_mpi())
    cr_skip_test("Open MPI can't pretend that one machine is several nodes");
  if (job.counts_beyond_int && !kHasWideCalls) cr_skip_test("this MPI has no large-count calls");
  if (!on_hardware() || job.needs == Needs::no_cuda) return;
  if (job.needs == Needs::simulator) cr_skip_test("needs the simulator");
  const int gpus = number_in("TEST_GPUS");
  if (gpus < gpus_of(job) && (gpus > 1 || job.needs == Needs::separate_gpus)) {
    cr_skip_test("needs %d GPUs", gpus_of(job));
  }
}

}  // namespace

bool is_open_mpi() {
#ifdef OPEN_MPI
  return true;
#else
  return false;
#endif
}

bool on_hardware() { return number_in("TEST_GPUS") > 0; }
bool soaking() { return number_in("TEST_SOAK") != 0; }

void skip_without(const char* tool) {
  if (on_hardware() && Process({}, {tool, "--version"}, 60).status != 0)
    cr_skip_test("needs %s", tool);
}

struct Launch::Plan {
  explicit Plan(const Job& job) {
    skip_if_impossible(job);
    circumstances = {job.forced, job.forced, job.unavailable, places_of(job, gpus_of(job)),
                     std::ranges::count(job.variables, kNoThreadMultiple) == 0};
    if (job.forced != automatic) variables.push_back(text("PMPIACCEL_ROUTE=", name_of(job.forced)));
    if (on_hardware() || job.needs == Needs::no_cuda) {
      use_mpiexec(job);
    } else {
      use_simrun(job);
    }
    add_sanitizer_exceptions(job, variables);
    variables.insert(variables.end(), job.variables.begin(), job.variables.end());
    script += job.script;
    if (!script.empty())
      command.insert(command.end(), {"sh", "-c", script + "\nexec \"$@\"", "sh"});
    command.push_back(built(text("tests/mpi/", job.program)));
    command.insert(command.end(), job.scenarios.begin(), job.scenarios.end());
  }

  void use_simrun(const Job& job) {
    // Two ranks may have two cores to themselves on paper, but their streams are threads too.
    variables.emplace_back("SIM_IDLE_SLEEP=1");
    command = {built("simrun"), "-n", text(job.ranks), "--gpus", text(gpus_of(job))};
    if (job.nodes.sizes.empty()) {
      variables.push_back(text("MPIR_CVAR_CLIQUES_BY_BLOCK=", !job.nodes.round_robin));
      command.insert(command.end(), {"--nodes", text(job.nodes.count)});
    } else {
      const std::string sizes = fmt::format("{}", fmt::join(job.nodes.sizes, "+"));
      command.insert(command.end(), {"--placement", sizes});
    }
    if (!job.preload) command.emplace_back("--no-preload");
  }

  void use_mpiexec(const Job& job) {
    const int gpus = std::min(gpus_of(job), number_in("TEST_GPUS"));
    variables.insert(variables.end(),
                     {"NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1", text("TEST_GPUS=", gpus)});
    command = {built("start-ranks"), "-n", text(job.ranks)};
    if (job.nodes.count > 1) command.insert(command.end(), {"-hosts", hosts_of(job)});
    if (job.preload) {
      script =
          text("export LD_PRELOAD=\"${LD_PRELOAD:+$LD_PRELOAD:}", built("libpmpiaccel.so"), "\"\n");
    }
    if (job.needs == Needs::no_cuda) return;
    circumstances.places = places_of(job, gpus);
    rerouted = gpus < gpus_of(job);
    // Pretended nodes use the same GPUs too. NCCL takes ranks with different host ids for different
    // machines, so it lets them share.
    if (rerouted || job.nodes.count > 1) script += "export NCCL_HOSTID=rank-$PMI_RANK\n";
  }

  Words variables{text("PMPIACCEL_REPORT=", kReportFile)};
  std::string script;
  Words command;
  Circumstances circumstances;
  bool rerouted = false;
};

Launch::Launch(const Job& job) : Launch(job, Plan(job)) {}

Launch::Launch(const Job& job, const Plan& plan)
    : Process(plan.variables, plan.command, time_limit(job)),
      job_(job),
      circumstances_(plan.circumstances),
      rerouted_(plan.rerouted) {}

void Launch::expect_success() const {
  cr_assert_eq(status, 0, "%s", story());
  for (int rank = 0; rank < job_.ranks; ++rank) {
    cr_assert(has_file(tally_file(rank)), "rank %d didn't finish: %s", rank, story());
  }
  const int allowed = job_.may_log ? lines_with(err, {"pmpiaccel"}) : 0;
  cr_expect(out.empty() && std::ssize(lines_of(err)) == allowed, "it isn't silent: %s", story());
}

void Launch::expect_failure() const {
  cr_assert(status != 0 && !timed_out() && !has_file(tally_file(0)), "%s", story());
}

Report Launch::report() const { return parse_report(file(kReportFile), job_.ranks); }

void Launch::expect_routes(const Routes& routes) const { expect_routes(routes, circumstances_); }

void Launch::expect_routes(const Routes& routes, const Circumstances& circumstances) const {
  Tally tally;
  for (int rank = 0; rank < job_.ranks; ++rank) {
    std::istringstream in(file(tally_file(rank)));
    add_tally(in, tally);
  }
  const Report rows = report();
  std::string wrong = disagreements(rows, tally, circumstances);

  // A shared GPU moves calls between the GPU routes, but must leave some of them there.
  const Routes taken = routes_in(rows);
  const auto on_gpu = [](const Routes& some) { return some.size() > some.count(staged); };
  if (rerouted_ ? on_gpu(taken) != on_gpu(routes) : taken != routes) {
    wrong += text("the routes are", names_of(taken), " and not", names_of(routes), '\n');
  }
  if (wrong.empty()) return;
  for (const Row& row : rows) {
    wrong += text("  ", row.calls, ' ', row.call, ' ', row.route, ": ", row.reason, '\n');
  }
  cr_expect_fail("%s%s", wrong.c_str(), story());
}

void check(const Job& job, const Routes& routes) {
  const Launch launch(job);
  launch.expect_success();
  launch.expect_routes(routes);
}

}  // namespace mpitest
