// Every way to come by a communicator, and their comings and goings.
#include <filesystem>
#include <iostream>
#include <numeric>

#include "ranks/calls.h"
#include "ranks/simulator.h"

namespace mpitest {
namespace {

void try_on(MPI_Comm comm) {
  if (comm != MPI_COMM_NULL) try_each_call({.comm = comm});
}

class Group {
 public:
  explicit Group(const std::vector<int>& world_ranks) {
    MPI_Group world = MPI_GROUP_NULL;
    OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    OK(MPI_Group_incl(world, static_cast<int>(world_ranks.size()), world_ranks.data(), &group_));
    OK(MPI_Group_free(&world));
  }
  Group(const Group&) = delete;
  ~Group() { OK(MPI_Group_free(&group_)); }
  MPI_Group get() const { return group_; }

 private:
  MPI_Group group_ = MPI_GROUP_NULL;
};

// Between rank 0 and the others.
Comm lopsided_intercommunicator() {
  const Comm side = world_part(world_rank() == 0 ? 0 : 1);
  return Comm(MPI_Intercomm_create, MPI_Comm{side}, 0, MPI_COMM_WORLD, world_rank() == 0 ? 1 : 0,
              0);
}

// A call on the parent is made while the copy is still on its way.
template <class Start>
int copy_without_blocking(Start start, MPI_Comm* copy) {
  MPI_Request request = MPI_REQUEST_NULL;
  OK(start(copy, &request));
  Reduction(5).run();
  return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void sum_ranks_in_session(MPI_Session session, Data data) {
  MPI_Group group = MPI_GROUP_NULL;
  OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
  const Comm comm(MPI_Comm_create_from_group, group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL);
  OK(MPI_Group_free(&group));
  const Array<int> send(world_size(), {world_rank() + 1});
  const Array<int> recv(world_size());
  allreduce(data, send.data(), recv.data(), world_size(), MPI_INT, MPI_SUM, comm);
  recv.expect({rank_total()});
  wait_for(iallreduce(data, send.data(), recv.data(), world_size(), MPI_INT, MPI_MAX, comm));
  recv.expect({world_size()});

  const std::vector ones(world_size(), 1);
  std::vector<int> numbers(world_size() + 1);
  std::iota(numbers.begin(), numbers.end(), 0);
  alltoallv(data, send.data(), ones.data(), numbers.data(), MPI_INT, recv.data(), ones.data(),
            numbers.data(), MPI_INT, comm);
  recv.expect({numbers.begin() + 1, numbers.end()});
}

void in_a_session(Data data) {
  MPI_Session session = MPI_SESSION_NULL;
  OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
  sum_ranks_in_session(session, data);
  OK(MPI_Session_finalize(&session));
}

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

}  // namespace

SCENARIO(copies) {
  const Comm copy = world_copy();
  try_on(copy);
  try_on(Comm(MPI_Comm_dup, MPI_Comm{copy}));
  try_on(Comm(MPI_Comm_dup_with_info, MPI_COMM_WORLD, MPI_INFO_NULL));
  try_on(Comm([](MPI_Comm* made) {
    return copy_without_blocking(
        [](auto... rest) { return MPI_Comm_idup(MPI_COMM_WORLD, rest...); }, made);
  }));
  try_on(Comm([](MPI_Comm* made) {
    return copy_without_blocking(
        [](auto... rest) {
          return MPI_Comm_idup_with_info(MPI_COMM_WORLD, MPI_INFO_NULL, rest...);
        },
        made);
  }));
  try_on(MPI_COMM_SELF);
  try_on(Comm(MPI_Comm_dup, MPI_COMM_SELF));
}

// For four ranks.
SCENARIO(parts_and_new_orders) {
  try_on(world_part(0, -world_rank()));
  try_on(world_part(0, (world_rank() * 2) % 3));
  try_on(world_part(world_rank() % 2));
  try_on(world_part(world_rank() == 1 ? MPI_UNDEFINED : 0));
  try_on(own_node());
  const Group group({3, 0, 2});
  try_on(Comm(MPI_Comm_create, MPI_COMM_WORLD, group.get()));
  if (world_rank() == 1) return;
  try_on(Comm(MPI_Comm_create_group, MPI_COMM_WORLD, group.get(), 5));
}

// For four ranks.
SCENARIO(topologies) {
  const std::array sizes{2, 2};
  const std::array flags{0, 1};
  const Comm grid(MPI_Cart_create, MPI_COMM_WORLD, 2, sizes.data(), flags.data(), 1);
  try_on(grid);
  try_on(Comm(MPI_Cart_sub, MPI_Comm{grid}, flags.data()));
  const std::array ends{1, 2, 3};
  const std::array edges{1, 2, 0};
  try_on(Comm(MPI_Graph_create, MPI_COMM_WORLD, 3, ends.data(), edges.data(), 1));
  const int own = world_rank();
  const int next = (own + 1) % 4;
  const int previous = (own + 3) % 4;
  const int one = 1;
  try_on(Comm(MPI_Dist_graph_create, MPI_COMM_WORLD, 1, &own, &one, &next, &one, MPI_INFO_NULL, 1));
  try_on(Comm(MPI_Dist_graph_create_adjacent, MPI_COMM_WORLD, 1, &previous, &one, 1, &next, &one,
              MPI_INFO_NULL, 1));
}

SCENARIO(intercommunicators) {
  const Comm inter = lopsided_intercommunicator();
  try_on(inter);
  try_on(Comm(MPI_Comm_dup, MPI_Comm{inter}));
  try_on(Comm(MPI_Comm_split, MPI_Comm{inter}, 0, -world_rank()));
  try_each_call(all_in(world_rank() == 1 ? Memory::host : Memory::device, {.comm = inter}));
  Reduction(5, {.form = Form::wide, .comm = inter}, MPI_UNSIGNED, Op::max).run();
  try_on(Comm(MPI_Intercomm_merge, MPI_Comm{inter}, world_rank() == 0));
}

SCENARIO(across_nodes) {
  try_on(MPI_COMM_WORLD);
  try_each_call({.in_place = true});
  const bool on_host = world_rank() % 2 == 0;
  try_each_call(all_in(on_host ? Memory::host : Memory::device,
                       {.data = on_host ? Data::host : Data::mixed}));
  Reduction(3 * kLargeInts, {}, MPI_UNSIGNED, Op::min).run();
  const Comm node = own_node();
  CHECK(size_of(node) < world_size());
  try_on(node);
}

SCENARIO(session_after_init) { in_a_session(Data::plain); }

PROGRAM(session_alone) {
  use_own_gpu();
  in_a_session(Data::irregular);
}

// The MPI gives each new communicator the handle of the last.
SCENARIO(splits_by_turns) {
  for (int round = 0; round < rounds(60, 1000); ++round) {
    const Comm half = world_part(round % 2 == 0 ? world_rank() / 2 : world_rank() % 2);
    Reduction(10, {.form = kForms[round / 2 % 4], .comm = half, .seed = round}).run();
  }
}

SCENARIO(freed_with_a_call_pending) {
  for (int round = 0; round < 10; ++round) {
    Comm copy = world_copy();
    Reduction pending(1000, {.form = Form::nonblocking, .comm = copy, .seed = round});
    if (world_rank() == 1) hear_from(0);
    pending.start();
    copy.free();
    if (world_rank() == 0) tell(1);
    const Comm successor = world_part(0, -world_rank());
    Reduction(1000, {.comm = successor, .seed = -1 - round}).run();
    pending.finish();
  }
}

SCENARIO(many_copies) {
  const Array<int> send(1, {world_rank() + 1});
  Array<int> recv(1);
  const auto sum_on = [&](MPI_Comm comm) {
    recv.store({});
    allreduce(Data::plain, send.data(), recv.data(), 1, MPI_INT, MPI_SUM, comm);
    recv.expect({rank_total()});
  };
  const auto holdings = [] {
    const SimState state = simulated() ? observed() : SimState{};
    return std::tuple(open_descriptors(), state.device_bytes, state.pinned_bytes, state.streams,
                      state.ipc_mappings, state.nccl_communicators);
  };
  // On a shared GPU, the first call pins a window and the second maps the buffers.
  for (int call = 0; call < 2; ++call) sum_on(MPI_COMM_WORLD);
  const auto before = holdings();
  std::vector<Comm> held;
  while (std::ssize(held) < rounds(500, 1500)) sum_on(held.emplace_back(world_copy()));
  CHECK(holdings() == before);
  held.clear();
  for (int round = 0; round < rounds(200, 10'000); ++round) sum_on(world_copy());
  CHECK(holdings() == before);
}

// Prints how many copies the MPI can hold, each of which has been used.
SCENARIO(count_possible_copies) {
  OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  std::vector<MPI_Comm> held;
  for (MPI_Comm copy = MPI_COMM_NULL; MPI_Comm_dup(MPI_COMM_WORLD, &copy) == MPI_SUCCESS;) {
    int value = 1;
    allreduce(Data::host, MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, copy);
    held.push_back(copy);
  }
  if (argument() == "device") Reduction(1, {.comm = held.back()}).run();
  if (world_rank() == 0) std::cout << held.size() << '\n';
  for (MPI_Comm& copy : held) OK(MPI_Comm_free(&copy));
}

}  // namespace mpitest
