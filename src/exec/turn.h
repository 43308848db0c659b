#pragma once

#include <utility>

#include "exec/network_lane.h"
#include "exec/node_lane.h"

namespace pmpiaccel::exec {

// The ways from a rank to the others in its communicator.
struct Lanes {
  NodeLane* node = nullptr;        // across nodes, null if this one's shared memory is used up
  NetworkLane* network = nullptr;  // null on one node

  // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): at most one is null.
  Lane& everyone() const { return network != nullptr ? static_cast<Lane&>(*network) : *node; }
};

// A call's sole use of its lanes and of this process's window, scratch, device queues and messages.
// It lives until the call has finished, which may be long after its turn has ended.
class Turn {
 public:
  // A call that is `cut_off` uses nothing that the node's ranks share.
  Turn(Lanes lanes, kernels::Stamp epoch, bool all_idle, bool cut_off)
      : lanes_(lanes),
        node_(lanes.everyone().node()),
        serial_(lanes.network != nullptr ? lanes.network->serial() : 0),
        epoch_(epoch),
        all_idle_(all_idle),
        cut_off_(cut_off) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (held_) fail(GaveUp());  // peers count on the rest of this call
    end();
    node_.finish_call();
  }

  const Lanes& lanes() const { return lanes_; }
  NodeLane& lane() const { return *lanes_.node; }
  kernels::Stamp epoch() const { return epoch_; }
  // Whether every rank on the node had finished all its earlier calls when it voted.
  bool all_idle() const { return all_idle_; }
  // After a launch, for the next in the same turn.
  void use_stamps(kernels::Stamp stamps) {
    epoch_ += stamps;
    all_idle_ = false;
  }
  bool held() const { return held_; }
  void end() {
    if (!std::exchange(held_, false)) return;
    ++lanes_.everyone().calls_ended;
    node_.end_turn();
  }

  // Ends the waits of all ranks in the call, and of all calls on this node.
  void fail(const std::exception& cause) noexcept;
  void throw_if_failed() const {
    node_.throw_if_halted();
    if (!cut_off_) node_.throw_if_broken();
    throw_if_told();
  }
  // Only for a failure in this very call, across nodes.
  void throw_if_told() const {
    if (lanes_.network != nullptr) lanes_.network->throw_if_failed(serial_);
  }

 private:
  struct GaveUp : std::exception {
    const char* what() const noexcept override { return "it gave up the call"; }
  };

  Lanes lanes_;
  Node& node_;
  std::uint64_t serial_;  // the lane may go on to later calls
  kernels::Stamp epoch_;
  bool all_idle_;
  bool cut_off_;
  bool held_ = true;
  bool failed_ = false;
};

}  // namespace pmpiaccel::exec
