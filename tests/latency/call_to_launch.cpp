// Measures the library's CPU time on a driver that costs nothing: from the last rank's call to the
// last launch, and to the last return. Run it with the library preloaded and a core for each rank.
// With the argument "shared", all ranks are on one GPU.
#include <fmt/format.h>
#include <mpi.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "instant_driver.h"

namespace {

using Clock = std::chrono::steady_clock;

constexpr int kWarmUps = 100;
constexpr int kSamples = 20000;

int rank = 0;

long nanoseconds(Clock::time_point time) {
  return time.time_since_epoch() / std::chrono::nanoseconds(1);
}

// Returns false if a call launched nothing.
bool measure(const std::string& name, const std::function<void()>& call) {
  struct Sample {
    long called, launched, returned;
  };
  for (int i = 0; i < kWarmUps; ++i) call();
  std::vector<Sample> samples(kSamples);
  for (Sample& sample : samples) {
    MPI_Barrier(MPI_COMM_WORLD);
    sample.called = nanoseconds(Clock::now());
    call();
    sample.returned = nanoseconds(Clock::now());
    sample.launched = nanoseconds(instant::state().last_launch);
  }
  PMPI_Allreduce(MPI_IN_PLACE, samples.data(), 3 * kSamples, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
  const auto median_to = [&](long Sample::* end) {
    const auto elapsed = [&](const Sample& sample) { return sample.*end - sample.called; };
    std::ranges::nth_element(samples, samples.begin() + kSamples / 2, {}, elapsed);
    return elapsed(samples[kSamples / 2]);
  };
  const long to_launch = median_to(&Sample::launched);
  if (rank == 0)
    fmt::print("{:<28} {:>14} {:>14}\n", name, to_launch, median_to(&Sample::returned));
  return to_launch > 0;
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  instant::state().gpu = argc > 1 && std::string_view(argv[1]) == "shared" ? 0 : rank;
  auto* send = reinterpret_cast<void*>(instant::kDeviceMemory);
  auto* recv = reinterpret_cast<void*>(instant::kDeviceMemory + instant::kAllocationBytes);
  if (rank == 0) fmt::print("{:<28} {:>14} {:>14}\n", "call", "ns to launch", "ns to return");

  bool launched = true;
  for (const int count : {1, 100'000}) {
    const auto named = [&](const char* call) { return fmt::format("{} {} B", call, 8 * count); };
    MPI_Request request = MPI_REQUEST_NULL;
    launched &= measure(named("Allreduce"), [&] {
      MPI_Allreduce(send, recv, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    });
    // More sizes than the library keeps plans for.
    launched &= measure(named("Allreduce, varied,"), [&, calls = 0]() mutable {
      MPI_Allreduce(send, recv, count + calls++ % 100, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    });
    launched &= measure(named("Iallreduce"), [&] {
      MPI_Iallreduce(send, recv, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    });
    MPI_Allreduce_init(send, recv, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &request);
    launched &= measure(named("Allreduce_init"), [&] {
      MPI_Start(&request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    });
    MPI_Request_free(&request);

    const std::vector<int> counts(ranks, count);
    std::vector<int> displacements(ranks);
    for (int peer = 0; peer < ranks; ++peer) displacements[peer] = peer * count;
    launched &= measure(named("Alltoallv"), [&] {
      MPI_Alltoallv(send, counts.data(), displacements.data(), MPI_DOUBLE, recv, counts.data(),
                    displacements.data(), MPI_DOUBLE, MPI_COMM_WORLD);
    });
  }
  MPI_Finalize();
  return launched ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
