// Schedules in which each GPU's leader works on the memory of the other ranks on its GPU or node.
#include <algorithm>
#include <bit>
#include <functional>

#include "plan/algorithms.h"
#include "plan/copies.h"
#include "plan/courier.h"

namespace pmpiaccel::plan {
namespace {

constexpr std::int64_t kSmallestSlice = 256 << 10;

// A reduction as a line of stages. In each tick every stage works on its own segment, and then the
// node's ranks wait for each other.
class Hierarchy {
 public:
  Hierarchy(const Call& call, bool in_scratch)
      : call_(call),
        in_scratch_(in_scratch),
        self_(call.local_rank()),
        mates_(call.ranks_led_by(call.gpu_leaders[self_])),
        total_(call.send.reach()) {
    for (const int leader : call.gpu_leaders) leaders_ |= only(leader);
    any_mates_ = std::popcount(leaders_) < call.local_ranks();
  }

  // NCCL's call stands between the two steps within the GPU, all in one queue.
  Schedule with_nccl() {
    stages_.emplace_back([this](std::int64_t k) {
      if (!leads()) return;
      const bool alone = mates_ == only(self_);
      if (!alone) gather_within_gpu(k);
      const Place from = alone && !call_.in_place ? input(k) : work(k);
      add(DeviceAllreduce{Route::hierarchical, work(k), from, segment(k).bytes});
      scatter_within_gpu(k);
    });
    return run(1, total_);
  }

  Schedule on_one_node() {
    const int slices = std::popcount(leaders_);
    const int slice = std::popcount(leaders_ & (only(self_) - 1));
    between_steps_within_gpu({[=, this](std::int64_t k) {
      if (leads()) gather_within_node(k, part_of({0, segment(k).bytes}, slice, slices), leaders_);
    }});
    return run(3, total_);
  }

  Schedule with_mpi() {
    const int slices = call_.spread->fewest_on_a_node();
    // Several segments, so that the copies hide behind the messages.
    const std::int64_t wanted = std::min(
        std::max(parts(total_, std::int64_t{4} * slices), kSmallestSlice), 4 * call_.segment_bytes);
    between_steps_within_gpu(
        {[this](std::int64_t k) {
           for_carriers_on_gpu(
               k, [&](int carrier, Stretch slice) { gather_within_node(k, slice, only(carrier)); });
         },
         [this](std::int64_t k) { copy_slice(k, Queue::outbound); },
         [this](std::int64_t k) { reduce_across_nodes(k); },
         [this](std::int64_t k) {
           for_carriers_on_gpu(k, [&](int carrier, Stretch slice) {
             combine(only(carrier), work(k), leaders_ & ~only(carrier), work(k), slice);
           });
         }});
    blocking_stage_ = any_mates_ ? 3 : 2;
    return run(6, round_up(wanted, kLine) * slices);
  }

 private:
  using Stage = std::function<void(std::int64_t segment)>;

  void between_steps_within_gpu(std::vector<Stage> stages) {
    stages_ = std::move(stages);
    if (!any_mates_) return;
    stages_.insert(stages_.begin(), [this](std::int64_t k) { gather_within_gpu(k); });
    stages_.emplace_back([this](std::int64_t k) { scatter_within_gpu(k); });
  }

  // All nodes must cut the same segments, so `most_stages` is for any node, and not for this one.
  Schedule run(std::int64_t most_stages, std::int64_t best_segment) {
    segment_bytes_ = best_segment;
    if (in_scratch_) {
      slots_ = most_stages + 2;
      segment_bytes_ = call_.scratch_bytes / slots_ / 256 * 256;
      stages_.insert(stages_.begin(), [this](std::int64_t k) { copy_segment(k, Queue::outbound); });
      stages_.emplace_back([this](std::int64_t k) { copy_segment(k, Queue::inbound); });
      ++blocking_stage_;
    }
    const std::int64_t segments = parts(total_, segment_bytes_);
    const std::int64_t stages = std::ssize(stages_);
    for (std::int64_t tick = 0; tick < segments + stages - 1; ++tick) {
      // The stage that holds up the host comes last, when the others' work is queued.
      for (std::int64_t i = 1; i <= stages; ++i) {
        const std::int64_t stage = (blocking_stage_ + i) % stages;
        if (tick >= stage && tick - stage < segments) stages_[stage](tick - stage);
      }
      for (const Queue queue : kAllQueues) add(Mark{queue});
      for (const Queue queue : kAllQueues) add(Await{queue});
      add(Barrier{});
    }
    add(EndTurn{});
    return std::move(schedule_);
  }

  void copy_segment(std::int64_t k, Queue queue) {
    const auto [offset, bytes] = segment(k);
    if (queue == Queue::outbound)
      return copy_elements(queue, {send_role(call_), offset}, work(k), bytes);
    const std::int64_t extent = call_.send.layout->extent();
    copy_kept(schedule_, queue, call_, {offset / extent, parts(bytes, extent)}, work(k));
  }

  void gather_within_gpu(std::int64_t k) {
    if (leads()) combine(mates_, input(k), only(self_), work(k), {0, segment(k).bytes});
  }

  void scatter_within_gpu(std::int64_t k) {
    if (!leads()) return;
    combine(only(self_), work(k), mates_ & ~only(self_), work(k), {0, segment(k).bytes});
  }

