// What calls cost and hold, the ring's order, and faults. All of it needs the simulator.
#include "suite/job.h"

namespace mpitest {
namespace {

// Three PCI switches, each with the GPUs on two of the buses from 0x11 to 0x32.
std::string switches_xml() {
  const char* sets = R"(cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1")";
  const auto bridge = [](int depth, const std::string& own, const std::string& buses,
                         const std::string& below) {
    return text(R"(<object type="Bridge" bridge_type="1-1" depth=")", depth,
                R"(" pci_busid="0000:)", own, R"(.0" bridge_pci="0000:[)", buses,
                R"(]" pci_type="0604 [0000:0000] [0000:0000] 00">)", below, "</object>\n");
  };
  std::string switches;
  for (int i = 1; i <= 3; ++i) {
    std::string ports;
    for (int port = 1; port <= 2; ++port) {
      const std::string bus = text(i, port);
      ports += bridge(2, text(i, "0:0", port), text(bus, '-', bus),
                      text(R"(<object type="PCIDev" pci_busid="0000:)", bus,
                           R"(:00.0" pci_type="0302 [10de:0000] [0000:0000] 00"/>)"));
    }
    switches += bridge(1, text("00:0", i), text(i, "0-", i, '2'), ports);
  }
  return text(R"(<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
<object type="Machine" os_index="0" allowed_cpuset="0x1" allowed_nodeset="0x1" )",
              sets, R"(>
<object type="NUMANode" os_index="0" )",
              sets, R"(/>
<object type="PU" os_index="0" )",
              sets, R"(/>
<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[00-ff]">
)",
              switches, "</object></object></topology>\n");
}

void expect_switch_mates(const Words& buses, const std::string& mates) {
  std::string ids;
  for (const std::string& bus : buses) ids += text(ids.empty() ? "" : ",", "0000:", bus, ":00.0");
  check({.scenarios = {"ring_neighbours=" + mates},
         .ranks = 6,
         .forced = ring,
         .needs = kSimulator,
         .variables = {"SIM_PEERS=p", "SIM_BUS_IDS=" + ids},
         .script = text("export HWLOC_XMLFILE=machine-$PMI_RANK.xml\ncat >$HWLOC_XMLFILE <<'END'\n",
                        switches_xml(), "END")},
        {ring});
}

// The first call that needs the route is once a blocking one, and once one whose peer is elsewhere.
void expect_fallback(const std::string& fault, const Routes& unavailable, const Routes& routes) {
  for (const Words& scenarios : {Words{"each_call"}, {"peer_sits_in_another_call", "each_call"}}) {
    check({.scenarios = scenarios,
           .ranks = 3,
           .needs = kSimulator,
           // UCX would otherwise take mmap away from the simulator.
           .variables = {"SIM_FAIL=" + fault, "UCX_MEM_EVENTS=no"},
           .unavailable = unavailable,
           .may_log = true},
          routes);
  }
}

void expect_error_everywhere(const std::string& scenario, const std::string& call, Route route) {
  const Launch launch({.scenarios = {text(scenario, '=', call)},
                       .ranks = 3,
                       .gpus = route == shared ? 1 : 0,
                       .forced = route,
                       .needs = kSimulator,
                       .may_log = true});
  launch.expect_success();
  launch.expect_routes({route, staged});
  cr_expect_eq(lines_with(launch.err, {" error: "}), 2, "%s", launch.story());
  cr_expect_eq(lines_with(launch.err, {"[1] error: ", call}), 1, "%s", launch.story());
}

void expect_error_in_reductions(const std::string& call, Route route) {
  for (const char* scenario : {"fault_in_a_reduction", "fault_in_a_nonblocking_reduction"}) {
    expect_error_everywhere(scenario, call, route);
  }
}

}  // namespace

JOB_TEST(cost, warm_ring_is_one_launch, ({ring}),
         .scenarios = {"warm_calls", "host_calls_leave_the_gpu_alone"}, .ranks = 4, .forced = ring,
         .needs = kSimulator)
