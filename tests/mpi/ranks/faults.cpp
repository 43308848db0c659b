// Calls that meet whatever fault SIM_FAIL names, and calls whose peer dies.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "ranks/calls.h"
#include "ranks/completion.h"
#include "ranks/processes.h"
#include "ranks/simulator.h"

namespace mpitest {
namespace {

using namespace std::chrono_literals;

constexpr int kInts = 5003;

bool asks_for(const char* word) {
  return text(',', argument(), ',').find(text(',', word, ',')) != std::string::npos;
}

// An Allgather or a Bcast, which have NCCL functions of their own.
class Spreading {
 public:
  Spreading(bool from_all, Form form) : from_all_(from_all), form_(form) {}

  void reseed(int seed) {
    whole_.resize(std::size_t{kInts} * world_size());
    std::iota(whole_.begin(), whole_.end(), seed);
    std::vector<int> own = whole_;
    for (int index = 0; index < std::ssize(own); ++index) {
      if ((from_all_ ? index / kInts : 0) != world_rank()) own[index] = -1;
    }
    values_.store(own);
  }
  int attempt() {
    const auto gather = [this](auto function, auto... last) {
      return function(MPI_IN_PLACE, 0, MPI_INT, values_.data(), kInts, MPI_INT, MPI_COMM_WORLD,
                      last...);
    };
    const auto broadcast = [this](auto function, auto... last) {
      return function(values_.data(), kInts * world_size(), MPI_INT, 0, MPI_COMM_WORLD, last...);
    };
    if (!from_all_)
      return call_in_form(form_, request, broadcast, MPI_Bcast, MPI_Ibcast, MPI_Bcast_init);
    return call_in_form(form_, request, gather, MPI_Allgather, MPI_Iallgather, MPI_Allgather_init);
  }
  void expect_result() const { values_.expect(whole_); }

  MPI_Request request = MPI_REQUEST_NULL;

