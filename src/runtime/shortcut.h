// Hands the commonest calls straight to the MPI, in a few nanoseconds: those on host buffers, with
// a datatype and a communicator that the thread has just used. All of this is inlined into a
// wrapper, where most of a Description is constant. "No" means only "look properly".
#pragma once

#include "runtime/job.h"
#include "runtime/mpich_faults.h"
#include "runtime/roles.h"

namespace pmpiaccel::runtime {

// Of this thread's point-to-point and local calls that had bytes.
inline constinit thread_local bool last_message_on_host = false;

class Shortcut {
 public:
  explicit Shortcut(Job& job) : job_(job) {}

  // Whether the call may go to the MPI, with `op` in place of its own. It then counts as made.
  bool takes(const Description& call, MPI_Op& op) {
    if (call.op) {
      const Reducer reducer = job_.datatypes.predefined().reducer(find(call.send.type), *call.op);
      if (!reducer.known) return false;
      op = reducer.op;
    }
    if (call.is_collective()) return takes_collective(call);
    may_ask_driver_ = last_message_on_host;
    if (call.op && (call.send.count <= 0 || call.send.buffer == call.recv.buffer)) return false;
    return needs_no_gpu(call.send) && needs_no_gpu(call.recv);
  }

 private:
  // The two sides mostly have the same type.
  const PredefinedType* find(MPI_Datatype type) {
    if (std::exchange(last_type_, type) != type)
      last_found_ = job_.datatypes.predefined().find(type);
    return last_found_;
  }

  bool needs_no_gpu(const Side& side) {
    return (side.form != Side::Form::placed && side.count == 0) ||
           side.form == Side::Form::unused || bytes_on_host(side, {1}) > 0;
  }

  bool takes_collective(const Description& call) {
    const Mode mode = call.invocation.mode;
    Team* team = Teams::last(call.invocation.comm);
    if (mode == Mode::persistent || team == nullptr || team->inter || !suits(call, *team) ||
        may_need_another_call(call, *team)) {
      return false;
    }
    may_ask_driver_ = team->last_call_on_host;
    const auto [sends, receives] = roles_in(call, *team);
    const bool in_place = works_in_place(call, *team);
    if (sends && receives && call.send.buffer == call.recv.buffer) return false;
    MPI_Count sent = 0;
    MPI_Count received = 0;
    if (sends && (!in_place || call.send.form == Side::Form::all_parts)) {
      Side read = call.send;
      if (in_place) read.buffer = call.recv.buffer;
      sent = bytes_on_host(read, peers_of(call, *team, &Neighbours::targets));
      if (sent == 0) return false;
    }
    if (receives) {
      received = bytes_on_host(call.recv, peers_of(call, *team, &Neighbours::sources));
      if (received == 0) return false;
    }
    if (call.collective == Collective::other) return true;
    const MPI_Count size = has_common_size(call.collective) ? std::max(sent, received) : 0;
    return (mode == Mode::blocking || call.invocation.request != nullptr) &&
           team->lets_pass(call.collective, size, mode == Mode::blocking);
  }

  // Those that a side has a block for. Only neighbours are listed, as they may be MPI_PROC_NULL.
  struct Peers {
    bool has(int peer) const { return ranks == nullptr || ranks[peer] != MPI_PROC_NULL; }

    int count;
    int own;
    const int* ranks;
  };
  static Peers peers_of(const Description& call, const Team& team,
                        std::vector<int> Neighbours::* end) {
    if (call.flow != Flow::among_neighbours) return {team.peers, team.rank};
    const std::vector<int>& ranks = team.neighbours()->*end;
    return {static_cast<int>(ranks.size()), 0, ranks.data()};
  }

  // The size of the side's largest block, if it has bytes and they are plainly in host memory.
  MPI_Count bytes_on_host(const Side& side, Peers peers) {
    using Form = Side::Form;
    if (side.form == Form::typed) return typed_bytes_on_host(side, peers);
    if (side.form == Form::all_parts)
      return bytes_on_host(side, 0, sum_of_parts(side, peers.count));
    if (side.form == Form::own_part && side.counts)
      return bytes_on_host(side, 0, side.counts[peers.own]);
    const bool placed = side.form == Form::placed;
    if (placed && (!side.counts || !side.displacements)) return 0;
    MPI_Count largest = side.count;
    MPI_Aint first = 0;
    for (int peer = peers.count - 1; placed && peer >= 0; --peer) {
      if (side.counts[peer] < 0) return 0;
      if (side.counts[peer] == 0 || !peers.has(peer)) continue;
      first = side.displacements[peer];
      largest = std::max(largest, side.counts[peer]);
    }
    return bytes_on_host(side, first, largest);
  }

  // Each block may lie elsewhere.
  MPI_Count typed_bytes_on_host(const Side& side, Peers peers) {
    if (!side.counts || !side.displacements || side.types == nullptr || side.buffer == MPI_IN_PLACE)
      return 0;
    MPI_Count largest = 0;
    for (int peer = 0; peer < peers.count; ++peer) {
      if (side.counts[peer] == 0 || !peers.has(peer)) continue;
      const auto block = reinterpret_cast<std::uintptr_t>(side.buffer) + side.displacements[peer];
      const MPI_Count bytes = bytes_on_host(
          one(reinterpret_cast<const void*>(block), 0, side.types[peer]), 0, side.counts[peer]);
      if (bytes == 0) return 0;
      largest = std::max(largest, bytes);
    }
    return largest;
  }

  MPI_Count bytes_on_host(const Side& side, MPI_Aint first, MPI_Count count) {
    if (count <= 0) return 0;
    const auto buffer = reinterpret_cast<std::uintptr_t>(side.buffer);
    if (side.type == MPI_BYTE) return is_host(buffer, first) ? count : 0;  // as packed data are
    if (const PredefinedType* type = find(side.type)) {
      return is_host(buffer, first * type->layout.extent()) ? count * type->layout.size() : 0;
    }
    const Shape* shape = Datatypes::recent(side.type);
    if (shape == nullptr) return 0;
    const MPI_Aint lower = first * shape->extent + shape->lower;
    const bool on_host = is_host(buffer, lower) &&
                         (shape->span == shape->size || is_host(buffer, lower + shape->span - 1));
    return on_host && side.buffer != MPI_BOTTOM ? count * shape->size : 0;
  }

  // The driver is asked only if the last call was on host memory, so that calls on device memory
  // don't pay for two queries.
  bool is_host(std::uintptr_t buffer, MPI_Aint offset) {
    const std::uintptr_t address = buffer + offset;
    if (gpu::surely_host(address)) return true;
    if (!may_ask_driver_ || buffer == 0 || buffer == reinterpret_cast<std::uintptr_t>(MPI_IN_PLACE))
      return false;
    if (!known_host_.holds(address)) known_host_ = gpu::host_memory_round(address);
    return known_host_.holds(address);
  }

  Job& job_;
  bool may_ask_driver_ = false;
  gpu::Range known_host_;  // from an answer about this call's other buffer
  MPI_Datatype last_type_ = MPI_DATATYPE_NULL;
  const PredefinedType* last_found_ = nullptr;
};

// Makes the call, if it can take the shortcut.
template <class Forward>
std::optional<int> serve_by_shortcut(const Description& call, Forward forward) {
  Job* job = started_job.load(std::memory_order_acquire);
  Handed own = own_arguments(call);
  if (job == nullptr || !job->hands_off_host || !Shortcut(*job).takes(call, own.op)) [[unlikely]] {
    return std::nullopt;
  }
  return forward(own);
}

}  // namespace pmpiaccel::runtime
