// The routes that a user prefers to auto's, by call, shape of communicator and size.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/names.h"

namespace pmpiaccel::plan {

class Tuning {
 public:
  static constexpr int kAny = 0;

  // The calls that a table is for.
  struct Scope {
    Collective collective{};
    int ranks = kAny;
    int nodes = kAny;
    auto operator<=>(const Scope&) const = default;
  };

  // Lasts until the next range begins.
  struct Range {
    std::int64_t from = 0;
    std::optional<Route> route;  // empty for auto
    bool operator==(const Range&) const = default;
  };
  using Table = std::vector<Range>;  // in rising order

  // Replaces any table for the same scope.
  void set(const Scope& scope, Table table) { tables_[scope] = std::move(table); }
  const std::map<Scope, Table>& tables() const { return tables_; }
  bool operator==(const Tuning&) const = default;

  // `bytes` is the size of a reduction, or the largest block between any two ranks in an
  // exchange. Allocates nothing.
  std::optional<Route> route_for(Collective collective, int ranks, int nodes,
                                 std::int64_t bytes) const;

  // The smallest size at which the table names a route other than `staged`, or names none and the
  // size is at least `default_from`. Empty if there is no such size.
  std::optional<std::int64_t> first_size_not_staged(Collective collective, int ranks, int nodes,
                                                    std::int64_t default_from) const;

 private:
  // Only the most specific table counts: for ranks and nodes, then ranks, then nodes, then any.
  const Table* find(Collective collective, int ranks, int nodes) const;

  std::map<Scope, Table> tables_;
};

}  // namespace pmpiaccel::plan
