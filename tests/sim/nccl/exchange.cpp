#include "nccl/exchange.h"

#include <algorithm>
#include <deque>
#include <utility>

namespace sim::nccl {
namespace {

// The transfers that use one channel.
class Lane {
 public:
  void add(const Transfer& transfer) { waiting_.push_back(transfer); }
  bool done() const { return waiting_.empty(); }
  Member& peer() const { return head().communicator->segment.member(head().peer); }
  const Transfer& head() const { return waiting_.front(); }

  // Returns whether anything moved.
  bool advance(Channel& channel) {
    Transfer& transfer = waiting_.front();
    if (transfer.communicator->aborted) throw Refusal{kAborted};
    if (channel.full == transfer.sends) return false;
    if (transfer.sends && last_piece_sent_) {
      last_piece_sent_ = false;
      waiting_.pop_front();
      return true;
    }
    const std::size_t bytes = std::min(transfer.bytes, kChannelBytes);
    if (transfer.sends) {
      channel.envelope = transfer.envelope;
      std::copy_n(transfer.data, bytes, channel.data.data());
    } else {
      check(transfer, channel.envelope);
      std::copy_n(channel.data.data(), bytes, transfer.data);
    }
    channel.full = transfer.sends;
    peer().ring();
    transfer.data += bytes;
    transfer.bytes -= bytes;
    last_piece_sent_ = transfer.sends && transfer.bytes == 0;
    if (!transfer.sends && transfer.bytes == 0) waiting_.pop_front();
    return true;
  }

 private:
  static void check(const Transfer& receive, const Envelope& sent) {
    const Envelope& own = receive.envelope;
    if (own == sent) return;
    die("NCCL calls don't match: rank %d gave %lu bytes, type %d, operation %d; rank %d gave %lu, "
        "%d, %d (-1 is a send or a receive)",
        receive.communicator->rank, own.call_bytes, own.type, own.op, receive.peer, sent.call_bytes,
        sent.type, sent.op);
  }

  std::deque<Transfer> waiting_;
  bool last_piece_sent_ = false;
};

// Tells the peers of all of a GPU's communicators how deeply its one running launch is stalled.
class Stall {
 public:
  explicit Stall(CUdevice device) : device_(device) {}
  ~Stall() { set(0); }
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;

  unsigned depth() const { return depth_; }

  void set(unsigned depth) {
    // No chain without a cycle is longer than the job.
    if (depth > 2 * kMaxRanks) {
      die("NCCL launch order: the ranks wait for each other in a cycle. All must launch their "
          "calls in one order, across communicators too");
    }
    if (std::exchange(depth_, depth) == depth) return;
    for (const CommunicatorPtr& communicator : communicators().all()) {
      if (communicator->device == device_) communicator->self().stall_depth = depth;
    }
  }

 private:
  CUdevice device_;
  unsigned depth_ = 0;
};

}  // namespace

void exchange(const std::vector<Transfer>& transfers) {
  if (transfers.empty()) return;
  // Receives and sends apart: with itself as the peer, a rank holds both ends of one channel.
  std::map<Channel*, Lane> lanes[2];
  for (const Transfer& transfer : transfers)
    lanes[transfer.sends][&transfer.channel()].add(transfer);
  Member& self = transfers.front().communicator->self();
  Stall stall(transfers.front().communicator->device);
  while (!lanes[0].empty() || !lanes[1].empty()) {
    const std::uint32_t seen = self.doorbell;
    bool moved = false;
    unsigned deepest_peer = 0;
    for (auto& direction : lanes) {
      for (auto& [channel, lane] : direction) {
        deepest_peer = std::max(deepest_peer, lane.peer().stall_depth.load());
        moved |= lane.advance(*channel);
      }
      std::erase_if(direction, [](const auto& entry) { return entry.second.done(); });
    }
    // A peer that was just woken still shows its old depth. One step a turn keeps two ranks that
    // take turns from counting each other up.
    stall.set(moved ? 0 : std::min(deepest_peer, stall.depth()) + 1);
    if (!moved) self.doze(seen);
  }
}

}  // namespace sim::nccl
