// The PMPIACCEL_ variables, as users type them.
#include "suite/job.h"

namespace mpitest {
namespace {

Job each_call_with(Words variables, bool may_log = false) {
  return {.scenarios = {"each_call"},
          .needs = Needs::separate_gpus,
          .variables = std::move(variables),
          .may_log = may_log};
}

// Settings are read and compared whether or not there is a GPU.
Job host_job(Words variables, std::string script = {}) {
  return {.ranks = 3,
          .needs = Needs::no_cuda,
          .variables = std::move(variables),
          .script = std::move(script),
          .may_log = true,
          .program = "host-only"};
}

void expect_stop(const Job& job, const Words& message) {
  const Launch launch(job);
  launch.expect_failure();
  // Open MPI's launcher adds lines of its own.
  const int lines = lines_with(launch.err, {is_open_mpi() ? "pmpiaccel" : ""});
  cr_expect(launch.out.empty() && lines == 1 && lines_with(launch.err, message) == 1, "%s",
            launch.story());
}

void expect_forced(const std::string& value, Route allreduce, Route alltoallv,
                   const Routes& routes) {
  const Launch launch(each_call_with({"PMPIACCEL_ROUTE=" + value}));
  launch.expect_success();
  launch.expect_routes(routes, {allreduce, alltoallv});
}

std::string log_at(const std::string& level) {
  const Launch launch({.scenarios = {"each_call", "each_call"},
                       .needs = Needs::separate_gpus,
                       .variables = {"PMPIACCEL_LOG=" + level, "PMPIACCEL_TYPO=1"},
                       .may_log = true});
  launch.expect_success();
  launch.expect_routes({MESH, nccl});
  return launch.err;
}

}  // namespace

Test(settings, routes_in_any_case_and_spacing) {
  expect_forced("  NCCL ", nccl, nccl, {nccl});
  expect_forced("Auto", automatic, automatic, {MESH, nccl});
  expect_forced("", automatic, automatic, {MESH, nccl});
  expect_forced(" ", automatic, automatic, {MESH, nccl});
  expect_forced("pmpi", pmpi, pmpi, {MESH, nccl});
}

Test(settings, a_route_for_each_call) {
  expect_forced("allreduce=ring,alltoallv=staged", ring, staged, {ring, staged});
  expect_forced(" AllToAllV = nccl , Allreduce = STAGED ", staged, nccl, {nccl, staged});
  expect_forced("alltoallv=staged", automatic, staged, {oneshot, twoshot, nccl, staged});
}

Test(settings, a_bad_value_stops_the_job_with_one_message) {
  expect_stop(host_job({"PMPIACCEL_ROUTE=rnig"}),
              {"PMPIACCEL_ROUTE", "rnig", "auto", "ring", "nccl", "staged"});
  expect_stop(host_job({"PMPIACCEL_ROUTE=scan=ring"}),
              {"PMPIACCEL_ROUTE", "scan=ring", "allreduce", "alltoallv"});
  expect_stop(host_job({"PMPIACCEL_ORDER=stream"}),
              {"PMPIACCEL_ORDER", "default-stream", "device", "none"});
  expect_stop(host_job({"PMPIACCEL_LOG=verbose"}),
              {"PMPIACCEL_LOG", "verbose", "error", "warn", "info", "debug"});
  expect_stop(host_job({"PMPIACCEL_SCRATCH=16"}), {"PMPIACCEL_SCRATCH", "16", "2M"});
  expect_stop(host_job({"PMPIACCEL_ENABLE=2"}), {"PMPIACCEL_ENABLE", "2", "0", "1"});
  expect_stop(host_job({"PMPIACCEL_STRICT=maybe", "PMPIACCEL_LOG=error"}),
              {"PMPIACCEL_STRICT", "maybe"});
  expect_stop(host_job({}, "[ $PMI_RANK != 2 ] || export PMPIACCEL_ORDER=late"),
              {"PMPIACCEL_ORDER", "late"});
}

Test(settings, a_bad_value_stops_a_cuda_program) {
  expect_stop(each_call_with({"PMPIACCEL_LOG=loud"}), {"PMPIACCEL_LOG", "loud"});
}

Test(settings, an_unknown_name_gets_the_nearest) {
  for (const auto& [typed, meant] : {std::pair{"PMPIACCEL_ROUTES", "PMPIACCEL_ROUTE"},
                                     {"PMPIACCEL_STRCIT", "PMPIACCEL_STRICT"},
                                     {"PMPIACCEL_log", "PMPIACCEL_LOG"}}) {
    const Launch launch(host_job({text(typed, "=1")}));
    launch.expect_success();
    cr_expect(lines_of(launch.err).size() == 1 && lines_with(launch.err, {"warn", typed}) == 1 &&
                  launch.err.ends_with(text(meant, '\n')),
              "%s", launch.story());
  }
}

Test(settings, ranks_that_disagree_stop) {
  for (const auto& [name, value] : {std::pair{"PMPIACCEL_ROUTE", "ring"},
                                    {"PMPIACCEL_ENABLE", "0"},
                                    {"PMPIACCEL_STRICT", "1"},
                                    {"PMPIACCEL_REPRODUCIBLE", "1"},
                                    {"PMPIACCEL_REPORT", ""}}) {
    expect_stop(host_job({}, text("[ $PMI_RANK != 1 ] || export ", name, '=', value)),
                {"same", name});
  }
}

Test(settings, ranks_may_differ_in_spelling_order_and_log) {
  Job job = each_call_with({});
  job.script =
      "[ $PMI_RANK = 0 ] || export PMPIACCEL_ROUTE=AUTO PMPIACCEL_ENABLE=on "
      "PMPIACCEL_ORDER=device PMPIACCEL_LOG=error";
  check(job, {MESH, nccl});
}

Test(settings, disabled_passes_everything_through) {
  const Launch on_host({.scenarios = {"each_host_kind"}, .variables = {"PMPIACCEL_ENABLE=0"}});
  on_host.expect_success();
  cr_expect_not(on_host.has_file(kReportFile));
}

// The MPI crashes on a device pointer, as it does without the library.
Test(settings, disabled_leaves_device_memory_to_the_mpi) {
  for (const bool preload : {false, true}) {
    const Launch launch({.scenarios = {"each_call"},
                         .needs = Needs::simulator,
                         .variables = {"PMPIACCEL_ENABLE= Off "},
                         .preload = preload});
    launch.expect_failure();
    cr_expect_gt(lines_with(launch.out + launch.err, {"Segmentation fault"}), 0, "%s",
                 launch.story());
  }
}

Test(settings, strict_refuses_what_would_fall_back) {
  const Launch launch({.scenarios = {"strict_blocking", "strict_nonblocking"},
                       .forced = nccl,
                       .variables = {"PMPIACCEL_STRICT=Yes"},
                       .may_log = true});
  launch.expect_success();
  launch.expect_routes({nccl});
  cr_expect_gt(lines_with(launch.err, {"error", "PMPIACCEL_STRICT", "nccl", "lacks"}), 0, "%s",
               launch.story());
}

JOB_TEST(settings, strict_without_a_route_refuses_nothing, ({MESH, nccl, staged}),
         .scenarios = {"each_call", "long_doubles"}, .needs = Needs::separate_gpus,
         .variables = {"PMPIACCEL_STRICT=1"})

Test(settings, strict_is_fatal_by_default) {
  const Launch launch({.scenarios = {"each_call"},
                       .ranks = 1,
                       .forced = ring,
                       .variables = {"PMPIACCEL_STRICT=1"}});
  launch.expect_failure();
  cr_expect_eq(lines_with(launch.err, {"MPI_Alltoallv", "PMPIACCEL_STRICT", "ring"}), 1, "%s",
               launch.story());
}

// Each of two ranks makes five different calls, twice.
Test(settings, each_log_level_adds_lines) {
  cr_expect(log_at("error").empty());
  cr_expect_eq(lines_of(log_at("")).size(), 1);
  const std::string info = log_at("Info");
  cr_expect_eq(lines_with(info, {" took "}), 5, "%s", info.c_str());
  cr_expect_eq(lines_with(info, {"pmpiaccel[0] info", "MPI_Allreduce", "took oneshot"}), 1, "%s",
               info.c_str());
  cr_expect_eq(lines_with(info, {"debug"}), 0, "%s", info.c_str());
  cr_expect_eq(lines_with(log_at("DEBUG"), {" took "}), 20);
}

Test(settings, report_as_a_table) {
  const Launch as_json(each_call_with({}));
  const Launch as_table(each_call_with({"PMPIACCEL_REPORT= StdErr "}));
  cr_assert_eq(as_table.status, 0, "%s", as_table.story());
  as_json.expect_routes({MESH, nccl});
  const Report rows = as_json.report();
  cr_expect_eq(lines_of(as_table.err).size(), rows.size() + 2, "%s", as_table.story());
  for (const Row& row : rows) {
    const Words cells{row.call, row.route, text(' ', row.calls, ' '), text(' ', row.bytes, ' '),
                      row.reason};
    cr_expect_eq(lines_with(as_table.err, cells), 1, "%s", as_table.story());
  }
}

Test(settings, report_keeps_its_path_as_typed) {
  const Launch launch(host_job({"PMPIACCEL_REPORT=My Report.JSON"}));
  launch.expect_success();
  cr_expect_eq(parse_report(launch.file("My Report.JSON"), 3).size(), kMainCallNames.size());
}

Test(settings, report_that_cannot_be_written_stops_the_job_at_its_start) {
  expect_stop(host_job({"PMPIACCEL_REPORT=missing/report.json"}),
              {"error", "PMPIACCEL_REPORT", "missing/report.json", "No such file"});
  expect_stop(each_call_with({"PMPIACCEL_REPORT=."}), {"PMPIACCEL_REPORT", "Is a directory"});
}

Test(settings, no_report_unless_asked) {
  const Launch launch(each_call_with({"PMPIACCEL_REPORT="}));
  launch.expect_success();
  cr_expect_not(launch.has_file(kReportFile));
}

}  // namespace mpitest
