// Point-to-point calls, the calls that refuse device memory, and MPIs that take it themselves.
#include <map>

#include "suite/job.h"

namespace mpitest {
namespace {

using Counts = std::map<std::string, std::int64_t>;

std::string listed(const Counts& counts) {
  std::string list;
  for (const auto& [call, times] : counts) list += text(' ', times, ' ', call);
  return list;
}

Counts reported(const Launch& launch, Route route, const std::string& reason = "") {
  Counts counts;
  for (const Row& row : launch.report()) {
    if (row.route == name_of(route) && row.reason.starts_with(reason))
      counts[row.call] += row.calls;
  }
  return counts;
}

Counts lines_in(const Launch& launch, const Words& files) {
  Counts counts;
  for (const std::string& file : files) {
    for (const std::string& line : lines_of(launch.file(file))) ++counts[line];
  }
  return counts;
}

// That the staged calls are those that the first two ranks noted.
void expect_staged(const Launch& launch) {
  launch.expect_success();
  const Counts noted = lines_in(launch, {"staged-0", "staged-1"});
  const Counts found = reported(launch, staged);
  cr_expect(!noted.empty() && found == noted, "staged:%s\nand not:%s\n%s", listed(found).c_str(),
            listed(noted).c_str(), launch.story());
}

std::string behind_the_library(const std::string& library) {
  return text("export LD_PRELOAD=\"$LD_PRELOAD:", built(library), '"');
}

void expect_refusals(Job job, int ranks = 1) {
  job.ranks = ranks;
  job.may_log = true;
  const Launch launch(job);
  launch.expect_success();
  const Counts refused = lines_in(launch, {"refused"});
  cr_expect(!refused.empty());
  for (const auto& [call, times] : refused) {
    cr_expect_eq(lines_with(launch.err, {call + " can't take device memory"}), times, "%s: %s",
                 call.c_str(), launch.story());
  }
}

}  // namespace

#define MESSAGE_TEST(name, ...) \
  Test(messages, name) { expect_staged(Launch({__VA_ARGS__})); }

MESSAGE_TEST(every_send_mode, .scenarios = {"send_modes"})
MESSAGE_TEST(memory_kinds, .scenarios = {"messages_between_memory_kinds"})
MESSAGE_TEST(order_and_wildcards, .scenarios = {"messages_keep_their_order"})
MESSAGE_TEST(short_ones, .scenarios = {"short_messages"})
MESSAGE_TEST(gaps_in_use, .scenarios = {"messages_share_a_buffer"})
MESSAGE_TEST(truncated, .scenarios = {"truncated_messages"})
MESSAGE_TEST(null_peers_and_invalid_arguments,
             .scenarios = {"messages_to_nobody", "invalid_messages"})
MESSAGE_TEST(first_device_call, .scenarios = {"first_device_call_is_a_message"}, .ranks = 4)
MESSAGE_TEST(after_an_allreduce, .scenarios = {"messages_after_a_probing_allreduce"})
MESSAGE_TEST(persistent, .scenarios = {"persistent_messages"})
MESSAGE_TEST(cancelled, .scenarios = {"cancelled_receives"})
MESSAGE_TEST(freed, .scenarios = {"freed_sends", "freed_receives", "freed_before_a_disconnect"})
MESSAGE_TEST(freed_until_finalize, .scenarios = {"freed_until_finalize"})
MESSAGE_TEST(thousands_pending, .scenarios = {"thousands_of_messages"})
MESSAGE_TEST(threads, .scenarios = {"threads_share_a_communicator"})
MESSAGE_TEST(stream_order, .scenarios = {"messages_follow_the_stream"})
MESSAGE_TEST(across_nodes, .scenarios = {"send_modes", "freed_sends", "freed_receives"}, .nodes = 2)

// Only without a report do host buffers take the shortcut, which must let no other through.
Test(messages, without_a_report) {
  Launch({.scenarios = {"messages_between_memory_kinds", "messages_keep_their_order",
                        "freed_receives"},
          .variables = {"PMPIACCEL_REPORT="}})
      .expect_success();
}

Test(refusals, one_sided) { expect_refusals({.scenarios = {"one_sided_calls_refuse"}}); }
Test(refusals, files) { expect_refusals({.scenarios = {"file_calls_refuse"}}); }
Test(refusals, leave_no_peer_waiting) {
  expect_refusals({.scenarios = {"peers_of_a_refused_rank_go_on"}}, 2);
}
Test(refusals, partitioned_and_buffered) {
  expect_refusals({.scenarios = {"partitioned_and_buffered_calls_refuse"}});
}
Test(refusals, on_an_aware_mpi) {
  expect_refusals({.scenarios = {"file_calls_refuse", "partitioned_and_buffered_calls_refuse"},
                   .script = behind_the_library("tests/mpi/libawarempi.so")});
}

Test(gpu_support, an_aware_mpi_keeps_its_calls) {
  const Launch launch({.scenarios = {"on_an_aware_mpi"},
                       .script = behind_the_library("tests/mpi/libawarempi.so"),
                       .may_log = true});
  expect_staged(launch);
  const Counts kept = reported(launch, pmpi, "the MPI takes device memory");
  const Counts expected{{"MPI_Irecv", 2}, {"MPI_Scan", 2}, {"MPI_Send", 2}, {"MPI_Send_init", 2}};
  cr_expect(kept == expected, "%s", listed(kept).c_str());
  cr_expect_not(reported(launch, pmpi).contains("MPI_Allreduce"));
}

Test(gpu_support, is_claimed_with_a_driver) {
  Launch({.scenarios = {"asks_for_cuda_support=1"}, .ranks = 1, .needs = Needs::simulator})
      .expect_success();
}

Test(gpu_support, is_not_claimed_when_switched_off) {
  Launch({.scenarios = {"asks_for_cuda_support=0"},
          .ranks = 1,
          .needs = Needs::simulator,
          .variables = {"PMPIACCEL_ENABLE=0"}})
      .expect_success();
}

}  // namespace mpitest