ON_ROUTE(oneshot, cost, one_launch, .scenarios = {"warm_calls"}, .ranks = 4, .needs = kSimulator)
ON_ROUTE(twoshot, cost, one_launch, .scenarios = {"warm_calls"}, .ranks = 4, .needs = kSimulator)
ON_ROUTE(direct, cost, one_launch, .scenarios = {"warm_exchanges"}, .ranks = 4, .needs = kSimulator)
ON_ROUTE(shared, cost, one_launch, .scenarios = {"warm_calls", "warm_exchanges"}, .ranks = 4,
         .needs = kSimulator)
JOB_TEST(cost, groups_are_bounded, ({oneshot, ring}), .scenarios = {"mesh_groups_are_bounded"},
         .ranks = 6, .needs = kSimulator)
Test(cost, each_warm_collective_only_launches) {
  for (const int gpus : {3, 1}) {
    const Launch launch(
        {.scenarios = {"warm_collectives"}, .ranks = 3, .gpus = gpus, .needs = kSimulator});
    launch.expect_success();
    cr_expect(routes_in(launch.report()) == (gpus == 1 ? Routes{shared} : Routes{MESH}));
  }
}

JOB_TEST(cost, warm_nccl_is_one_launch, ({nccl}), .scenarios = {"warm_calls"}, .ranks = 4,
         .forced = nccl, .needs = kSimulator)
JOB_TEST(cost, nccl_communicators_are_shared, ({MESH, nccl}),
         .scenarios = {"nccl_communicators_are_shared"}, .ranks = 3, .needs = kSimulator)
JOB_TEST(cost, nccl_communicators_are_bounded, ({ring, nccl}),
         .scenarios = {"nccl_communicators_are_bounded"}, .ranks = 5, .needs = kSimulator)
JOB_TEST(cost, pinned_memory_is_reused, ({staged}),
         .scenarios = {"pinned_memory_is_reused", "device_is_reset", "pinned_memory_is_reused"},
         .forced = staged, .needs = kSimulator)
JOB_TEST(cost, nothing_outlives_finalize, ({MESH, nccl, shared, staged}),
         .scenarios = {"nothing_outlives_finalize"}, .ranks = 3, .needs = kSimulator)

// The only cycle is 0 2 4 1 5 3.
JOB_TEST(ring_order, follows_nvlink, ({ring}), .scenarios = {"ring_neighbours=254013"}, .ranks = 6,
         .forced = ring, .needs = kSimulator,
         .variables = {"SIM_PEERS=ppnnpp,ppppnn,npppnp,nppppn,pnnppp,pnpnpp"})
JOB_TEST(ring_order, follows_peer_access, ({ring}), .scenarios = {"ring_neighbours=254013"},
         .ranks = 6, .needs = kSimulator,
         .variables = {"SIM_PEERS=--pp--,----pp,p---p-,p----p,-pp---,-p-p--"},
         .unavailable = {MESH})

Test(ring_order, follows_pci_switches) {
  expect_switch_mates({"11", "21", "31", "12", "22", "32"}, "345012");
  expect_switch_mates({"11", "21", "31", "22", "12", "32"}, "435102");
}

JOB_TEST(set_up, no_peer_access, ({nccl}), .scenarios = {"each_call"}, .ranks = 3,
         .needs = kSimulator, .variables = {"SIM_PEERS=-"}, .unavailable = {MESH, ring})
JOB_TEST(set_up, each_rank_sees_one_gpu, ({MESH, nccl}), .scenarios = {"each_call"},
         .needs = kSimulator, .script = "export CUDA_VISIBLE_DEVICES=$PMI_RANK")
JOB_TEST(set_up, each_rank_sees_one_gpu_and_ipc_fails, ({nccl}), .scenarios = {"each_call"},
         .needs = kSimulator, .variables = {"SIM_FAIL=cuIpcOpenMemHandle@1"},
         .script = "export CUDA_VISIBLE_DEVICES=$PMI_RANK", .unavailable = {MESH, ring},
         .may_log = true)
