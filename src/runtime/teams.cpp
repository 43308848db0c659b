#include "runtime/teams.h"

#include <numeric>

#include "base/hash.h"
#include "exec/mpi_error.h"
#include "runtime/job.h"

namespace pmpiaccel::runtime {
namespace {

using exec::check_mpi;
using Holder = std::shared_ptr<Team>;

// The rank in `whole` of each rank of `comm`; empty unless all have one.
std::optional<std::vector<int>> ranks_within(MPI_Comm whole, MPI_Comm comm) {
  int size = 0;
  int whole_size = 0;
  check_mpi(PMPI_Comm_size(comm, &size));
  check_mpi(PMPI_Comm_size(whole, &whole_size));
  if (size > whole_size) return std::nullopt;
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::vector<int> found(size);
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group whole_group = MPI_GROUP_NULL;
  check_mpi(PMPI_Comm_group(comm, &group));
  check_mpi(PMPI_Comm_group(whole, &whole_group));
  const int code = PMPI_Group_translate_ranks(group, size, ranks.data(), whole_group, found.data());
  PMPI_Group_free(&group);
  PMPI_Group_free(&whole_group);
  check_mpi(code);
  if (std::ranges::count(found, MPI_UNDEFINED) > 0) return std::nullopt;
  return found;
}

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

// Persistent calls may be started in any order, so each gets a track of its own.
Admission Team::admit(Mode mode, Collective collective, std::int64_t bytes, bool wants_vote) {
  if (never_votes != nullptr) return {nullptr, never_votes};
  Job& job = *owner.job_;
  const bool blocking = mode == Mode::blocking;
  const auto track_of = [&](auto place) -> Admission {
    if (!place) return {nullptr, plan::kNoRoom};
    Track* track = &place->track(blocking);
    return {{std::move(place), track}};
  };
  const auto own_id = [this] { return hash_of(id, ++persistent_calls, 1); };
  if (board) {
    if (!board->admits(blocking, wants_vote)) {
      return {nullptr, board->broken() ? plan::kNodeBroken : plan::kSomeOnHost};
    }
    return track_of(mode == Mode::persistent ? Board::open(*job.resources, own_id(), members, rank)
                                             : board);
  }
  if (const plan::Reason reason = gates[index_of(collective)].no_vote(bytes, blocking, wants_vote,
                                                                      job.threads_may_call_mpi)) {
    return {nullptr, reason};
  }
  const auto assemble = [&](std::uint64_t its_id) {
    return std::make_shared<Assembly>(*job.resources, *job.progress, roster, rank, its_id);
  };
  if (mode == Mode::persistent) return track_of(assemble(own_id()));
  if (!assembly) assembly = assemble(id);
  return track_of(assembly);
}

Teams::Teams() {
  ++frees;  // No thread may remember a team of an earlier job.
  check_mpi(PMPI_Comm_create_keyval(copy_attribute, delete_attribute, &keyval_, nullptr));
}

void Teams::start_voting(Job& job) {
  job_ = &job;
  no_node_ = nullptr;
}

// All ranks duplicate a communicator in the same order, so a count names the copy. That needs no
// message, and so serves MPI_Comm_idup too.
int Teams::copy_attribute(MPI_Comm, int, void*, void* parent, void* copy, int* copied) {
  Team& original = **static_cast<Holder*>(parent);
  *copied = original.members != nullptr || original.roster != nullptr;
  if (*copied == 0) return MPI_SUCCESS;
  try {
    auto team = std::make_shared<Team>(original.owner);
    team->id = hash_of(original.id, ++original.duplicates, 0);
    team->members = original.members;
    team->roster = original.roster;
    *static_cast<Holder**>(copy) = new Holder(std::move(team));
    return MPI_SUCCESS;
  } catch (const std::bad_alloc&) {
    return MPI_ERR_NO_MEM;
  }
}

int Teams::delete_attribute(MPI_Comm, int, void* holder, void*) {
  const std::unique_ptr<Holder> team(static_cast<Holder*>(holder));
  (*team)->freed = true;
  (*team)->repeats.clear();
  ++frees;
  return MPI_SUCCESS;
}

void Teams::adopt(MPI_Comm comm) {
  if (no_node_ != nullptr || comm == MPI_COMM_NULL || is_inter(comm)) return;
  const std::optional<exec::Network>& network = job_->resources->network;
  Board::Members members;
  std::shared_ptr<const exec::Roster> roster;
  if (auto on_node = ranks_within(job_->node_comm, comm)) {
    members = std::make_shared<std::vector<int>>(std::move(*on_node));
  } else if (auto in_world = network ? ranks_within(MPI_COMM_WORLD, comm) : std::nullopt) {
    roster = std::make_shared<exec::Roster>(*network, std::move(*in_world));
  } else {
    return;
  }
  std::uint64_t id = hash_of(job_->world_rank, ++ids_made_);
  check_mpi(PMPI_Bcast(&id, 1, MPI_UINT64_T, 0, comm));
  Team& team = add(comm);
  team.id = id;
  team.members = std::move(members);
  team.roster = std::move(roster);
}

Team& Teams::add(MPI_Comm comm) {
  auto holder = std::make_unique<Holder>(std::make_shared<Team>(*this));
  check_mpi(PMPI_Comm_set_attr(comm, keyval_, holder.get()));
  return **holder.release();
}

Team* Teams::attached_to(MPI_Comm comm) const {
  Holder* holder = nullptr;
  int found = 0;
  check_mpi(PMPI_Comm_get_attr(comm, keyval_, &holder, &found));
  return found != 0 ? holder->get() : nullptr;
}

Team& Teams::identify(MPI_Comm comm) {
  if (Team* team = attached_to(comm)) return *team;
  const std::scoped_lock lock(adding_mutex_);
  Team* team = attached_to(comm);
  return team != nullptr ? *team : add(comm);
}

Team& Teams::look_up(MPI_Comm comm) {
  const std::uint64_t frees_before = frees.load();
  Team& team = identify(comm);
  if (!team.opened) open(team, comm);
  last_found = {comm, frees_before, &team};
  return team;
}

void Teams::open(Team& team, MPI_Comm comm) {
  team.inter = is_inter(comm);
  check_mpi(PMPI_Comm_rank(comm, &team.rank));
  check_mpi((team.inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &team.peers));
  check_mpi(PMPI_Comm_size(comm, &team.size));
  if (!team.inter) team.topology = find_neighbours(comm, team.rank);
  if (team.members) {
    team.board = Board::open(*job_->resources, team.id, team.members, team.rank);
    if (!team.board) team.never_votes = plan::kNoRoom;
  } else if (team.roster) {
    for (std::size_t i = 0; i < team.gates.size(); ++i) {
      team.gates[i] =
          Gate(static_cast<Collective>(i), team.roster->spread, job_->settings, job_->tuning);
    }
  } else if (team.inter) {
    team.never_votes = plan::kInter;
  } else if (no_node_ != nullptr) {
    team.never_votes = no_node_;
  } else {
    team.never_votes = plan::kUnseenCommunicator;
  }
  team.opened = true;
}

void Teams::close_boards() {
  const std::scoped_lock lock(mutex_);
  for (Team* team : all_) {
    team->repeats.clear();
    team->board.reset();
    team->assembly.reset();
  }
}

}  // namespace pmpiaccel::runtime