 private:
  bool from_all_;
  Form form_;
  std::vector<int> whole_;
  Array<int> values_{std::int64_t{kInts} * world_size()};
};

template <class Use>
void with_call(const Setup& setup, Use use) {
  if (asks_for("exchange")) return use(Exchange(even(kInts), setup));
  if (asks_for("allgather") || asks_for("bcast"))
    return use(Spreading(asks_for("allgather"), setup.form));
  use(Reduction(kInts, setup));
}

void begin_stage(const char* name) {
  if (const char* start = std::getenv("SIM_TRACE"))
    std::ofstream(text(start, world_rank()), std::ios::app) << "stage " << name << '\n';
}

bool has_succeeded(int code) {
  if (code == MPI_SUCCESS) return true;
  CHECK_EQUAL(class_of(code), MPI_ERR_OTHER);
  std::fputs("a call failed\n", stdout);  // in one write
  std::fflush(stdout);
  return false;
}

void fill_gpu() {
  void* memory = nullptr;
  for (std::size_t bytes = std::size_t{1} << 30; bytes > 0;) {
    if (cudaMalloc(&memory, bytes) != cudaSuccess) bytes /= 2;
  }
  cudaGetLastError();
}

// Each call must give the right result or fail, and says so if it fails.
SCENARIO(calls_meet_faults) {
  for (MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF}) {
    if (!asks_for("fatal")) OK(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
  }
  Setup setup = all_in(asks_for("host") && world_rank() == 0 ? Memory::host : Memory::device);
  if (asks_for("nonblocking")) setup.form = Form::nonblocking;
  if (asks_for("persistent")) setup.form = Form::persistent;
  with_call(setup, [](auto call) {
    if (asks_for("full") && world_rank() == 1) fill_gpu();
    if (!asks_for("first")) {
      // Makes what the library keeps in any context, whatever the route.
      const Array<int> values(2, {1});
      has_succeeded(MPI_Reduce_local(values.data(), values.data() + 1, 1, MPI_INT, MPI_SUM));
    }
    int seed = 0;
    // A buffer is mapped when it is seen again.
    for (const char* stage : {"cold", "second", "warm"}) {
      call.reseed(++seed);
      OK(cudaDeviceSynchronize());
      begin_stage(stage);
      const int error = outcome_of(call);
      OK(cudaDeviceSynchronize());  // no kernel is left waiting
      if (has_succeeded(error)) call.expect_result();
    }
    if (call.request != MPI_REQUEST_NULL) OK(MPI_Request_free(&call.request));
    begin_stage("end");
  });
}

// Rank 1 votes, is held until rank 0 is inside NCCL, and then fails before it connects.
SCENARIO(peer_fails_before_nccl_connects) {
  Reduction(kInts, {.form = Form::nonblocking}).run();
  ErrorLog errors({MPI_COMM_WORLD});
  Exchange call(even(kInts), {.form = Form::nonblocking});
  OK(cudaDeviceSynchronize());
  int held = getpid();
  OK(MPI_Bcast(&held, 1, MPI_INT, 1, MPI_COMM_WORLD));
  if (world_rank() == 1) {
    SIM_FUNCTION(sim_fail)("ncclRecv", 1, kSimOnce, 0);
    OK(call.attempt());
    std::raise(SIGSTOP);
  } else {
    while (!is_stopped(held)) nap(1ms);
    OK(call.attempt());
    while (calls_of("ncclGroupEnd") == 0) nap(1ms);
    OK(kill(held, SIGCONT));
  }
  CHECK_EQUAL(class_of(MPI_Wait(&call.request, MPI_STATUS_IGNORE)), MPI_ERR_OTHER);
  errors.expect(1, MPI_ERR_OTHER);
  CHECK_EQUAL(calls_of("ncclCommAbort"), world_rank() == 1 ? 1 : 0);
  try_each_call({.data = Data::after_failure});
}

// For the suite to look for afterwards: the process, and the files that it has open or shares.
void list_belongings() {
  std::ofstream list(text("belongings-", world_rank()));
  list << getpid() << '\n';
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-s ") != std::string::npos && line.find('/') != std::string::npos)
      list << line.substr(line.find('/')) << '\n';
  }
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    list << std::filesystem::read_symlink(entry, gone).string() << '\n';
  }
}

// The last rank is killed, or aborts. A survivor that gets an error says so, and leaves without
// MPI_Finalize, which would wait for the dead.
SCENARIO(a_rank_dies) {
  const int victim = world_size() - 1;
  with_call({.form = asks_for("blocking") ? Form::blocking : Form::nonblocking}, [&](auto call) {
    for (int warm_ups = 0; warm_ups < 2; ++warm_ups) OK(outcome_of(call));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    list_belongings();
    int process = getpid();
    OK(MPI_Bcast(&process, 1, MPI_INT, victim, MPI_COMM_WORLD));
    if (world_rank() == victim) {
      for (int rank = 0; rank < victim; ++rank) hear_from(rank);
      if (asks_for("voted")) OK(call.attempt());
      if (asks_for("abort")) {
        nap(200ms);  // for its peers to get into the call
        MPI_Abort(MPI_COMM_WORLD, 3);
      }
      std::raise(SIGKILL);
    }
    tell(victim);
    // Otherwise it might do its part first.
    while (asks_for("voted") && std::ifstream(text("/proc/", process, "/cmdline")).get() != EOF)
      nap(1ms);
    CHECK_EQUAL(outcome_of(call), MPI_ERR_OTHER);
    OK(cudaDeviceSynchronize());
    std::ofstream(text("survived-", world_rank())) << "with no kernel left\n";
    // A peer that saw this rank go might name it instead.
    for (int rank = 0; rank < victim; ++rank) {
      while (!std::filesystem::exists(text("survived-", rank))) nap(1ms);
    }
    _exit(EXIT_SUCCESS);
  });
}

}  // namespace
}  // namespace mpitest