  void gather_within_node(std::int64_t k, Stretch slice, RankSet to) {
    combine(leaders_, any_mates_ ? work(k) : input(k), to, work(k), slice);
  }

  // The smallest node sets the number of slices. On larger ones, the ranks carry them by turns.
  int carrier_of(std::int64_t k, int slice, int node) const {
    const Spread& spread = *call_.spread;
    return static_cast<int>((k * spread.fewest_on_a_node() + slice) %
                            std::ssize(spread.ranks_on(node)));
  }

  void for_slices(std::int64_t k, const std::function<void(int, int, Stretch)>& visit) const {
    const int slices = call_.spread->fewest_on_a_node();
    for (int index = 0; index < slices; ++index) {
      const Stretch slice = part_of({0, segment(k).bytes}, index, slices);
      if (slice.bytes == 0) continue;
      visit(index, carrier_of(k, index, call_.spread->node_of(call_.rank)), slice);
    }
  }

  void for_carriers_on_gpu(std::int64_t k, const std::function<void(int, Stretch)>& visit) const {
    for_slices(k, [&](int /*index*/, int carrier, Stretch slice) {
      if (call_.gpu_leaders[carrier] == self_) visit(carrier, slice);
    });
  }

  void copy_slice(std::int64_t k, Queue queue) {
    for_slices(k, [&](int /*index*/, int carrier, Stretch slice) {
      if (carrier == self_) copy_elements(queue, work(k) + slice.offset, on_host(k), slice.bytes);
    });
  }

  void reduce_across_nodes(std::int64_t k) {
    const Spread& spread = *call_.spread;
    for_slices(k, [&](int index, int carrier, Stretch slice) {
      if (carrier != self_) return;
      const Circle carriers{spread.nodes(), spread.node_of(call_.rank), [&](int node) {
                              return spread.ranks_on(node)[carrier_of(k, index, node)];
                            }};
      const std::int64_t extent = call_.send.layout->extent();
      const Courier::End host{on_host(k), Memory::host};
      if (!courier_) {
        courier_.emplace(schedule_, call_, std::min(call_.segment_bytes, longest_slice()));
      }
      courier_->carry(
          halving_hops({&carriers, 1}, round_up(slice.bytes, extent), call_.segment_bytes),
          {host, host});
    });
    copy_slice(k, Queue::inbound);
  }

  std::int64_t longest_slice() const {
    return parts(segment(0).bytes, call_.spread->fewest_on_a_node() * kLine) * kLine;
  }

  // One slice is copied out while the one before is on the network.
  Place on_host(std::int64_t k) {
    std::optional<Place>& place = host_slices_[k % 2];
    if (!place) place = reserve_staging(schedule_, longest_slice());
    return *place;
  }

  void copy_elements(Queue queue, Place original, Place substitute, std::int64_t bytes) {
    const Layout& layout = *call_.send.layout;
    copy(schedule_, queue, {layout, parts(bytes, layout.extent()), original, substitute, false});
  }

  void combine(RankSet sources, Place from, RankSet targets, Place to, Stretch stretch) {
    if (targets == 0 || stretch.bytes == 0) return;
    add(SharedReduce{sources, from + stretch.offset, targets, to + stretch.offset, stretch.bytes});
  }

  Stretch segment(std::int64_t k) const {
    return {k * segment_bytes_, std::min(segment_bytes_, total_ - k * segment_bytes_)};
  }
  Place work(std::int64_t k) const {
    if (in_scratch_) return {Role::scratch, k % slots_ * segment_bytes_};
    return {Role::recv, segment(k).offset};
  }
  Place input(std::int64_t k) const {
    return in_scratch_ ? work(k) : Place{Role::send, segment(k).offset};
  }
  bool leads() const { return call_.gpu_leaders[self_] == self_; }
  void add(Step step) { schedule_.steps.push_back(std::move(step)); }

  const Call& call_;
  bool in_scratch_;
  int self_;
  RankSet mates_;  // on this GPU, this rank included
  RankSet leaders_ = 0;
  bool any_mates_ = false;  // on any GPU of the node
  std::int64_t total_;
  std::int64_t segment_bytes_ = 0;
  std::int64_t slots_ = 1;
  std::vector<Stage> stages_;
  std::int64_t blocking_stage_ = 0;
  Schedule schedule_;
  std::array<std::optional<Place>, 2> host_slices_;
  std::optional<Courier> courier_;
};

}  // namespace

Schedule hierarchical_reduction(const Call& call, bool by_nccl, bool in_scratch) {
  Hierarchy hierarchy(call, in_scratch);
  if (by_nccl) return hierarchy.with_nccl();
  return call.spread == nullptr ? hierarchy.on_one_node() : hierarchy.with_mpi();
}

Schedule hierarchical_exchange(const Call& call, const Tally& /*tally*/) {
  Schedule schedule;
  if (const RankSet led = call.ranks_led_by(call.local_rank()); led != 0) {
    schedule.steps.emplace_back(SharedExchange{led});
  }
  if (call.spread != nullptr) add_pairwise_exchange(schedule, call, false);
  finish(schedule, Queue::device);
  schedule.steps.emplace_back(Barrier{});
  schedule.steps.emplace_back(EndTurn{});
  return schedule;
}

}  // namespace pmpiaccel::plan
