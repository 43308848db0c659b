// The library's state for each communicator. It hangs on an attribute, because handles are reused.
#pragma once

#include <mpi.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_set>

#include "runtime/assembly.h"
#include "runtime/gate.h"
#include "runtime/neighbours.h"
#include "runtime/repeats.h"

namespace pmpiaccel::runtime {

using exec::Mode;

class Teams;
struct Job;

// The track on which a call votes, or else why it is the MPI's own on every rank.
struct Admission {
  std::shared_ptr<Track> track;
  plan::Reason no_vote = nullptr;
};

// Pending operations keep it alive after MPI_Comm_free.
struct Team : std::enable_shared_from_this<Team> {
  explicit Team(Teams& all_teams);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  // Called once for each call that may vote, and never waits. `bytes` is 0 where the ranks have no
  // common size. On one node a rank that doesn't want to vote keeps the others from it; across
  // nodes all vote or none.
  Admission admit(Mode mode, Collective collective, std::int64_t bytes, bool wants_vote);
  // In place of that, for a call on host memory that isn't persistent. If it returns false, the
  // call may have to vote all the same, and must be admitted.
  bool lets_pass(Collective collective, std::int64_t bytes, bool blocking) {
    last_vote_on_host = true;
    if (board) return board->lets_pass(blocking);
    Gate& gate = gates[index_of(collective)];
    return blocking ? gate.lets_pass(bytes) : gate.is_below(bytes);
  }

  // Null if the communicator has no topology.
  const Neighbours* neighbours() const { return topology ? &*topology : nullptr; }
  int nodes() const { return roster ? roster->spread.nodes() : 1; }

  Teams& owner;
  // Set at creation.
  std::uint64_t id = 0;
  Board::Members members;                      // if all are on this node
  std::shared_ptr<const exec::Roster> roster;  // if they are on several
  std::uint64_t duplicates = 0;

  // Set at the first collective call.
  bool opened = false;
  int rank = 0;
  int size = 0;
  int peers = 0;  // the other group's size, on an intercommunicator
  bool inter = false;
  std::optional<Neighbours> topology;
  std::shared_ptr<Board> board;
  std::array<Gate, kCollectiveNames.size()> gates;
  plan::Reason never_votes = nullptr;
  std::shared_ptr<Assembly> assembly;  // from the first vote across nodes

  Repeats repeats;
  std::uint64_t persistent_calls = 0;
  bool last_call_on_host = false;  // so the shortcut may ask the driver
  bool last_vote_on_host = false;  // of the last call with bytes that could have voted
  std::atomic<bool> freed = false;
};

class Teams {
 public:
  Teams();

  // Until this is called, no call votes. The job must have its node, and its network if it needs
  // one.
  void start_voting(Job& job);
  void do_without_node(plan::Reason reason) { no_node_ = reason; }

  // Gives a new communicator its identity. Collective. Duplicates get theirs without this.
  void adopt(MPI_Comm comm);

  // The team that this thread found last, if it is this communicator's.
  static Team* last(MPI_Comm comm) {
    return last_found.comm == comm && last_found.frees == frees.load() ? last_found.team : nullptr;
  }
  // Throws MpiError if the handle is invalid.
  Team& find(MPI_Comm comm) {
    Team* team = last(comm);
    return team != nullptr ? *team : look_up(comm);
  }

  // The same without opening it, for calls that several threads may make at once.
  Team& identify(MPI_Comm comm);

  // Lets go of all that the teams hold on the node and its GPUs.
  void close_boards();

 private:
  friend struct Team;

  struct LastFound {
    MPI_Comm comm;
    std::uint64_t frees;
    Team* team;
  };
  static inline constinit thread_local LastFound last_found{};
  static inline std::atomic<std::uint64_t> frees = 1;

  static int copy_attribute(MPI_Comm, int, void*, void* parent, void* copy, int* copied);
  static int delete_attribute(MPI_Comm, int, void* holder, void*);

  Team* attached_to(MPI_Comm comm) const;
  Team& look_up(MPI_Comm comm);
  Team& add(MPI_Comm comm);
  void open(Team& team, MPI_Comm comm);

  int keyval_ = MPI_KEYVAL_INVALID;
  Job* job_ = nullptr;
  plan::Reason no_node_ = plan::kNoInit;
  std::atomic<std::uint64_t> ids_made_ = 0;
  std::mutex adding_mutex_;
  std::mutex mutex_;
  std::unordered_set<Team*> all_;
};

}  // namespace pmpiaccel::runtime
