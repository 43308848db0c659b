// A rank is killed, or aborts. These jobs run without simrun's own clean-up, which would hide a
// process that is left.
#include <fstream>
#include <thread>

#include "suite/job.h"

namespace mpitest {
namespace {

struct Death {
  std::string words;  // for the scenario
  Route route = oneshot;
  int ranks = 2;
  int nodes = 1;
  Words variables{};
};

Process run(const Death& death, bool launcher_cleans_up) {
  if (on_hardware() || is_open_mpi()) cr_skip_test("needs the simulator and Hydra");
  Words variables{text("PMPIACCEL_ROUTE=", name_of(death.route)), "SIM_IDLE_SLEEP=1", "TMPDIR=.",
                  text("SIM_GPUS=", death.route == shared ? 1 : death.ranks)};
  if (death.nodes > 1) {
    variables.insert(variables.end(),
                     {text("MPIR_CVAR_NUM_CLIQUES=", death.nodes), "MPIR_CVAR_CLIQUES_BY_BLOCK=1"});
  }
  variables.insert(variables.end(), death.variables.begin(), death.variables.end());
  Words command{built("start-ranks"), "-n", text(death.ranks)};
  if (!launcher_cleans_up) {
    // Even so, Hydra ends the job if a child of its own dies of a signal.
    command.insert(command.end(),
                   {"-disable-auto-cleanup", "sh", "-c", "trap '' USR1; \"$@\"; exit 0", "sh"});
  }
  command.insert(command.end(), {built("simrun"), "--as-rank", "-n", text(death.ranks), "--nodes",
                                 text(death.nodes), '+' + built("tests/mpi/scenarios"),
                                 "+a_rank_dies=" + death.words});
  return {variables, command, 30};
}

// The launcher doesn't wait for the processes that it kills.
bool lasts(bool (*holds)(const std::string&), const std::string& process) {
  for (int looks = 0; looks < 500; ++looks) {
    if (!holds(process)) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

// One that is dead but not yet reaped has no command line.
bool is_running(const std::string& process) {
  return std::ifstream(text("/proc/", process, "/cmdline")).get() != EOF;
}

bool has_made_a_segment(const std::string& process) {
  std::ifstream segments("/proc/sysvipc/shm");
  for (std::string line; std::getline(segments, line);) {
    std::istringstream fields(line);
    std::string creator;
    for (int field = 0; field < 5; ++field) fields >> creator;
    if (creator == process) return true;
  }
  return false;
}

void expect_nothing_left(const Process& job, int ranks) {
  cr_assert_not(job.timed_out(), "%s", job.story());
  std::vector<Words> lists;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::string list = job.file(text("belongings-", rank));
    cr_assert_gt(lines_with(list, {"/memfd:pmpiaccel"}), 0, "%s", job.story());
    lists.push_back(lines_of(list));
    cr_assert_not(lasts(is_running, lists.back()[0]), "rank %d is left: %s", rank, job.story());
  }
  for (const Words& list : lists) {
    cr_expect_not(lasts(has_made_a_segment, list[0]), "%s", job.story());
    for (const std::string& path : list) {
      // MPICH 5 removes its own only in MPI_Finalize.
      if (path.starts_with("/dev/shm/mpich_")) std::filesystem::remove(path);
      const bool is_left = path.starts_with('/') && std::filesystem::is_regular_file(path) &&
                           lines_with(path, {"/belongings-"}) == 0 && !path.starts_with("/proc/");
      cr_expect_not(is_left, "%s is left: %s", path.c_str(), job.story());
    }
  }
}

// `told` of the nodes must name the dead rank.
void expect_survivors(const Death& death, int told) {
  const Process job = run(death, false);
  expect_nothing_left(job, death.ranks);
  const int victim = death.ranks - 1;
  for (int rank = 0; rank < victim; ++rank)
    cr_expect(job.has_file(text("survived-", rank)), "%s", job.story());
  cr_expect_eq(lines_with(job.err, {" error: MPI_", text("rank ", victim, " has died")}), told,
               "%s", job.story());
}

void expect_end(const Death& death) {
  const Process job = run(death, true);
  expect_nothing_left(job, death.ranks);
  cr_expect_neq(job.status, 0, "%s", job.story());
}

}  // namespace

Test(dead_peer, before_its_vote) {
  expect_survivors({.words = "blocking", .ranks = 3}, 1);
  expect_survivors({"nonblocking"}, 1);
}

#define AFTER_ITS_VOTE(route, words) \
  Test(dead_peer, after_its_vote_on_##route) { expect_survivors({words, route}, 1); }
AFTER_ITS_VOTE(oneshot, "voted")
AFTER_ITS_VOTE(twoshot, "voted")
AFTER_ITS_VOTE(ring, "voted")
AFTER_ITS_VOTE(direct, "voted,exchange")
AFTER_ITS_VOTE(nccl, "voted")
AFTER_ITS_VOTE(shared, "voted")
AFTER_ITS_VOTE(staged, "voted")

// Its neighbour tells the other node.
Test(dead_peer, after_its_vote_across_nodes) {
  for (const Route route : {nccl, hierarchical, netring})
    expect_survivors({"voted", route, 4, 2}, 2);
}

// The other node has only the time limit.
Test(dead_peer, before_its_vote_across_nodes) {
  expect_survivors({"blocking", nccl, 4, 2, {"PMPIACCEL_TIMEOUT=3"}}, 1);
}

Test(dead_peer, ends_the_job_if_the_launcher_cleans_up) {
  expect_end({"blocking"});
  expect_end({"voted", ring});
  expect_end({"voted", nccl, 4, 2});
}

Test(dead_peer, aborts) {
  expect_end({"abort,blocking", shared});
  expect_end({"abort", nccl, 4, 2});
}

}  // namespace mpitest
