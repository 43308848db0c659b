// Fortran, Python, Sessions, and a program that uses another MPI.
#include <mpi.h>

#include <utility>

#include "suite/job.h"

namespace mpitest {
namespace {

// On any of the GPU routes, summed over the ranks.
void expect_on_gpu(const Launch& launch, const std::map<std::string, int>& expected) {
  launch.expect_success();
  std::map<std::string, int> calls;
  for (const Row& row : launch.report()) {
    if (row.route != "pmpi" && row.route != "staged")
      calls[row.call] += static_cast<int>(row.calls);
  }
  for (const auto& [call, count] : expected) {
    cr_expect_eq(calls[call], count, "%s: %s", call.c_str(), launch.file(kReportFile).c_str());
  }
}

// Twenty more sums are twenty more launches, and no other work for the driver.
void expect_one_launch_for_a_warm_sum(Job job) {
  if (on_hardware()) return;
  std::map<std::string, int> more;
  for (const int sums : {5, 25}) {
    job.variables = {"SIM_TRACE=trace-", text("TEST_WARM_SUMS=", sums)};
    const Launch launch(job);
    launch.expect_success();
    for (const std::string& call : lines_of(launch.file("trace-0")))
      more[call] += sums == 5 ? -1 : 1;
  }
  cr_expect_eq(std::exchange(more["cuLaunchKernel"], 0), 20);
  for (const auto& [call, times] : more) {
    const bool is_work =
        call.starts_with("cuMem") || call.starts_with("cuIpc") || call.ends_with("Synchronize");
    cr_expect(times == 0 || !is_work, "%d more of %s", times, call.c_str());
  }
}

void check_fortran(const char* program) {
  const std::string path = built(text("tests/mpi/", program));
  if (!std::filesystem::exists(path)) cr_skip_test("needs a Fortran compiler for this MPI");
  expect_on_gpu(Launch({.ranks = 3, .program = program}), {{"MPI_Allreduce", 3},
                                                           {"MPI_Iallreduce", 9},
                                                           {"MPI_Allreduce_init", 6},
                                                           {"MPI_Ialltoallv", 30},
                                                           {"MPI_Alltoallv", 3}});
  expect_on_gpu(Launch({.scenarios = {"beside_fortran"},
                        .ranks = 3,
                        .script = text("[ $PMI_RANK = 1 ] || exec ", path, " beside-c")}),
                {{"MPI_Allreduce", 3}, {"MPI_Iallreduce", 3}});
  expect_one_launch_for_a_warm_sum({.scenarios = {"beside-c"}, .program = program});
}

std::string python() {
  const char* path = std::getenv("PYTHON_MPI4PY");
  if (path == nullptr || *path == '\0') cr_skip_test("PYTHON_MPI4PY names no Python with mpi4py");
  return path;
}

void check_sessions(const char* scenario) {
  const Launch launch({.scenarios = {scenario}, .may_log = true});
  launch.expect_success();
  const int warnings = lines_with(launch.err, {"MPI_Init wasn't seen", "staged"});
  cr_expect(warnings >= 1 && warnings == std::ssize(lines_of(launch.err)), "%s", launch.story());
}

void expect_both_mpis_named(const Launch& launch) {
  launch.expect_failure();
#ifdef OPEN_MPI
  const std::string own = text("Open MPI v", OMPI_MAJOR_VERSION, '.', OMPI_MINOR_VERSION);
#else
  const std::string own = MPICH_VERSION;
#endif
  cr_expect_gt(lines_with(launch.err, {"built for", own, "uses Other MPI v9.1 (", "libothermpi"}),
               0, "%s", launch.story());
}

}  // namespace

JOB_TEST(fortran, short_integers, ({}), .scenarios = {"short_fortran_integers"})

Test(fortran, mpif_h) { check_fortran("fortran-mpif-h"); }
Test(fortran, use_mpi) { check_fortran("fortran-use-mpi"); }
Test(fortran, use_mpi_f08) { check_fortran("fortran-use-mpi-f08"); }

Test(python, mpi4py_on_gpu_arrays) {
  const Job job{.script =
                    text("exec ", python(), " " SOURCE_DIR "/tests/mpi/programs/with_mpi4py.py")};
  expect_on_gpu(Launch(job), {{"MPI_Allreduce", 2}, {"MPI_Iallreduce", 2}, {"MPI_Alltoallv", 2}});
  expect_one_launch_for_a_warm_sum(job);
}

Test(python, is_silent_without_mpi) {
  const Process process({"LD_PRELOAD=" + built("libpmpiaccel.so"), "LD_BIND_NOW=1"},
                        {python(), "-c", "print(3)"}, 60);
  cr_expect(process.status == 0 && process.out == "3\n" && process.err.empty(), "%s",
            process.story());
}

Test(sessions, alone) { check_sessions("only_a_session"); }

Test(sessions, one_after_another) {
#if defined(MPICH) && MPICH_NUMVERSION < 40100000
  cr_skip_test("MPICH 4.0 crashes when it is started a second time");
#endif
  check_sessions("sessions_in_turn");
}

Test(sessions, before_and_after_the_world) { check_sessions("session_around_the_world"); }

Test(another_mpi, loaded_at_the_start) {
  expect_both_mpis_named(
      Launch({.needs = Needs::no_cuda,
              .script = "LD_PRELOAD=$LD_PRELOAD:" + built("tests/mpi/libothermpi.so"),
              .program = "host-only"}));
}

Test(another_mpi, loaded_late) {
  expect_both_mpis_named(
      Launch({.scenarios = {"loads_before_init=" + built("tests/mpi/libothermpi.so")},
              .variables = {"PMPIACCEL_ENABLE=0"}}));
}

}  // namespace mpitest
