// The frame of the rank program: `scenarios NAME[=ARGUMENT]...` runs those scenarios in order, on
// every rank. They are ordinary CUDA and MPI code. A failed check ends the job.
#pragma once

#include <cuda_runtime_api.h>
#include <mpi.h>

#include <chrono>
#include <string>

#include "tally.h"

namespace mpitest {

enum class Start { frame, threaded_frame, own };

bool add_scenario(const char* name, Start start, void (*body)()) noexcept;

#define SCENARIO_WITH(start, name)                                       \
  void scenario_##name();                                                \
  const bool added_##name = add_scenario(#name, start, scenario_##name); \
  void scenario_##name()

// Runs after MPI_Init, with the rank's GPU current.
#define SCENARIO(name) SCENARIO_WITH(Start::frame, name)
// The same under MPI_THREAD_MULTIPLE.
#define THREADED_SCENARIO(name) SCENARIO_WITH(Start::threaded_frame, name)
// Starts and ends MPI by itself.
#define PROGRAM(name) SCENARIO_WITH(Start::own, name)

[[noreturn]] void fail(const char* file, int line, const std::string& why);

#define CHECK(condition, ...) \
  ((condition) ? void()       \
               : fail(__FILE__, __LINE__, text(#condition __VA_OPT__(, ": ", ) __VA_ARGS__)))
#define CHECK_EQUAL(got, expected, ...)          \
  check_equal(got, expected, __FILE__, __LINE__, \
              [&] { return text(#got __VA_OPT__(, ", ", ) __VA_ARGS__); })
// Success is 0 in MPI, in CUDA's runtime and in its driver.
#define OK(call) CHECK_EQUAL(static_cast<int>(call), 0)

template <class Got, class Expected, class Describe>
void check_equal(const Got& got, const Expected& expected, const char* file, int line,
                 Describe describe) {
  if (got != static_cast<Got>(expected))
    fail(file, line, text(describe(), ": ", +got, " and not ", +expected));
}

// What follows the "=" after the running scenario's name.
const std::string& argument();
// `whole` if TEST_SOAK is set.
int rounds(int scaled_down, int whole);

// These work before MPI_Init too.
int world_rank();
int world_size();
int rank_on_node();
// The rank's GPU, or the `later`th after it. TEST_GPUS limits how many are used.
int own_gpu(int later = 0);
void use_own_gpu();

int rank_in(MPI_Comm comm);
int size_of(MPI_Comm comm);
int class_of(int error);
// The class of the error, from the call that gave `code` or else from the Wait.
int outcome_of(int code, MPI_Request& request);
template <class AnyCall>
int outcome_of(AnyCall& call) {
  return outcome_of(call.attempt(), call.request);
}

// An empty message, to put two ranks' steps in order.
void tell(int rank);
void hear_from(int rank);
// Each rank from `first` on. Other ranks than 0 do nothing.
void rank_0_tells_all(int first = 1);
void nap(std::chrono::microseconds time);

// Adds a call to the tally. Any thread may.
void note(Call call, Data data, MPI_Comm comm, std::int64_t bytes, std::int64_t largest = 0);
// Fills in the ranks.
void note(Made made, MPI_Comm comm);

// Each notes its call, makes it, and checks that it succeeds.
void allreduce(Data data, const void* send, void* recv, int count, MPI_Datatype type, MPI_Op op,
               MPI_Comm comm = MPI_COMM_WORLD);
MPI_Request iallreduce(Data data, const void* send, void* recv, int count, MPI_Datatype type,
                       MPI_Op op, MPI_Comm comm = MPI_COMM_WORLD);
// For exchanges whose largest block is this rank's, or is below every threshold.
void alltoallv(Data data, const void* send, const int* send_counts, const int* send_places,
               MPI_Datatype send_type, void* recv, const int* recv_counts, const int* recv_places,
               MPI_Datatype recv_type, MPI_Comm comm = MPI_COMM_WORLD);
void wait_for(MPI_Request request);

class Comm {
 public:
  // `make` is an MPI function whose last parameter receives the communicator.
  template <class Make, class... Arguments>
  explicit Comm(Make make, Arguments... arguments) {
    OK(make(arguments..., &comm_));
  }
  Comm(Comm&& other) noexcept { std::swap(comm_, other.comm_); }
  ~Comm() { free(); }

  void free() {
    if (comm_ != MPI_COMM_NULL) OK(MPI_Comm_free(&comm_));
  }
  operator MPI_Comm() const { return comm_; }

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
};

inline Comm world_copy() { return Comm(MPI_Comm_dup, MPI_COMM_WORLD); }
inline Comm world_part(int color, int key = 0) {
  return Comm(MPI_Comm_split, MPI_COMM_WORLD, color, key);
}
inline Comm own_node() {
  return Comm(MPI_Comm_split_type, MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL);
}

}  // namespace mpitest
