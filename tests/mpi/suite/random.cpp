// Random programs on jobs of several shapes. TEST_PROGRAMS says how many each job runs, and
// TEST_SEED where their seeds start.
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "random/generator.h"
#include "random/shrinker.h"
#include "suite/job.h"

namespace mpitest {
namespace {

constexpr const char* kThreaded = "threaded_programs";
constexpr const char* kOneThread = "programs";
constexpr const char* kTimeout = "PMPIACCEL_TIMEOUT=10m";
constexpr const char* kSmallSegments = "PMPIACCEL_SEGMENT=32K";

Steps generate(int first_seed, int count, int ranks) {
  Steps all;
  for (int seed = first_seed; seed < first_seed + count; ++seed) {
    std::ranges::move(generate_program(seed, ranks), std::back_inserter(all));
  }
  return all;
}

// The job's scenario gets the steps in a file that has no name to clean up.
std::unique_ptr<Launch> launch(Job job, const Steps& steps) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  cr_assert_not_null(file.get());
  const std::string path = text("/proc/", getpid(), "/fd/", fileno(file.get()));
  std::ofstream(path) << to_text(steps);
  job.scenarios[0] += '=' + path;
  job.needs = kSimulator;
  job.seconds = 120 + static_cast<int>(steps.size() / 4);
  return std::make_unique<Launch>(job);
}

// A race may need several `tries` to show.
Steps shrink_failure(const Job& job, Steps steps, const Launch& failed, int tries) {
  const auto fails = [&](const Steps& some) {
    constexpr std::size_t kMostRepeated = 1000;
    Steps repeated;
    for (int i = 0; i < tries && repeated.size() < kMostRepeated; ++i) {
      repeated.insert(repeated.end(), some.begin(), some.end());
      repeated.push_back({kEnd});
    }
    return launch(job, repeated)->status != 0;
  };
  if (failed.has_file(kProgressFile)) steps.resize(std::stoul(failed.file(kProgressFile)));
  const auto previous = std::ranges::find(steps.rbegin() + 1, steps.rend(), kEnd, &Step::call);
  const Steps last(previous.base(), steps.end());
  if (fails(last)) return shrink(last, fails);
  // What the earlier programs left in the library may matter.
  return fails(steps) ? shrink(steps, fails) : last;
}

// `number` keeps the jobs' seeds apart. The report must have `routes`, and may have others.
void run_programs(int number, Job job, const Routes& routes) {
  const int count = number_in("TEST_PROGRAMS", soaking() ? 840 : 8);
  const int first_seed = number_in("TEST_SEED", 0) + 1'000'000 * number;
  job.variables.insert(job.variables.begin(), {text("SIM_SEED=", first_seed), "SIM_DELAY_US=50"});
  // NCCL refuses, with a warning, where a step puts two ranks' buffers on one GPU.
  job.may_log = job.forced == nccl;
  const Steps steps = generate(first_seed, count, job.ranks);
  const auto whole = launch(job, steps);
  if (whole->status != 0) {
    cr_log_error("%s", whole->story());
    const std::string small = to_text(shrink_failure(job, steps, *whole, 20));
    cr_assert_fail("the smallest case that was found:\n%s", small.c_str());
  }
  whole->expect_success();
  cr_expect_eq(whole->file(kProgressFile), text(steps.size()));
  const Report report = whole->report();
  const Routes taken = routes_in(report);
  cr_expect(std::ranges::includes(taken, routes), "only%s ran", names_of(taken).c_str());

  std::map<std::string, std::int64_t> calls;
  for (const Row& row : report) calls[row.route] += row.calls;
  std::string counts = text(count, " programs, ", steps.size() - count, " steps; calls:");
  for (const auto& [route, times] : calls) counts += text(' ', route, ' ', times);
  cr_log_info("%s", counts.c_str());
}

Steps shrink_planted(const char* fault) {
  const char* others = std::getenv("LD_PRELOAD");
  const std::string preloaded = text("LD_PRELOAD=", others != nullptr ? others : "", ':',
                                     built("tests/mpi/libplantedfaults.so"));
  const Job job{.scenarios = {kOneThread},
                .variables = {"SIM_DELAY_US=0", text("PLANTED_FAULT=", fault), preloaded}};
  const Steps steps = generate(0, 50, job.ranks);
  const auto whole = launch(job, steps);
  whole->expect_failure();
  cr_expect_eq(lines_with(whole->err, {"hangs"}) > 0, fault == std::string("hang"), "%s",
               whole->story());
  return shrink_failure(job, steps, *whole, 1);
}

}  // namespace