JOB_TEST(set_up, one_rank_has_an_old_nccl, ({MESH, ring}), .scenarios = {"each_call"},
         .needs = kSimulator, .script = "[ $PMI_RANK = 0 ] || export SIM_NCCL_VERSION=21304",
         .unavailable = {nccl})

Test(set_up, kernels_fail_on_one_rank) {
  for (const char* fault : {"cuModuleLoadData@1", "cuFuncLoad@0", "cuIpcGetMemHandle@2",
                            "cuIpcOpenMemHandle@1", "cuIpcOpenMemHandle@0:2+"}) {
    expect_fallback(fault, {MESH, ring}, {nccl});
  }
}

Test(set_up, nccl_fails_on_one_rank) {
  for (const char* fault : {"ncclGetVersion@2", "ncclGetUniqueId@0", "ncclCommInitRank@1"}) {
    expect_fallback(fault, {nccl}, {MESH, ring});
  }
}

// Tiny calls need no mapping.
Test(set_up, a_shared_gpu_fails_on_one_rank) {
  for (const char* fault : {"cuIpcOpenMemHandle@0", "cuIpcGetMemHandle@2", "cuModuleLoadData@0"}) {
    check({.scenarios = {"large_calls_beside_a_receive"},
           .ranks = 3,
           .gpus = 1,
           .needs = kSimulator,
           .variables = {text("SIM_FAIL=", fault)},
           .unavailable = {shared}},
          {staged});
  }
}

Test(set_up, memory_runs_out_on_one_rank) {
  for (const char* fault : {"cuMemAlloc@1", "cuMemHostRegister@2"}) {
    expect_fallback(fault, {MESH, ring, nccl}, {staged});
  }
}

Test(set_up, shared_memory_fails_on_one_rank) {
  for (const char* fault : {"memfd_create@0", "ftruncate@0", "mmap@0", "open@1", "mmap@2"}) {
    expect_fallback(fault, {MESH, ring, nccl}, {staged});
  }
}

Test(faults, in_a_ring_launch) { expect_error_in_reductions("cuLaunchKernel", ring); }
Test(faults, in_a_oneshot_launch) { expect_error_in_reductions("cuLaunchKernel", oneshot); }
Test(faults, in_a_twoshot_launch) { expect_error_in_reductions("cuLaunchKernel", twoshot); }
Test(faults, in_a_direct_launch) {
  expect_error_everywhere("fault_in_an_exchange", "cuLaunchKernel", direct);
}
Test(faults, in_a_shared_launch) {
  expect_error_everywhere("fault_in_the_leader", "cuLaunchKernel", shared);
}
Test(faults, in_a_staged_exchange) {
  expect_error_everywhere("fault_in_an_exchange", "cuMemcpyAsync", staged);
}
Test(faults, in_an_nccl_launch) { expect_error_in_reductions("ncclAllReduce", nccl); }
Test(faults, in_a_staging_copy) { expect_error_in_reductions("cuMemcpyAsync", staged); }

Test(faults, in_an_nccl_exchange) {
  for (const char* call : {"ncclSend", "ncclGroupEnd", "cuMemcpyAsync"}) {
    expect_error_everywhere("fault_in_an_exchange", call, nccl);
  }
}

// Its peers are already in the MPI's own call, so only the end of the job can free them.
Test(faults, in_an_exchange_across_nodes_end_the_job) {
  const Launch launch({.scenarios = {"fatal_fault=cuMemcpyAsync"},
                       .nodes = 2,
                       .forced = staged,
                       .needs = kSimulator});
  launch.expect_failure();
  cr_expect_gt(lines_with(launch.err, {"[1] error: ", "cuMemcpyAsync"}), 0, "%s", launch.story());
}

}  // namespace mpitest
