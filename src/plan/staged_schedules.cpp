// Schedules that hand the whole message to the MPI.
#include <algorithm>

#include "plan/algorithms.h"
#include "plan/copies.h"

namespace pmpiaccel::plan {
namespace {

// Stands in for one buffer, with its blocks at the same displacements, so that the MPI's call needs
// only another address and, if the gaps in the elements are left out, another datatype.
class Mirror {
 public:
  // In place there are two, of which one may have no bytes, and so not the true layout.
  Mirror(Schedule& schedule, const Call& call, std::initializer_list<const Buffer*> buffers)
      : schedule_(schedule),
        layout_(*std::ranges::max(buffers, {}, &Buffer::memory)->layout),
        packed_(!layout_.dense() && !call.keeps_layout),
        stride_(packed_ ? layout_.size() : layout_.extent()) {
    std::int64_t lower = INT64_MAX;
    std::int64_t upper = INT64_MIN;
    std::int64_t used = 0;
    for (const Buffer* buffer : buffers) {
      used += buffer->total_bytes();
      for (const auto& [displacement, count] : buffer->blocks) {
        if (count == 0) continue;
        const auto [first, last] =
            std::minmax({displacement * stride_, (displacement + count - 1) * stride_});
        lower = std::min(lower, first + (packed_ ? 0 : layout_.lower()));
        upper = std::max(upper, last + (packed_ ? stride_ : layout_.upper()));
      }
    }
    lower &= -kLine;  // so that the elements stay aligned
    origin_ = reserve_staging(schedule, upper - lower) + -lower;
    schedule.sparse |= upper - lower > std::max<std::int64_t>(8 * used, 64 << 20);
  }

  MpiCall::StandIn stand_in() const { return {origin_, packed_}; }

  void copy_blocks(Queue queue, const Buffer& buffer, Role role, int skipped) const {
    const std::vector<Block>& blocks = buffer.blocks;
    for (int next = 0; next < std::ssize(blocks);) {
      // Blocks that follow each other in the buffer share a copy.
      Block joined = blocks[next];
      if (next++ == skipped) continue;
      for (; next < std::ssize(blocks) && next != skipped &&
             blocks[next].displacement == joined.displacement + joined.count;
           ++next) {
        joined.count += blocks[next].count;
      }
      copy(schedule_, queue,
           {layout_,
            joined.count,
            {role, joined.displacement * layout_.extent()},
            origin_ + joined.displacement * stride_,
            packed_});
    }
  }

 private:
  Schedule& schedule_;
  const Layout& layout_;
  bool packed_;
  std::int64_t stride_;
  Place origin_{};
};

// A rank's block for itself need not leave the GPU.
bool keeps_own_block(const Call& call) {
  if (call.collective != Collective::alltoallv && call.collective != Collective::alltoall)
    return false;
  return call.rank >= 0 && call.send.memory == Memory::device &&
         call.recv.memory == Memory::device &&
         (call.in_place || (call.send.layout->dense() && call.recv.layout->dense() &&
                            call.send.bytes(call.rank) == call.recv.bytes(call.rank)));
}

}  // namespace

Schedule whole_call(const Call& call) {
  Schedule schedule;
  const bool sends = call.send.memory == Memory::device;
  const bool receives = call.recv.memory == Memory::device;
  const int own = keeps_own_block(call) ? call.rank : -1;
  std::optional<Mirror> from;
  std::optional<Mirror> to;
  MpiCall step;
  if (call.in_place) {
    step.recv = to.emplace(Mirror(schedule, call, {&call.send, &call.recv})).stand_in();
  } else {
    if (sends) step.send = from.emplace(Mirror(schedule, call, {&call.send})).stand_in();
    if (receives) step.recv = to.emplace(Mirror(schedule, call, {&call.recv})).stand_in();
  }
  if (sends)
    (call.in_place ? to : from)->copy_blocks(Queue::outbound, call.send, send_role(call), own);
  if (receives && call.result_is_read) to->copy_blocks(Queue::outbound, call.recv, Role::recv, own);
  finish(schedule, Queue::outbound);
  schedule.steps.emplace_back(step);
  if (receives) to->copy_blocks(Queue::inbound, call.recv, Role::recv, own);
  if (own >= 0 && !call.in_place && call.recv.bytes(own) > 0) {
    schedule.steps.emplace_back(Copy{Queue::inbound,
                                     {Role::recv, call.recv.start(own)},
                                     {Role::send, call.send.start(own)},
                                     call.recv.bytes(own)});
  }
  return schedule;
}

Schedule gathered_reduction(const Call& call, const Tally& /*tally*/) {
  constexpr std::int64_t kGatheredAtOnce = 64 << 20;
  const std::int64_t total = call.send.bytes(0);
  const std::int64_t element = call.send.layout->size();
  // A nonblocking call can start only one of the MPI's.
  const std::int64_t segment =
      call.blocking ? std::min(total, round_up(kGatheredAtOnce / call.ranks, element)) : total;
  Schedule schedule{.steps = {EndTurn{}}};
  const Place own = reserve_staging(schedule, segment);
  const Place all = reserve_staging(schedule, segment * call.ranks);
  for (std::int64_t done = 0; done < total; done += segment) {
    const std::int64_t bytes = std::min(segment, total - done);
    schedule.steps.emplace_back(Copy{Queue::outbound, own, {send_role(call), done}, bytes});
    finish(schedule, Queue::outbound);
    schedule.steps.emplace_back(MpiAllgather{all, {own, bytes}});
    schedule.steps.emplace_back(FoldPieces{{all, bytes}});
    copy_kept(schedule, Queue::inbound, call, {done / element, bytes / element},
              all + (call.ranks - 1) * bytes);
    finish(schedule, Queue::inbound);
  }
  return schedule;
}

void discard_result(Schedule& schedule) {
  std::erase_if(schedule.steps, [](const Step& step) {
    const auto* copy = std::get_if<Copy>(&step);
    return copy != nullptr && copy->to.role == Role::recv;
  });
}

}  // namespace pmpiaccel::plan
