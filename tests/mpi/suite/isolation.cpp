// What a job must not meet: other jobs, code in its working directory, and half a report.
#include <future>

#include "suite/job.h"

namespace mpitest {
namespace {

constexpr std::array kOpenedLibraries{"libcuda.so.1", "libnccl.so.2", "libnvidia-ml.so.1"};

// Also makes the loader write each place that it tries into the file `searches-RANK`.
std::string among_decoys() {
  std::string names = "hwloc_pci.so hwloc_nvml.so hwloc_xml_libxml.so libhwloc.so.15";
  for (const char* library : kOpenedLibraries) names += text(' ', library);
  return text("mkdir -p lib hwloc; for name in ", names, "; do for folder in . lib hwloc; do\n",
              "cp -n '", built("tests/mpi/libdecoy.so"),
              "' $folder/$name 2>/dev/null; done; done\n", "ln -s searches.$$ searches-$PMI_RANK\n",
              "export LD_DEBUG=libs LD_DEBUG_OUTPUT=searches\n");
}

void expect_no_decoy(const Launch& launch, const Words& sought) {
  launch.expect_success();
  cr_expect_not(launch.has_file("decoy-was-loaded"), "%s", launch.story());
  const std::string searches = launch.file("searches-0");
  for (const std::string& library : sought) {
    cr_expect_gt(lines_with(searches, {"find library=" + library}), 0, "%s", library.c_str());
  }
  cr_expect_eq(lines_with(searches, {"trying file="}), lines_with(searches, {"trying file=/"}),
               "a search had a relative path");
}

Job host_job(const std::string& report, std::string script = {}) {
  return {.needs = Needs::no_cuda,
          .variables = {"PMPIACCEL_REPORT=" + report},
          .script = std::move(script),
          .may_log = true,
          .program = "host-only"};
}

}  // namespace

Test(isolation, two_jobs_on_a_node_never_meet) {
  const Process meeting_place({}, {"pwd"}, 60);
  const auto run = [&](int job) {
    return std::make_unique<Launch>(
        Job{.scenarios = {text("beside_another_job=", lines_of(meeting_place.out)[0], '/', job)}});
  };
  auto other = std::async(std::launch::async, run, 1);
  const auto first = run(0);
  const auto second = other.get();
  for (const Launch* job : {first.get(), second.get()}) {
    job->expect_success();
    job->expect_routes({MESH, nccl});
    cr_expect(job->file("segment-0") == job->file("segment-1"));
  }
  cr_expect(first->file("segment-0") != second->file("segment-0"));
}

// A library that is nowhere else makes the loader try every place that it has.
Test(isolation, no_driver_comes_from_the_working_directory) {
  expect_no_decoy(Launch(host_job(kReportFile, among_decoys())), {"libcuda.so.1"});
}

Test(isolation, nor_do_nccl_nvml_and_plugins) {
  const std::string only_cuda =
      text("mkdir cuda-$PMI_RANK; ln -s '", built("sim"), "'/lib[cs]* cuda-$PMI_RANK\n",
           "export LD_LIBRARY_PATH=$PWD/cuda-$PMI_RANK${LD_LIBRARY_PATH#*/sim}\n");
  // Unequal links make the library ask hwloc and NVML.
  const Launch launch({.scenarios = {"each_call"},
                       .ranks = 4,
                       .needs = Needs::simulator,
                       .variables = {"SIM_PEERS=-npp,n-pp,pp-n,ppn-", "PMPIACCEL_LOG=error",
                                     "HWLOC_XMLFILE=" SOURCE_DIR "/tests/unit/two_sockets.xml"},
                       .script = only_cuda + among_decoys()});
  expect_no_decoy(launch, {kOpenedLibraries.begin(), kOpenedLibraries.end()});
}

// Of the tests above.
Test(isolation, a_decoy_shows_if_the_user_asks_for_that_directory) {
  const Launch launch(host_job(
      kReportFile, text("cp -n '", built("tests/mpi/libdecoy.so"), "' libcuda.so.1 2>/dev/null\n",
                        "export LD_LIBRARY_PATH=.${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")));
  cr_expect(launch.has_file("decoy-was-loaded"), "%s", launch.story());
}

Test(isolation, a_report_replaces_the_old_one_in_one_step) {
  const Launch launch(host_job(
      "link",
      "[ $PMI_RANK != 0 ] || { echo old >kept; ln kept report.json; ln -s report.json link; }"));
  launch.expect_success();
  cr_expect_eq(launch.report().size(), kMainCallNames.size());
  cr_expect(launch.file("kept") == "old\n");
}

Test(isolation, a_report_can_go_to_standard_output) {
  const Launch launch(host_job("/dev/stdout"));
  cr_assert_eq(launch.status, 0, "%s", launch.story());
  cr_expect_eq(parse_report(launch.out, 2).size(), kMainCallNames.size());
}

Test(isolation, only_the_first_rank_needs_the_reports_folder) {
  const Launch launch(
      host_job(kReportFile, "[ $PMI_RANK = 0 ] || export PMPIACCEL_REPORT=missing/report.json"));
  launch.expect_success();
  cr_expect(launch.err.empty() && launch.has_file(kReportFile), "%s", launch.story());
}

}  // namespace mpitest
