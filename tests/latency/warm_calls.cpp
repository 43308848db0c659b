// warm-calls GPUS CALL BYTES...: makes a call again and again on the instant driver, for
// profile-routes.sh. Bytes are those of a reduction, or of each block of an exchange.
#include <mpi.h>

#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "instant_driver.h"

// callgrind counts within this function, and writes a profile after each run of it.
extern "C" [[gnu::noinline]] void profiled(const std::function<void()>& call) {
  call();
  asm volatile("");  // no tail call
}

int main(int argc, char** argv) try {
  constexpr int kWarmUps = 4;
  constexpr int kSamples = 5;
  MPI_Init(&argc, &argv);
  const std::vector<std::string> words(argv, argv + argc);
  MPI_Comm world = MPI_COMM_WORLD;
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(world, &rank);
  MPI_Comm_size(world, &ranks);
  instant::state().gpu = rank * std::stoi(words.at(1)) / ranks;
  auto* send = reinterpret_cast<void*>(instant::kDeviceMemory);
  auto* recv = reinterpret_cast<void*>(instant::kDeviceMemory + instant::kAllocationBytes);

  int count = 0;
  std::vector<int> counts(ranks);
  std::vector<int> starts(ranks);
  const std::map<std::string, std::function<void()>> calls = {
      {"allreduce", [&] { MPI_Allreduce(send, recv, count, MPI_FLOAT, MPI_SUM, world); }},
      {"reduce_scatter",
       [&] { MPI_Reduce_scatter_block(send, recv, count / ranks, MPI_FLOAT, MPI_SUM, world); }},
      {"allgather", [&] { MPI_Allgather(send, count, MPI_FLOAT, recv, count, MPI_FLOAT, world); }},
      {"alltoallv", [&] {
         MPI_Alltoallv(send, counts.data(), starts.data(), MPI_FLOAT, recv, counts.data(),
                       starts.data(), MPI_FLOAT, world);
       }}};
  const std::function<void()>& call = calls.at(words.at(2));
  for (std::size_t word = 3; word < words.size(); ++word) {
    count = std::stoi(words[word]) / static_cast<int>(sizeof(float));
    for (int peer = 0; peer < ranks; ++peer) starts[peer] = peer * (counts[peer] = count);
    for (int i = 0; i < kWarmUps; ++i) call();
    for (int i = 0; i < kSamples; ++i) {
      // The profiled rank comes last, so that it hardly waits.
      if (rank == 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
      profiled(call);
    }
  }
  MPI_Finalize();
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
