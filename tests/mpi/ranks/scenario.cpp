#include "ranks/scenario.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <fstream>
#include <mutex>
#include <numeric>
#include <thread>
#include <vector>

#include "ranks/arithmetic.h"

namespace mpitest {
namespace {

struct Scenario {
  Start start;
  void (*body)();
};

std::map<std::string, Scenario>& scenarios() {
  static std::map<std::string, Scenario> all;
  return all;
}

std::string running;
std::string running_argument;
std::mutex tally_mutex;
Tally tally;

std::int64_t bytes_of(std::int64_t count, MPI_Datatype type) {
  int size = 0;
  OK(MPI_Type_size(type, &size));
  return count * size;
}

const Scenario& select(const std::string& word) {
  const std::size_t equals = word.find('=');
  running = word.substr(0, equals);
  running_argument = equals == std::string::npos ? "" : word.substr(equals + 1);
  CHECK(scenarios().contains(running));
  return scenarios()[running];
}

void run(const std::vector<std::string>& words) {
  Start start = Start::frame;
  for (const std::string& word : words) start = std::max(start, select(word).start);
  if (start == Start::threaded_frame) {
    int provided = 0;
    OK(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided));
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
  } else if (start == Start::frame) {
    OK(MPI_Init(nullptr, nullptr));
  }
  if (start != Start::own) use_own_gpu();
  for (const std::string& word : words) select(word).body();
  if (start != Start::own) OK(MPI_Finalize());

  std::ofstream file(tally_file(world_rank()));
  write_tally(file, tally);
}

}  // namespace

bool add_scenario(const char* name, Start start, void (*body)()) noexcept {
  return scenarios().emplace(name, Scenario{start, body}).second;
}

void fail(const char* file, int line, const std::string& why) {
  std::fprintf(stderr, "rank %d failed in %s, %s:%d: %s\n", world_rank(), running.c_str(), file,
               line, why.c_str());
  _exit(EXIT_FAILURE);
}

const std::string& argument() { return running_argument; }

int rounds(int scaled_down, int whole) {
  return number_in("TEST_SOAK", 0) != 0 ? whole : scaled_down;
}

int world_rank() { return number_in("PMI_RANK", 0); }
int world_size() { return number_in("PMI_SIZE", 1); }
int rank_on_node() { return number_in("MPI_LOCALRANKID", 0); }

int own_gpu(int later) {
  int gpus = 0;
  OK(cudaGetDeviceCount(&gpus));
  return (rank_on_node() + later) % std::min(gpus, number_in("TEST_GPUS", INT_MAX));
}

void use_own_gpu() { OK(cudaSetDevice(own_gpu())); }

int rank_in(MPI_Comm comm) {
  int rank = 0;
  OK(MPI_Comm_rank(comm, &rank));
  return rank;
}

int size_of(MPI_Comm comm) {
  int size = 0;
  OK(MPI_Comm_size(comm, &size));
  return size;
}

int class_of(int error) {
  int error_class = 0;
  OK(MPI_Error_class(error, &error_class));
  return error_class;
}

int outcome_of(int code, MPI_Request& request) {
  return class_of(code == MPI_SUCCESS ? MPI_Wait(&request, MPI_STATUS_IGNORE) : code);
}

constexpr int kStepTag = 999;

void tell(int rank) { OK(MPI_Send(nullptr, 0, MPI_BYTE, rank, kStepTag, MPI_COMM_WORLD)); }

void hear_from(int rank) {
  OK(MPI_Recv(nullptr, 0, MPI_BYTE, rank, kStepTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

void rank_0_tells_all(int first) {
  if (world_rank() != 0) return;
  for (int rank = first; rank < world_size(); ++rank) tell(rank);
}

void nap(std::chrono::microseconds time) { std::this_thread::sleep_for(time); }

void note(Call call, Data data, MPI_Comm comm, std::int64_t bytes, std::int64_t largest) {
  note({.call = call, .data = data, .bytes = bytes, .largest = largest}, comm);
}

void note(Made made, MPI_Comm comm) {
  made.ranks = size_of(comm);
  if (made.ranks < world_size()) {
    for (const int rank : sources_in(comm)) made.members |= std::uint64_t{1} << rank;
  }
  const std::scoped_lock lock(tally_mutex);
  ++tally[made];
}

void allreduce(Data data, const void* send, void* recv, int count, MPI_Datatype type, MPI_Op op,
               MPI_Comm comm) {
  note(Call::allreduce, data, comm, bytes_of(count, type));
  OK(MPI_Allreduce(send, recv, count, type, op, comm));
}

MPI_Request iallreduce(Data data, const void* send, void* recv, int count, MPI_Datatype type,
                       MPI_Op op, MPI_Comm comm) {
  note(Call::iallreduce, data, comm, bytes_of(count, type));
  MPI_Request request = MPI_REQUEST_NULL;
  OK(MPI_Iallreduce(send, recv, count, type, op, comm, &request));
  return request;
}

void alltoallv(Data data, const void* send, const int* send_counts, const int* send_places,
               MPI_Datatype send_type, void* recv, const int* recv_counts, const int* recv_places,
               MPI_Datatype recv_type, MPI_Comm comm) {
  const int* counts = send == MPI_IN_PLACE ? recv_counts : send_counts;
  MPI_Datatype type = send == MPI_IN_PLACE ? recv_type : send_type;
  const int* end = counts + size_of(comm);
  note(Call::alltoallv, data, comm, bytes_of(std::reduce(counts, end), type),
       bytes_of(*std::max_element(counts, end), type));
  OK(MPI_Alltoallv(send, send_counts, send_places, send_type, recv, recv_counts, recv_places,
                   recv_type, comm));
}

void wait_for(MPI_Request request) {
  OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  CHECK_EQUAL(request, MPI_REQUEST_NULL);
}

}  // namespace mpitest

int main(int argc, char** argv) try {
  // A launcher that is killed takes its ranks with it.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  mpitest::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  mpitest::fail(__FILE__, __LINE__, error.what());
}
