// The library's state for each communicator. It hangs on an attribute, because handles are reused.
#pragma once

#include <mpi.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_set>

#include "runtime/board.h"

namespace pmpiaccel::runtime {

using exec::Mode;

class Teams;

// Pending operations keep it alive after MPI_Comm_free.
struct Team : std::enable_shared_from_this<Team> {
  explicit Team(Teams& all_teams);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  // The board on which a call votes; null if the call is the MPI's own on every rank. Persistent
  // calls may be started in any order, so each gets a board of its own.
  std::shared_ptr<Board> admit(Mode mode, bool wants_vote) {
    if (!board || !board->admits(mode == Mode::blocking, wants_vote)) return nullptr;
    return mode == Mode::persistent ? open_another_board() : board;
  }
  std::shared_ptr<Board> open_another_board();
  void abstain_from_blocking_call() const {
    if (board) board->abstain();
  }

  Teams& owner;
  // Set at creation, for a communicator within this node.
  std::uint64_t id = 0;
  Board::Members members;
  std::uint64_t duplicates = 0;

  // Set at the first collective call.
  bool opened = false;
  int rank = 0;
  int peers = 0;  // the other group's size, on an intercommunicator
  bool inter = false;
  std::shared_ptr<Board> board;
  plan::Reason no_board = nullptr;

  std::uint64_t persistent_calls = 0;
  bool last_call_on_host = false;
  bool last_exchange_on_host = false;
  std::atomic<bool> freed = false;
};

class Teams {
 public:
  Teams();

  // Until this is called, no team has a board. `node_comm` has the ranks of `resources.node`.
  void use_node(exec::Resources& resources, MPI_Comm node_comm);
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

  Team& look_up(MPI_Comm comm);
  Team& add(MPI_Comm comm);
  void open(Team& team, MPI_Comm comm);
  // Null unless all ranks are on this node.
  Board::Members node_ranks_of(MPI_Comm comm) const;

  int keyval_ = MPI_KEYVAL_INVALID;
  exec::Resources* resources_ = nullptr;
  MPI_Group node_group_ = MPI_GROUP_NULL;
  plan::Reason no_node_ = "the library didn't see MPI_Init";
  std::atomic<std::uint64_t> ids_made_ = 0;
  std::mutex mutex_;
  std::unordered_set<Team*> all_;
};

}  // namespace pmpiaccel::runtime
