// How the library's CPU time grows with the number of pending requests, on a driver that costs
// nothing. Run it on two ranks, with the library preloaded. An argument chooses the rows that have
// it.
#include <fmt/format.h>
#include <mpi.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#include "instant_driver.h"

namespace {

using Requests = std::vector<MPI_Request>;

constexpr int kUsual = 100;
constexpr int kMany = 10 * kUsual;
constexpr int kSamples = 101;

int rank = 0;
std::string_view chosen;
pthread_barrier_t* barrier = nullptr;
std::vector<MPI_Comm> copies;

void* place(int index) { return reinterpret_cast<double*>(instant::kDeviceMemory) + index; }

// Of all threads.
double cpu_microseconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC * 1e6; }

// A rank that spun here would be charged for its peer's time.
void sleep_until_both_are_here() { pthread_barrier_wait(barrier); }

MPI_Win share_barrier() {
  MPI_Win window = MPI_WIN_NULL;
  MPI_Aint bytes = rank == 0 ? sizeof *barrier : 0;
  int unit = 1;
  MPI_Win_allocate_shared(bytes, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &barrier, &window);
  MPI_Win_shared_query(window, 0, &bytes, &unit, &barrier);
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  if (rank == 0) pthread_barrier_init(barrier, &attributes, 2);
  MPI_Barrier(MPI_COMM_WORLD);
  return window;
}

void wait_for_all(Requests& requests) {
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
}

void wait_from_the_last(Requests& requests) {
  for (auto left = requests.size(); left > 0; --left)
    MPI_Wait(&requests[left - 1], MPI_STATUS_IGNORE);
}

void start_sum(int index, MPI_Comm comm, MPI_Request& request) {
  MPI_Iallreduce(MPI_IN_PLACE, place(index), 1, MPI_DOUBLE, MPI_SUM, comm, &request);
}

// Rank 1 starts only once all of rank 0's are pending, and on many communicators in another order.
void reductions(int count, int communicators, void (*complete)(Requests&)) {
  Requests requests(count);
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(count);
  for (auto round = order.begin(); round != order.end(); round += communicators)
    std::shuffle(round, round + communicators, random);
  const auto start = [&](int i) { start_sum(i, copies[i % communicators], requests[i]); };
  for (int i = 0; rank == 0 && i < count; ++i) start(i);
  sleep_until_both_are_here();
  for (int i = 0; rank == 1 && i < count; ++i) start(order[i]);
  sleep_until_both_are_here();
  complete(requests);
}

// Rank 1 completes each before it starts the next, so all of rank 0's others keep waiting.
void reductions_one_by_one(int count) {
  Requests requests(count);
  for (int i = 0; rank == 0 && i < count; ++i) start_sum(i, copies[i], requests[i]);
  sleep_until_both_are_here();
  for (int i = count - 1; i >= 0; --i) {
    if (rank == 1) start_sum(i, copies[i], requests[i]);
    MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);  // a real kernel would wait for its peer's
  }
}

// Each rank sends to itself, so that neither spins while the other has no core.
void messages(int count, bool freed, void (*complete)(Requests&)) {
  Requests requests;
  const auto start = [&](auto call, int first) {
    for (int i = first; i < first + count; ++i) {
      call(place(i), 1, MPI_DOUBLE, rank, 0, copies[0], &requests.emplace_back());
      if (freed) MPI_Request_free(&requests.back());
    }
  };
  start(MPI_Irecv, 0);
  start(MPI_Isend, count);
  complete(requests);
}

// As a program's own work between two rounds would.
void fill_cache() {
  static std::vector<char> data(8 << 20);
  for (std::size_t i = 0; i < data.size(); i += 64) ++data[i];
}

// Medians of both ranks' time for kUsual and kMany. The sizes take turns, so that a busy spell of
// the machine falls on both. Each sample follows a run of its own size.
std::array<double, 2> times_of(const std::function<void(int)>& run, bool works_between) {
  std::array<std::array<double, kSamples>, 2> samples{};
  for (int sample = 0; sample < 2 * kSamples; ++sample) {
    const int count = sample % 2 == 0 ? kUsual : kMany;
    run(count);
    if (works_between) fill_cache();
    sleep_until_both_are_here();
    const double start = cpu_microseconds();
    run(count);
    samples[sample % 2][sample / 2] = cpu_microseconds() - start;
  }
  MPI_Allreduce(MPI_IN_PLACE, &samples, 2 * kSamples, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  for (auto& of_one_size : samples) std::ranges::sort(of_one_size);
  return {samples[0][kSamples / 2], samples[1][kSamples / 2]};
}

void measure(std::string_view name, const std::function<void(int)>& run) {
  if (name.find(chosen) == std::string_view::npos) return;
  if (rank == 0) fmt::print("{:<46}", name);
  for (const bool works_between : {true, false}) {
    const auto [usual, many] = times_of(run, works_between);
    if (rank == 0) fmt::print(" {:>7.0f} {:>7.0f} {:>6.1f}", usual, many, many / usual);
  }
  if (rank == 0) fmt::print("\n");
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  instant::state().gpu = rank;
  if (argc > 1) chosen = argv[1];
  MPI_Win window = share_barrier();
  copies.resize(kMany);
  for (MPI_Comm& copy : copies) {
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    // The first call that doesn't block sets up, for which the ranks must meet.
    MPI_Request request = MPI_REQUEST_NULL;
    start_sum(0, copy, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  if (rank == 0) {
    fmt::print("{:<46} {:>22} {:>22}\n", "", "after other work", "back to back");
    fmt::print("{0:<46} {1:>7} {2:>7} {3:>6} {1:>7} {2:>7} {3:>6}\n", "µs of CPU time for", kUsual,
               kMany, "ratio");
  }
  measure("Iallreduce on one communicator, Waitall",
          [](int count) { reductions(count, 1, wait_for_all); });
  measure("Iallreduce on one communicator, Wait on each",
          [](int count) { reductions(count, 1, wait_from_the_last); });
  measure("Iallreduce on 100 communicators, Waitall",
          [](int count) { reductions(count, kUsual, wait_for_all); });
  measure("Iallreduce on as many communicators, Waitall",
          [](int count) { reductions(count, count, wait_for_all); });
  measure("the same, with a peer that takes one at a time", reductions_one_by_one);
  measure("Irecv and Isend, Waitall", [](int count) { messages(count, false, wait_for_all); });
  measure("Irecv and Isend, Wait on each",
          [](int count) { messages(count, false, wait_from_the_last); });
  measure("Irecv and Isend, freed", [](int count) { messages(count, true, wait_for_all); });
  for (MPI_Comm& copy : copies) MPI_Comm_free(&copy);
  MPI_Win_free(&window);
  MPI_Finalize();
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
