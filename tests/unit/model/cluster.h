// The memory of all ranks, and what each step does to it. When a step runs is for the runner.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <optional>
#include <tuple>

#include "area.h"
#include "job.h"

namespace pmpiaccel::model {

// What carries a message. Those of one wire between two ranks match in order.
enum Wire { kMpi, kDevice, kWires };

class Cluster {
 public:
  // A rank's own version of a step that ranks take together.
  struct Part {
    int rank;
    const plan::Step* step;
  };

  // `facilities` say whose memory the Shared steps may touch.
  Cluster(const Job& job, plan::Facilities facilities, std::span<const plan::Schedule> schedules);

  bool on_device(int rank, plan::Place place) const;

  void apply(int rank, const plan::Copy& step);
  void apply(int rank, const plan::Accumulate& step);
  void apply(int rank, const plan::CombineWindows& step);
  void apply(int rank, const plan::SwapWindows& step);
  void apply(int rank, const plan::FoldPieces& step);
  void apply(int rank, const plan::SharedReduce& step);
  void apply(int rank, const plan::SharedScatter& step);
  void apply(int rank, const plan::SharedExchange& step);
  void apply(int rank, const plan::SharedTranspose& step);
  void apply_together(std::span<const Part> parts);

  // Until it is retired, nothing else may write the region, nor read it if it is `incoming`. But
  // if the sender `reads_at_once`, the region is free. Returns whether the peer had posted its end.
  bool post(Wire wire, int rank, int peer, plan::Region region, bool incoming,
            bool reads_at_once = false);
  std::size_t posted(Wire wire, int rank) const { return ranks_[rank].messages[wire].size(); }
  // Does nothing unless all of the oldest `count` have met their other ends.
  bool retire(Wire wire, int rank, std::size_t count);

  // The next call overwrites it.
  void scramble(int rank, plan::Role role);
  // The application has its buffers back.
  void release(int rank) { ranks_[rank].released = true; }

  // Between the start of the run and the end.
  void note_expected_results();
  void check_results() const;

 private:
  static constexpr std::size_t kRoles = index_of(plan::Role::spare) + 1;

  // Some bytes of one area.
  struct Spot {
    int rank;
    plan::Role role;
    Intervals intervals;
  };
  struct Message {
    plan::Region region;
    bool incoming;
    std::optional<Value> read_early;
    bool matched = false;
  };
  struct Rank {
    std::array<Area, kRoles> areas;
    std::array<Interval, kRoles> bounds{};
    std::array<std::deque<Message>, kWires> messages;
    std::array<Area, 2> expected;  // of the application's buffers
    Intervals undefined;           // of the receive buffer, after the call
    bool released = false;
  };

  static Spot spot(int rank, plan::Region region);
  static Spot spot(int rank, plan::Place origin, const plan::Layout& layout, plan::Block block);
  Spot sent(int from, int to) const;
  Spot received(int to, int from) const;
  Spot kernel_operand(int rank, plan::Place place, std::int64_t bytes) const;
  Spot cpu_operand(int rank, plan::Place place, std::int64_t bytes) const;
  Spot mpi_operand(int rank, plan::Place place, const plan::Layout& layout,
                   plan::Block block) const;
  Spot mapped(int by, Spot spot) const;
  std::vector<int> ranks_in(int rank, plan::RankSet set) const;

  // The area that holds a role's bytes.
  std::size_t area_of(int rank, plan::Role role) const;
  // Where a buffer's block is, given its rank, its side and the block.
  using Locate = std::function<Spot(int, const Side&, plan::Block)>;
  // What the collective means: each value that it delivers, and where.
  std::vector<std::pair<Spot, Value>> results(const Locate& locate) const;
  void check_access(const Spot& spot, bool writes) const;
  void require_same_or_apart(int rank, plan::Place one, plan::Place other,
                             std::int64_t bytes) const;
  Value read(const Spot& spot) const;
  void write(const Spot& spot, const Value& value);
  void swap(const Spot& one, const Spot& other);
  void reduce(std::span<const Spot> sources, std::span<const Spot> targets);
  void allgather(std::span<const Part> parts);
  void own_call(std::span<const Part> parts);
  void nccl_rooted(std::span<const Part> parts);

  const plan::Layout& element() const { return *job_.members[0].recv.layout; }
  bool has(plan::Facilities any_of) const { return (facilities_ & any_of) != 0; }

  const Job& job_;
  plan::Facilities facilities_;
  std::vector<Rank> ranks_;
  std::uint64_t areas_made_ = 0;
  // By wire, sender, receiver and whether it is the receiver's end.
  std::multimap<std::tuple<Wire, int, int, bool>, Message*> unmatched_;
};

}  // namespace pmpiaccel::model
