// Launches ranks: under simrun or, with TEST_GPUS=<n>, on a machine that has n GPUs.
#pragma once

#include <criterion/criterion.h>

#include "suite/process.h"
#include "suite/routes.h"

namespace mpitest {

using enum Route;

enum class Needs {
  any_gpu,        // on a machine with one, the ranks share it
  separate_gpus,  // as many as the job says
  simulator,
  no_cuda,  // only mpiexec and the library
};

constexpr Needs kSimulator = Needs::simulator;
constexpr const char* kNoNccl = "SIM_NCCL_VERSION=0";
constexpr const char* kNoMappings = "PMPIACCEL_MAP_BUDGET=0";
constexpr const char* kVerify = "PMPIACCEL_VERIFY=1";
constexpr const char* kReportFile = "report.json";
constexpr const char* kNoThreadMultiple = "PMPIACCEL_THREAD_MULTIPLE=0";

// How a job's ranks are divided among nodes.
struct Nodes {
  // In blocks, where the first nodes take the remainder.
  Nodes(int number = 1) : count(number) {}
  Nodes(std::initializer_list<int> ranks_on_each)
      : count(static_cast<int>(ranks_on_each.size())), sizes(ranks_on_each) {}

  int count;
  std::vector<int> sizes;
  bool round_robin = false;
};

inline Nodes by_turns(int count) {
  Nodes nodes(count);
  nodes.round_robin = true;
  return nodes;
}

struct Job {
  Words scenarios{};
  int ranks = 2;
  int gpus = 0;  // of a node; by default one for each of its ranks
  Nodes nodes{};
  Route forced = automatic;
  Needs needs = Needs::any_gpu;
  Words variables{};     // NAME=value, for all ranks
  std::string script{};  // runs in each rank's shell before the program, with $PMI_RANK set
  Routes unavailable{};  // whose set-up is meant to fail
  bool may_log = false;
  const char* program = "scenarios";
  bool preload = true;
  int seconds = 0;  // by default, enough for any job that doesn't hang
  bool counts_beyond_int = false;
};

bool is_open_mpi();
bool on_hardware();
bool soaking();
// A GPU host may lack the tools of a build machine.
void skip_without(const char* tool);

// Skips the test if the machine can't run the job.
class Launch : public Process {
 public:
  explicit Launch(const Job& job);

  // That every rank ran all its scenarios, and nothing was printed that shouldn't be.
  void expect_success() const;
  // That the job stopped by itself, and no rank got to its end.
  void expect_failure() const;
  Report report() const;
  // That each call took its proper route, and that those are `routes` and perhaps pmpi.
  void expect_routes(const Routes& routes) const;
  void expect_routes(const Routes& routes, const Circumstances& circumstances) const;

 private:
  struct Plan;
  Launch(const Job& job, const Plan& plan);

  Job job_;
  Circumstances circumstances_;
  bool rerouted_;
};

// Launches the job, and expects success by these routes.
void check(const Job& job, const Routes& routes);

}  // namespace mpitest

#define REPRODUCIBLE .variables = {"PMPIACCEL_REPRODUCIBLE=1"}

// A test of one job: JOB_TEST(suite, name, ({ring, nccl}), .scenarios = {"a", "b"}, .ranks = 3)
#define JOB_TEST(suite, name, routes, ...) \
  Test(suite, name) { check({__VA_ARGS__}, Routes routes); }

#define ON_ROUTE(route, suite, name, ...) \
  Test(suite, name##_on_##route) { check_forced({__VA_ARGS__}, route); }

// A test for each route that can be forced on an allreduce.
#define ON_EACH_ROUTE(...)       \
  ON_ROUTE(ring, __VA_ARGS__)    \
  ON_ROUTE(oneshot, __VA_ARGS__) \
  ON_ROUTE(twoshot, __VA_ARGS__) \
  ON_ROUTE(shared, __VA_ARGS__)  \
  ON_ROUTE(nccl, __VA_ARGS__)    \
  ON_ROUTE(staged, __VA_ARGS__)

// And on an Alltoallv.
#define ON_EACH_EXCHANGE_ROUTE(...) \
  ON_ROUTE(direct, __VA_ARGS__)     \
  ON_ROUTE(shared, __VA_ARGS__)     \
  ON_ROUTE(nccl, __VA_ARGS__)       \
  ON_ROUTE(staged, __VA_ARGS__)

namespace mpitest {

// For a job all of whose device calls that route can serve.
inline void check_forced(Job job, Route route) {
  job.forced = route;
  if (route == shared) job.gpus = 1;
  check(job, {route});
}

}  // namespace mpitest
