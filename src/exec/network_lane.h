// The lane of a communicator on several nodes, over the MPI. The first rank on each node is its
// head, and only heads talk across nodes.
#pragma once

#include "exec/lane.h"
#include "exec/network.h"
#include "plan/spread.h"

namespace pmpiaccel::exec {

// Who is in a communicator on several nodes.
struct Roster {
  Roster(const Network& network, std::vector<int> ranks_in_world);

  std::vector<int> world_ranks;
  std::vector<int> node_ranks;
  plan::Spread spread;
};

class NetworkLane final : public Lane {
 public:
  using Merge = void (*)(std::span<std::byte> total, std::span<const std::byte> other);

  // All ranks give the same `id`, which no other lane has.
  NetworkLane(Node& node, Network& network, const Roster& roster, int rank, std::uint64_t id);

  Network& network() const { return network_; }
  int world_rank(int rank) const override { return roster_.world_ranks[rank]; }
  int node_number() const { return network_.address_of(world_rank(rank())).node; }
  std::span<const int> neighbours() const { return roster_.spread.ranks_on(own_node()); }
  bool is_head() const { return rank() == neighbours()[0]; }

  // Until it has a serial number, a call can't fail, and a wait here ends early only on a halt.
  void begin_call(std::uint64_t call);
  // Without this, not even then.
  void heed_halt(bool heeds) { heeds_halt_ = heeds; }
  // The same on all ranks, and for no other call of the job.
  void set_serial(std::uint64_t serial) { serial_ = serial; }
  std::uint64_t serial() const { return serial_; }

  // Gives the head each neighbour's bytes, one after another.
  Task gather_at_head(std::span<const std::byte> own, std::span<std::byte> all);
  // For heads only. `merge` must give the same bytes in any order.
  Task merge_among_heads(std::span<std::byte> value, Merge merge);
  // The head has bytes for each neighbour, `stride` apart.
  Task hand_out(std::span<const std::byte> all, std::size_t stride, std::span<std::byte> own);

  // For any call, also one whose turn has ended.
  void tell_of_failure(std::uint64_t serial, std::string_view cause) const noexcept;
  void throw_if_failed(std::uint64_t serial) const;

 private:
  Task exchange(std::span<const std::byte> own, std::span<std::byte> all) override;
  Task unite_bytes(std::span<std::byte> bytes) override;

  int own_node() const { return roster_.spread.node_of(rank()); }
  void send(int to, std::span<const std::byte> text);
  Task receive(int from, std::span<std::byte> text);
  Task flush();
  void watch() const;

  Network& network_;
  const Roster& roster_;
  std::uint64_t id_;

  // Of one call.
  std::uint64_t call_ = 0;
  std::uint64_t serial_ = 0;
  bool heeds_halt_ = true;
  // By peer. There are only as many as a rank has partners.
  std::unordered_map<int, unsigned> letters_to_;
  std::unordered_map<int, unsigned> letters_from_;
  std::vector<std::weak_ptr<const void>> leaving_;
};

}  // namespace pmpiaccel::exec
