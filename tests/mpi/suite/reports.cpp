// What the report, the log and a profiler show of a job.
#include <nlohmann/json.hpp>

#include "suite/job.h"

namespace mpitest {
namespace {

using Json = nlohmann::json;

// Of all calls on device memory.
std::vector<Json> parts_of(const Launch& launch) {
  launch.expect_success();
  const Json report = Json::parse(launch.file(kReportFile));
  std::vector<Json> parts;
  for (const Json& row : report.at("routes")) {
    if (row.at("route") != "pmpi")
      parts.insert(parts.end(), row.at("parts").begin(), row.at("parts").end());
  }
  return parts;
}

void expect_wait_in_report(int form, const Job& layout, Route route) {
  Job job = layout;
  job.scenarios = {text("one_rank_dawdles=", form)};
  job.ranks = 3;
  job.forced = route;
  const Launch launch(job);
  launch.expect_routes({route});
  const std::vector<Json> parts = parts_of(launch);
  cr_assert_eq(parts.size(), 2, "%s", launch.file(kReportFile).c_str());
  for (const Json& part : parts) {
    const bool is_late = part.at("communicator") != "MPI_COMM_WORLD";
    const double waiting = part.at("waiting_seconds");
    const double sum =
        waiting + double{part.at("stream_seconds")} + double{part.at("transfer_seconds")};
    cr_expect(part.at("calls") == 3 && part.at("up_to_bytes") == (is_late ? 16 : 2048) &&
                  std::abs(sum - double{part.at("seconds")}) < 1e-6,
              "%s", part.dump().c_str());
    // Two ranks wait for a second each.
    if (is_late)
      cr_expect(waiting > 1 && part.at("communicator") == "<b>\"rows\"\uFFFD", "%s",
                part.dump().c_str());
  }
}

}  // namespace

Test(report, tells_waiting_from_transfer) {
  for (const int form : {0, 1, 2}) expect_wait_in_report(form, {}, oneshot);
}

Test(report, tells_waiting_from_transfer_across_nodes) {
  expect_wait_in_report(0, {.nodes = 3}, bcube);
}

Test(report, has_a_bounded_number_of_names) {
  std::map<std::string, int> calls;
  for (const Json& part : parts_of(Launch({.scenarios = {"many_names"}, .ranks = 3})))
    calls[part.at("communicator")] += int{part.at("calls")};
  cr_expect_eq(calls.size(), 65);
  cr_expect_eq(calls["(others)"], 3 * 70 - 64);
}

Test(report, gives_the_cure_for_a_fallback) {
  const Launch launch({.scenarios = {"each_call"}, .forced = ring, .needs = Needs::separate_gpus});
  launch.expect_routes({ring, direct});
  const Json report = Json::parse(launch.file(kReportFile));
  for (const Json& row : report.at("routes"))
    cr_expect_eq(row.contains("cure"), row.at("route") == "direct", "%s", row.dump().c_str());
}

Test(log, has_a_line_of_start_up_once_for_all_nodes) {
  const Launch launch({.scenarios = {"each_call"},
                       .ranks = 4,
                       .nodes = 2,
                       .variables = {"PMPIACCEL_LOG=info"},
                       .script = "[ $PMI_RANK = 0 ] || export PMPIACCEL_TYPO=1",
                       .may_log = true});
  launch.expect_success();
  cr_expect_eq(lines_with(launch.err, {" is on"}), 1, "%s", launch.story());
  cr_expect_eq(lines_with(launch.err, {"TYPO"}), 1, "%s", launch.story());
  cr_expect_eq(lines_with(launch.err, {"pmpiaccel[1] warn", "TYPO"}), 1, "%s", launch.story());
  cr_expect_eq(lines_with(launch.err, {"MPI_Alltoallv took"}), 1, "%s", launch.story());
}

Test(log, has_a_failed_set_up_once_for_all_nodes) {
  const Launch launch({.scenarios = {"each_call"},
                       .ranks = 4,
                       .nodes = 2,
                       .forced = hierarchical,
                       .needs = Needs::simulator,
                       .variables = {"SIM_FAIL=cuIpcOpenMemHandle", "PMPIACCEL_STRICT=0"},
                       .may_log = true});
  launch.expect_success();
  cr_expect_eq(lines_with(launch.err, {"can't set up CUDA IPC"}), 1, "%s", launch.story());
}

Test(log, has_an_error_that_ends_the_job_once_for_all_nodes) {
  const Launch launch({.scenarios = {"each_call"},
                       .ranks = 4,
                       .nodes = 2,
                       .forced = oneshot,
                       .variables = {"PMPIACCEL_STRICT=1"}});
  launch.expect_failure();
  cr_expect_eq(lines_with(launch.err, {"PMPIACCEL_STRICT is set"}), 1, "%s", launch.story());
}

Test(profiler, sees_each_call_under_its_route) {
  const Launch launch({.scenarios = {"each_call", "a_call_on_the_host"},
                       .forced = oneshot,
                       .needs = Needs::simulator,
                       .variables = {"PMPIACCEL_REPORT=", "NVTX_INJECTION64_PATH=" +
                                                              built("tests/mpi/libprofiler.so")}});
  launch.expect_success();
  const std::string ranges = launch.file("ranges-1");
  for (const char* name :
       {"waiting: MPI_Iallreduce", "set-up: MPI_Allreduce", "oneshot: MPI_Allreduce",
        "oneshot: MPI_Iallreduce", "direct: MPI_Alltoallv", "pmpi: MPI_Allreduce"})
    cr_expect_gt(lines_with(ranges, {text("pmpiaccel/", name)}), 0, "%s in %s", name,
                 ranges.c_str());
}

}  // namespace mpitest
