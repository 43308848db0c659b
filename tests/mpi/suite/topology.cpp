// The ring, the routes and pinned memory on machines of several shapes, however ranks see them.
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "suite/job.h"

namespace mpitest {
namespace {

constexpr const char* kNoNvml = "SIM_FAIL=nvmlInit";
constexpr const char* kOneGpuEach = "export CUDA_VISIBLE_DEVICES=$PMI_RANK";
// NVLink joins 0 2 4 1 5 3 in a cycle, and PCIe the rest.
constexpr const char* kOneCycle = "SIM_PEERS=ppnnpp,ppppnn,npppnp,nppppn,pnnppp,pnpnpp";
// NVLink joins all pairs, with two lanes along 0 2 1 3.
constexpr const char* kUnequalLanes = "SIM_PEERS=-122,1-22,22-1,221-";
constexpr const char* kTwoSockets = "HWLOC_XMLFILE=" SOURCE_DIR "/tests/unit/two_sockets.xml";

void expect_ring(const Words& scenarios, int ranks, const Words& variables,
                 const std::string& script = "") {
  check({.scenarios = scenarios,
         .ranks = ranks,
         .forced = ring,
         .needs = kSimulator,
         .variables = variables,
         .script = script},
        {ring});
}

// What the library logs of the machine, for a job on the GPUs of two_sockets.xml.
void expect_survey(Job job, const std::string& line) {
  job.needs = kSimulator;
  job.may_log = true;
  job.variables.insert(job.variables.end(), {kTwoSockets, "PMPIACCEL_LOG=info"});
  const Launch launch(job);
  launch.expect_success();
  cr_expect_eq(lines_with(launch.err, {line}), 1, "no '%s': %s", line.c_str(), launch.story());
}

void skip_without_memory_policies() {
  int policy = -1;
  if (syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL) != 0 ||
      policy != MPOL_DEFAULT)
    cr_skip_test("needs to set memory policies");
}

}  // namespace

Test(topology, ring_when_gpus_are_renumbered) {
  expect_ring({"ring_is=024153"}, 6, {kOneCycle, kNoNvml, "CUDA_VISIBLE_DEVICES=4,0,5,2,1,3"},
              "export TEST_OWN_GPU=$(echo 405213 | cut -c$((PMI_RANK + 1)))");
}

Test(topology, ring_of_a_reversed_communicator) {
  expect_ring({"reversed_ring_is=024153", "ring_is=024153"}, 6, {kOneCycle});
}

Test(topology, ring_from_nvml_when_each_rank_sees_one_gpu) {
  expect_ring({"ring_is=024153", "nvml_starts=1"}, 6, {kOneCycle}, kOneGpuEach);
}

Test(topology, ring_from_the_one_rank_that_sees_all_gpus) {
  expect_ring({"ring_is=024153"}, 6, {kOneCycle, kNoNvml},
              text("[ $PMI_RANK = 4 ] || ", kOneGpuEach));
}

Test(topology, ring_takes_the_widest_links) {
  expect_ring({"ring_is=0213"}, 4, {kUnequalLanes}, kOneGpuEach);
  expect_ring({"ring_is=0213"}, 4, {kUnequalLanes, kNoNvml});
}

// GPUs 0 and 2 share a switch, 3 has their host bridge, and 1 is on the other socket.
Test(topology, ring_follows_a_file_when_each_rank_sees_one_gpu) {
  expect_ring({"ring_is=0231"}, 4,
              {"SIM_PEERS=p", kTwoSockets,
               "SIM_BUS_IDS=0000:03:00.0,0000:81:00.0,0000:04:00.0,0000:05:00.0"},
              kOneGpuEach);
}

// The ranks would warn of the missing file, if they looked.
Test(topology, equal_nvlinks_need_neither_hwloc_nor_nvml) {
  const Job job{.scenarios = {"ring_is=0123", "nvml_starts=0"},
                .ranks = 4,
                .forced = ring,
                .needs = kSimulator,
                .script = "export HWLOC_XMLFILE=missing.xml"};
  check(job, {ring});

  Job on_pcie = job;
  on_pcie.scenarios = {"ring_is=0123", "each_call"};
  on_pcie.variables.emplace_back("SIM_PEERS=p");
  on_pcie.may_log = true;
  const Launch launch(on_pcie);
  launch.expect_success();
  cr_expect_eq(lines_with(launch.err, {"missing.xml: No such file"}), 1, "%s", launch.story());
}

Test(topology, two_sockets_make_an_uneven_fabric) {
  for (const auto& [second, fabric] : {std::pair{"4a", "pcie"}, {"81", "uneven"}}) {
    expect_survey(
        {.scenarios = {"each_call"},
         .variables = {"SIM_PEERS=p", text("SIM_BUS_IDS=0000:03:00.0,0000:", second, ":00.0")}},
        text("fabric: ", fabric));
  }
}

// Ranks 0 and 2 share the GPU of socket 1, and ranks 1 and 3 that of socket 0. CPU n is socket n.
Test(topology, a_rank_near_its_gpu_leads) {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  if (!CPU_ISSET(0, &cpus) || !CPU_ISSET(1, &cpus)) cr_skip_test("needs CPUs 0 and 1");
  Job job{.scenarios = {"each_call"},
          .ranks = 4,
          .gpus = 2,
          .variables = {"SIM_BUS_IDS=0000:81:00.0,0000:03:00.0"}};
  expect_survey(job, "; leaders: 0 1 0 1");
  job.script = "taskset -pc $((PMI_RANK / 2)) $$ >/dev/null";
  expect_survey(job, "; leaders: 2 1 2 1");
}

// Instances of one GPU show by their bus id; those of different GPUs only to NVML.
Test(topology, mig_instances_try_no_ipc) {
  for (const Words& machine : {Words{"SIM_MIG=2", kNoNvml}, {"SIM_MIG=1"}}) {
    check({.scenarios = {"each_call", "no_ipc_was_tried"},
           .needs = kSimulator,
           .variables = {machine.front(), machine.back()},
           .script = kOneGpuEach,
           .unavailable = {MESH, ring}},
          {nccl});
  }
}

Test(topology, pinned_memory_goes_to_the_domain_of_the_gpu) {
  skip_without_memory_policies();
  Job job{.scenarios = {"pinned_memory_is_placed=201"},
          .ranks = 3,
          .forced = staged,
          .needs = kSimulator,
          .variables = {"SIM_NUMA=0,-1,0"}};
  check(job, {staged});

  job.scenarios.insert(job.scenarios.begin(), "rank_1_interleaves_memory");
  job.variables = {"SIM_NUMA=0,0,0"};
  check(job, {staged});
}

}  // namespace mpitest
