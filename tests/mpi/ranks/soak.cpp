// A long run, which must hold no more late than early.
#include <malloc.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <fstream>

#include "ranks/collective.h"
#include "ranks/simulator.h"

namespace mpitest {
namespace {

constexpr int kCallsInARound = 100;
// The kinds of collective with GPU routes, which take turns.
constexpr int kCycle = static_cast<int>(Kind::scatterv) + 1;

struct Holding {
  const char* name;
  std::int64_t amount;
  // For what depends on timing: malloc's caches, the simulator's stacks, the peak use of a pool.
  std::int64_t slack = 0;
};

std::int64_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

// The simulator's streams have threads only while they are busy.
std::int64_t own_threads() {
  return std::ranges::count_if(
      std::filesystem::directory_iterator("/proc/self/task"), [](const auto& thread) {
        std::string name;
        return std::ifstream(thread.path() / "comm") >> name && name != "sim-stream";
      });
}

std::vector<Holding> holdings() {
  OK(cudaDeviceSynchronize());
  OK(MPI_Barrier(MPI_COMM_WORLD));
  std::int64_t mappings = 0;
  std::int64_t shared_kib = 0;
  std::ifstream maps("/proc/self/smaps");
  bool is_ours = false;
  for (std::string line; std::getline(maps, line);) {
    if (line.starts_with("Rss:") && is_ours) shared_kib += std::stol(line.substr(4));
    if (line.find('-') > line.find(' ')) continue;
    ++mappings;
    is_ours = line.find("memfd:pmpiaccel") != std::string::npos;
  }
  const SimState state = observed();
  const struct mallinfo2 heap = mallinfo2();
  const auto held = [](std::uint64_t amount) { return static_cast<std::int64_t>(amount); };
  return {{"heap bytes", held(heap.uordblks + heap.hblkhd), 256 * kKiB},
          {"shared KiB", shared_kib, 64},
          {"pinned bytes", held(state.pinned_bytes)},
          {"device bytes", held(state.device_bytes)},
          {"descriptors", entries_in("/proc/self/fd")},
          {"threads", own_threads()},
          {"mappings", mappings, 16},
          {"IPC mappings", held(state.ipc_mappings)},
          {"streams", held(state.streams)},
          {"events", held(state.events), 8},
          {"NCCL communicators", held(state.nccl_communicators)}};
}

// A call that is made again and again.
class Habit {
 public:
  explicit Habit(const Order& order) : call_(order) {}
  Habit(const Habit&) = delete;
  ~Habit() {
    if (request_ != MPI_REQUEST_NULL) OK(MPI_Request_free(&request_));
  }

  // Only the last result is checked. It can't be left over, since that call has new data.
  int repeat(int times) {
    for (int left = times; left > 0; --left) {
      if (left == 1 && times > 1) call_.refill();
      call_.start(request_);
      OK(MPI_Wait(&request_, MPI_STATUS_IGNORE));
    }
    call_.expect_result();
    return times;
  }

 private:
  AnyCollective call_;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

// Round a ring. Every other send's request is freed.
int pass_round(MPI_Comm comm, int seed, int times) {
  const int size = size_of(comm);
  const int self = rank_in(comm);
  const int before = (self + size - 1) % size;
  const Array<int> send(1, {seed + self});
  const Array<int> recv(times);
  std::vector<MPI_Request> requests(2 * times);
  for (int i = 0; i < times; ++i) {
    OK(MPI_Irecv(recv.data() + i, 1, MPI_INT, before, 0, comm, &requests[2 * i]));
    OK(MPI_Isend(send.data(), 1, MPI_INT, (self + 1) % size, 0, comm, &requests[2 * i + 1]));
    if (i % 2 == 1) OK(MPI_Request_free(&requests[2 * i + 1]));
  }
  OK(MPI_Waitall(2 * times, requests.data(), MPI_STATUSES_IGNORE));
  recv.expect({seed + before});
  OK(MPI_Barrier(comm));
  return 2 * times;
}

Order order_of(Kind kind, MPI_Comm comm, int round) {
  // The counts keep changing, as a cache that went by them would grow.
  return {.kind = kind,
          .count = 1 + round % 251,
          .root = sources_in(comm)[0],
          .setup = {.form = kAllForms[round / kCycle % kModes], .comm = comm, .seed = round}};
}

// On communicators that last, each in the three forms.
std::deque<Habit> lasting_habits(MPI_Comm node) {
  std::deque<Habit> habits;
  for (int round = 0; round < kModes * kCycle; round += kCycle) {
    for (const Kind kind : {Kind::allreduce, Kind::alltoallv}) {
      Order order = order_of(kind, node, round);
      habits.emplace_back(order);
      order.setup.send.gpu = order.setup.recv.gpu = 0;
      habits.emplace_back(order);
    }
    Order mixed = order_of(Kind::allreduce, node, round);
    if (world_rank() == 0) mixed.setup = all_in(Memory::host, mixed.setup);
    habits.emplace_back(mixed);
  }
  return habits;
}

// Makes one communicator. Returns the number of calls.
int one_round(int round, MPI_Comm node, std::deque<Habit>& habits) {
  const int turn = round % kCycle;
  const auto kind = static_cast<Kind>(turn);
  const Comm fresh = round % 4 < 2
                         ? Comm(MPI_Comm_dup, round % 2 == 0 ? MPI_COMM_WORLD : node)
                         : world_part(round % 4 == 2 ? 0 : world_rank() / 2, -world_rank());
  return habits[round % habits.size()].repeat(46) + Habit(order_of(kind, fresh, round)).repeat(2) +
         Habit(order_of(round % 2 == 0 ? Kind::alltoallv : Kind::reduce_scatter_block,
                        MPI_COMM_WORLD, round))
             .repeat(2) +
         pass_round(fresh, round, 25);
}

}  // namespace

// Each rank leaves its figures in a file.
SCENARIO(long_run) {
  const int all_rounds = rounds(160, 10'000);
  const int early_rounds = rounds(100, 1000);
  const Comm node = own_node();
  std::deque<Habit> habits = lasting_habits(node);
  std::vector<Holding> early;
  for (int round = 0; round < all_rounds; ++round) {
    if (round == early_rounds) early = holdings();
    CHECK_EQUAL(one_round(round, node, habits), kCallsInARound);
  }
  const std::vector<Holding> late = holdings();
  std::ofstream figures(text("holdings-", world_rank()));
  figures << all_rounds * kCallsInARound << " calls, " << all_rounds << " communicators";
  for (std::size_t i = 0; i < late.size(); ++i) {
    figures << "; " << late[i].name << ' ' << early[i].amount << " to " << late[i].amount;
    CHECK(late[i].amount <= early[i].amount + late[i].slack, late[i].name, " grew from ",
          early[i].amount, " to ", late[i].amount);
  }
}

}  // namespace mpitest
