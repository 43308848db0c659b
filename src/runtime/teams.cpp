#include "runtime/teams.h"

#include <numeric>

#include "base/hash.h"
#include "exec/mpi_error.h"

namespace pmpiaccel::runtime {
namespace {

using exec::check_mpi;
using Holder = std::shared_ptr<Team>;

bool is_inter(MPI_Comm comm) {
  int inter = 0;
  check_mpi(PMPI_Comm_test_inter(comm, &inter));
  return inter != 0;
}

}  // namespace

Team::Team(Teams& all_teams) : owner(all_teams) {
  const std::scoped_lock lock(owner.mutex_);
  owner.all_.insert(this);
}

Team::~Team() {
  const std::scoped_lock lock(owner.mutex_);
  owner.all_.erase(this);
}

std::shared_ptr<Board> Team::open_another_board() {
  return Board::open(*owner.resources_, hash_of(id, ++persistent_calls, 1), members, rank);
}

Teams::Teams() {
  check_mpi(PMPI_Comm_create_keyval(copy_attribute, delete_attribute, &keyval_, nullptr));
}

void Teams::use_node(exec::Resources& resources, MPI_Comm node_comm) {
  resources_ = &resources;
  no_node_ = nullptr;
  check_mpi(PMPI_Comm_group(node_comm, &node_group_));
}

// All ranks duplicate a communicator in the same order, so a count names the copy. That needs no
// message, and so serves MPI_Comm_idup too.
int Teams::copy_attribute(MPI_Comm, int, void*, void* parent, void* copy, int* copied) {
  Team& original = **static_cast<Holder*>(parent);
  *copied = original.members != nullptr;
  if (*copied == 0) return MPI_SUCCESS;
  try {
    auto team = std::make_shared<Team>(original.owner);
    team->id = hash_of(original.id, ++original.duplicates, 0);
    team->members = original.members;
    *static_cast<Holder**>(copy) = new Holder(std::move(team));
    return MPI_SUCCESS;
  } catch (const std::bad_alloc&) {
    return MPI_ERR_NO_MEM;
  }
}

int Teams::delete_attribute(MPI_Comm, int, void* holder, void*) {
  const std::unique_ptr<Holder> team(static_cast<Holder*>(holder));
  (*team)->freed = true;
  ++frees;
  return MPI_SUCCESS;
}

Board::Members Teams::node_ranks_of(MPI_Comm comm) const {
  int size = 0;
  int node_size = 0;
  check_mpi(PMPI_Comm_size(comm, &size));
  check_mpi(PMPI_Group_size(node_group_, &node_size));
  if (size > node_size) return nullptr;

  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  auto node_ranks = std::make_shared<std::vector<int>>(size);
  MPI_Group group = MPI_GROUP_NULL;
  check_mpi(PMPI_Comm_group(comm, &group));
  const int code =
      PMPI_Group_translate_ranks(group, size, ranks.data(), node_group_, node_ranks->data());
  PMPI_Group_free(&group);
  check_mpi(code);
  return std::ranges::count(*node_ranks, MPI_UNDEFINED) == 0 ? node_ranks : nullptr;
}

void Teams::adopt(MPI_Comm comm) {
  if (no_node_ != nullptr || comm == MPI_COMM_NULL || is_inter(comm)) return;
  Board::Members members = node_ranks_of(comm);
  if (!members) return;
  std::uint64_t id = hash_of(resources_->node->rank(), ++ids_made_);
  check_mpi(PMPI_Bcast(&id, 1, MPI_UINT64_T, 0, comm));
  Team& team = add(comm);
  team.id = id;
  team.members = std::move(members);
}

Team& Teams::add(MPI_Comm comm) {
  auto holder = std::make_unique<Holder>(std::make_shared<Team>(*this));
  check_mpi(PMPI_Comm_set_attr(comm, keyval_, holder.get()));
  return **holder.release();
}

Team& Teams::look_up(MPI_Comm comm) {
  const std::uint64_t frees_before = frees.load();
  Holder* holder = nullptr;
  int found = 0;
  check_mpi(PMPI_Comm_get_attr(comm, keyval_, &holder, &found));
  Team& team = found != 0 ? **holder : add(comm);
  if (!team.opened) open(team, comm);
  last_found = {comm, frees_before, &team};
  return team;
}

void Teams::open(Team& team, MPI_Comm comm) {
  team.inter = is_inter(comm);
  check_mpi(PMPI_Comm_rank(comm, &team.rank));
  check_mpi((team.inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &team.peers));
  if (team.members) {
    team.board = Board::open(*resources_, team.id, team.members, team.rank);
    if (!team.board) team.no_board = "the node has too many communicators";
  } else if (team.inter) {
    team.no_board = "intercommunicator";
  } else if (no_node_ != nullptr) {
    team.no_board = no_node_;
  } else {
    team.no_board = node_ranks_of(comm) ? "the library didn't see the communicator being made"
                                        : "the ranks are on several nodes";
  }
  team.opened = true;
}

void Teams::close_boards() {
  const std::scoped_lock lock(mutex_);
  for (Team* team : all_) team->board.reset();
  if (node_group_ != MPI_GROUP_NULL) PMPI_Group_free(&node_group_);
}

}  // namespace pmpiaccel::runtime
