// The routes and collectives, under the names that users see.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace pmpiaccel {

enum class Route {
  pmpi,
  staged,
  nccl,
  ring,
  oneshot,
  twoshot,
  direct,
  shared,
  hierarchical,
  netring,
  bcube
};
constexpr auto kRouteNames =
    std::to_array<std::string_view>({"pmpi", "staged", "nccl", "ring", "oneshot", "twoshot",
                                     "direct", "shared", "hierarchical", "netring", "bcube"});

// Each stands for its blocking, nonblocking and persistent calls alike. The reductions come first.
enum class Collective {
  allreduce,
  reduce,
  reduce_scatter,
  reduce_scatter_block,
  alltoallv,
  alltoall,
  allgather,
  allgatherv,
  bcast,
  gather,
  gatherv,
  scatter,
  scatterv,
  other  // any call that has no GPU route
};
constexpr auto kCollectiveNames = std::to_array<std::string_view>(
    {"allreduce", "reduce", "reduce_scatter", "reduce_scatter_block", "alltoallv", "alltoall",
     "allgather", "allgatherv", "bcast", "gather", "gatherv", "scatter", "scatterv"});

constexpr bool reduces(Collective collective) { return collective < Collective::alltoallv; }

// Whether each rank sends all its peers the same bytes.
constexpr bool multicasts(Collective collective) {
  return collective >= Collective::allgather && collective <= Collective::bcast;
}

// Whether every rank knows how large the largest block is.
constexpr bool has_common_size(Collective collective) {
  return collective != Collective::alltoallv && collective != Collective::gatherv &&
         collective != Collective::scatterv;
}

template <class Enum>
constexpr std::size_t index_of(Enum value) {
  return static_cast<std::size_t>(value);
}

constexpr std::string_view name_of(Route route) { return kRouteNames[index_of(route)]; }
// Not for `other`.
constexpr std::string_view name_of(Collective collective) {
  return kCollectiveNames[index_of(collective)];
}

}  // namespace pmpiaccel