#define RANDOM_TEST(number, name, routes, ...) \
  Test(random, name) { run_programs(number, {__VA_ARGS__}, Routes routes); }

RANDOM_TEST(1, own_gpus, ({oneshot, direct, staged}), .scenarios = {kThreaded}, .ranks = 4)
RANDOM_TEST(2, verified, ({oneshot, direct}), .scenarios = {kThreaded}, .ranks = 3,
            .variables = {kVerify, kTimeout})
RANDOM_TEST(3, one_gpu, ({shared}), .scenarios = {kThreaded}, .ranks = 3, .gpus = 1)
RANDOM_TEST(4, shared_gpus, ({hierarchical}), .scenarios = {kOneThread}, .ranks = 4, .gpus = 2,
            .forced = hierarchical, .variables = {kTimeout})
RANDOM_TEST(5, ring, ({ring}), .scenarios = {kOneThread}, .ranks = 3, .forced = ring,
            .variables = {"SIM_PEERS=p", "PMPIACCEL_SCRATCH=2M"})
RANDOM_TEST(6, twoshot, ({twoshot}), .scenarios = {kThreaded}, .ranks = 2, .forced = twoshot,
            .variables = {"SIM_ALLOCATION_WAITS=1", "PMPIACCEL_ORDER=device"})
RANDOM_TEST(7, nccl, ({nccl}), .scenarios = {kThreaded}, .ranks = 3, .forced = nccl)
RANDOM_TEST(8, nodes, ({nccl, staged}), .scenarios = {kThreaded}, .ranks = 4, .nodes = 2)
RANDOM_TEST(9, nodes_in_levels, ({hierarchical}), .scenarios = {kThreaded}, .ranks = 5, .gpus = 2,
            .nodes = by_turns(2), .forced = hierarchical, .variables = {kNoNccl, kSmallSegments})
RANDOM_TEST(10, nodes_verified, ({bcube}), .scenarios = {kOneThread}, .ranks = 3, .nodes = 3,
            .forced = bcube, .variables = {kVerify, kTimeout, kSmallSegments})
RANDOM_TEST(11, nodes_without_threads, ({netring}), .scenarios = {kOneThread}, .ranks = 3,
            .nodes = 2, .forced = netring, .variables = {kNoThreadMultiple})
RANDOM_TEST(12, nodes_with_nccl, ({nccl}), .scenarios = {kThreaded}, .ranks = 3, .nodes = 2,
            .forced = nccl, .variables = {kTimeout})

Test(random_text, gives_the_same_steps_back) {
  const Steps steps = generate(0, 100, 4);
  std::istringstream in(to_text(steps));
  cr_expect(read_steps(in) == steps);
  cr_expect(generate(0, 100, 4) == steps && generate(1, 100, 4) != steps);
}

Test(random_shrinking, a_wrong_result) {
  const Steps small = shrink_planted("wrong");
  cr_assert_eq(small.size(), 1, "%s", to_text(small).c_str());
  const Step expected{.call = "MPI_Allreduce", .bytes = small[0].bytes};
  cr_expect(small[0] == expected && small[0].bytes < 64, "%s", to_text(small).c_str());
}

// It takes a communicator other than the world: a new one, or a thread's.
Test(random_shrinking, a_hang) {
  const Steps small = shrink_planted("hang");
  cr_expect(small.size() <= 2 && small.back().call == "MPI_Allreduce" &&
                fields_of(small.back()).size() == 1,
            "%s", to_text(small).c_str());
}

}  // namespace mpitest
