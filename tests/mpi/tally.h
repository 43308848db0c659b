// How a rank tells the suite which calls it made. It says only what an application knows; the suite
// works out from that which routes the library's report must show.
#pragma once

#include <array>
#include <cctype>
#include <compare>
#include <cstdint>
#include <cstdlib>
#include <istream>
#include <map>
#include <ostream>
#include <sstream>
#include <string>

namespace mpitest {

// Those up to `scatterv` have GPU routes. Those from `reduce_local` on have only a blocking form.
enum class Kind {
  allreduce,
  alltoallv,
  reduce,
  reduce_scatter,
  reduce_scatter_block,
  alltoall,
  allgather,
  allgatherv,
  bcast,
  gather,
  gatherv,
  scatter,
  scatterv,
  scan,
  exscan,
  alltoallw,
  neighbor_allgather,
  neighbor_allgatherv,
  neighbor_alltoall,
  neighbor_alltoallv,
  neighbor_alltoallw,
  reduce_local,
  pack,
  unpack,
  pack_external,
  unpack_external
};
enum class Mode { blocking, nonblocking, persistent };
constexpr int kModes = 3;

constexpr bool is_one_of(Kind kind, auto... some) { return ((kind == some) || ...); }
constexpr bool has_routes(Kind kind) { return kind <= Kind::scatterv; }
constexpr bool multicasts(Kind kind) { return kind >= Kind::allgather && kind <= Kind::bcast; }
constexpr bool has_root(Kind kind) {
  return kind == Kind::reduce || (kind >= Kind::bcast && kind <= Kind::scatterv);
}
constexpr bool reduces(Kind kind) {
  using enum Kind;
  return is_one_of(kind, allreduce, reduce, reduce_scatter, reduce_scatter_block, scan, exscan);
}
constexpr bool among_neighbours(Kind kind) {
  return kind >= Kind::neighbor_allgather && kind <= Kind::neighbor_alltoallw;
}

// A kind in a mode. The commonest have names.
enum class Call { allreduce, iallreduce, allreduce_init, alltoallv, ialltoallv, alltoallv_init };
inline constexpr std::array kCallNames{"MPI_Allreduce", "MPI_Iallreduce", "MPI_Allreduce_init",
                                       "MPI_Alltoallv", "MPI_Ialltoallv", "MPI_Alltoallv_init"};
// The ones that the short programs make.
inline constexpr std::array kMainCallNames{"MPI_Allreduce", "MPI_Iallreduce", "MPI_Alltoallv"};

constexpr Call call_of(Kind kind, Mode mode) {
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): most have no name.
  return static_cast<Call>(static_cast<int>(kind) * kModes + static_cast<int>(mode));
}
constexpr Kind kind_of(Call call) { return static_cast<Kind>(static_cast<int>(call) / kModes); }
constexpr Mode mode_of(Call call) { return static_cast<Mode>(static_cast<int>(call) % kModes); }

inline std::string name_of(Call call) {
  constexpr std::array kKinds{"allreduce",
                              "alltoallv",
                              "reduce",
                              "reduce_scatter",
                              "reduce_scatter_block",
                              "alltoall",
                              "allgather",
                              "allgatherv",
                              "bcast",
                              "gather",
                              "gatherv",
                              "scatter",
                              "scatterv",
                              "scan",
                              "exscan",
                              "alltoallw",
                              "neighbor_allgather",
                              "neighbor_allgatherv",
                              "neighbor_alltoall",
                              "neighbor_alltoallv",
                              "neighbor_alltoallw",
                              "reduce_local",
                              "pack",
                              "unpack",
                              "pack_external",
                              "unpack_external"};
  std::string name = kKinds.at(static_cast<int>(kind_of(call)));
  if (mode_of(call) == Mode::nonblocking) return "MPI_I" + name;
  name[0] = static_cast<char>(std::toupper(name[0]));
  return "MPI_" + name + (mode_of(call) == Mode::persistent ? "_init" : "");
}

enum class Data {
  invalid,        // the arguments are wrong
  none,           // no rank has any bytes
  host,           // this rank has only host buffers
  host_racing,    // the same, in a nonblocking call that a device rank may have reached first
  host_by_user,   // only host buffers, and a user's operation
  mixed,          // the call has both host and device buffers
  plain,          // all on GPUs, contiguous, and of a type and operation that NCCL has
  beyond_nccl,    // the same, but only the library's kernels have the type and operation
  in_rank_order,  // the same, but a sum that PMPIACCEL_REPRODUCIBLE puts in order
  beyond_groups,  // plain and small, on a rank that is at its limit of groups for oneshot
  irregular,      // on GPUs, with gaps, a user's operation or a long double
  two_groups,     // on GPUs, in an intercommunicator
  after_host,     // on GPUs across nodes, too soon after a long run of calls on host memory
  after_failure,  // on GPUs, after a call has failed on the node
};

struct Made {
  Call call;
  Data data;
  int ranks = 0;
  std::int64_t bytes = 0;     // sent by this rank
  std::int64_t largest = 0;   // block of an exchange, on any rank
  std::uint64_t members = 0;  // a bit for each world rank, unless all are in it
  bool idle = false;          // this rank neither sends nor receives
  bool restarted = false;

  auto operator<=>(const Made&) const = default;
};

using Tally = std::map<Made, std::int64_t>;

inline void write_tally(std::ostream& out, const Tally& tally) {
  for (const auto& [made, times] : tally) {
    out << static_cast<int>(made.call) << ' ' << static_cast<int>(made.data) << ' ' << made.ranks
        << ' ' << made.bytes << ' ' << made.largest << ' ' << made.members << ' ' << made.idle
        << ' ' << made.restarted << ' ' << times << '\n';
  }
}

inline void add_tally(std::istream& in, Tally& tally) {
  int call = 0;
  int data = 0;
  Made made{};
  std::int64_t times = 0;
  while (in >> call >> data >> made.ranks >> made.bytes >> made.largest >> made.members >>
         made.idle >> made.restarted >> times) {
    made.call = static_cast<Call>(call);
    made.data = static_cast<Data>(data);
    tally[made] += times;
  }
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

inline int number_in(const char* variable, int otherwise = 0) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? std::stoi(value) : otherwise;
}

// In the job's working directory. A rank that ran all its scenarios leaves one.
inline std::string tally_file(int rank) { return text("tally-", rank); }

constexpr std::int64_t kKiB = 1 << 10;
constexpr std::int64_t kMiB = 1 << 20;

}  // namespace mpitest
