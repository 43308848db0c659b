#include "plan/courier.h"

#include <algorithm>

#include "plan/copies.h"

namespace pmpiaccel::plan {
namespace {

constexpr std::size_t kHopsInAWave = 32;

std::int64_t room_for(Stretch stretch) { return round_up(stretch.bytes, kLine); }

}  // namespace

Courier::Courier(Schedule& schedule, const Call& call, std::int64_t slot_bytes)
    : schedule_(schedule),
      scratch_bytes_(call.scratch_bytes),
      slot_bytes_(room_for({0, slot_bytes})) {}

void Courier::carry(std::span<const Hop> hops, const Cargo& cargo) {
  cargo_ = cargo;
  unloaded_ = settled_ = 0;
  form_waves(hops);
  for (std::size_t wave = 0; wave < waves_.size(); ++wave) {
    const Hop* const needed = hops.data() + waves_[wave].hops.back().needs;
    while (waves_[settled_].hops.data() < needed) settle_until(settled_ + 1);
    if (wave >= kInSlots) settle_until(wave - kInSlots + 1);
    post(wave);
    unload_until(wave);
  }
  settle_until(waves_.size());
}

void Courier::form_waves(std::span<const Hop> hops) {
  // Pieces of one message stay apart, so that one is worked on while the next travels.
  const auto joins = [&](std::size_t hop, std::size_t first) {
    return hops[hop].needs <= first && hops[hop].to != hops[hop - 1].to;
  };
  waves_.clear();
  for (std::size_t first = 0, end = 0; first < hops.size(); first = end) {
    std::int64_t out = 0;
    std::int64_t in = 0;
    do {
      out += room_for(hops[end].out);
      in += room_for(hops[end].in);
      ++end;
    } while (end < std::min(hops.size(), first + kHopsInAWave) && joins(end, first) &&
             out + hops[end].out.bytes <= slot_bytes_ && in + hops[end].in.bytes <= slot_bytes_);
    waves_.push_back({hops.subspan(first, end - first)});
  }
}

void Courier::post(std::size_t wave) {
  const bool leaves_in_place = cargo_.from.suits_mpi() && !cargo_.overwrites;
  std::vector<Receive> receives;
  std::vector<Send> sends;
  std::int64_t out = 0;
  std::int64_t in = 0;
  for (const Hop& hop : waves_[wave].hops) {
    if (hop.out.bytes > 0) {
      const Place from =
          leaves_in_place ? cargo_.from.place + hop.out.offset : out_slot(wave) + out;
      if (!leaves_in_place) copy_stretch(Queue::outbound, cargo_.from, hop.out, from);
      sends.push_back({hop.to, {from, hop.out.bytes}});
    }
    if (hop.in.bytes > 0) {
      const Place to = arrives_in_place(hop) ? cargo_.to.place + hop.in.offset : in_slot(wave) + in;
      receives.push_back({hop.from, {to, hop.in.bytes}});
    }
    out += room_for(hop.out);
    in += room_for(hop.in);
  }
  auto& steps = schedule_.steps;
  // First, so that they can arrive during the copies. In place, those are over already or on the
  // GPU.
  steps.insert(steps.end(), receives.begin(), receives.end());
  if (cargo_.from.memory == Memory::device && !sends.empty()) finish(schedule_, Queue::outbound);
  steps.insert(steps.end(), sends.begin(), sends.end());
  waves_[wave].messages = receives.size() + sends.size();
}

void Courier::unload_until(std::size_t waves) {
  for (; unloaded_ < waves; ++unloaded_) {
    Wave& wave = waves_[unloaded_];
    schedule_.steps.emplace_back(AwaitMessages{wave.messages});
    std::int64_t in = 0;
    for (const Hop& hop : wave.hops) {
      if (hop.in.bytes > 0 && !arrives_in_place(hop)) unload(hop, in_slot(unloaded_) + in, wave);
      in += room_for(hop.in);
    }
    for (const Queue queue : {Queue::inbound, Queue::device}) {
      if (wave.marked[index_of(queue)]) schedule_.steps.emplace_back(Mark{queue});
    }
  }
}

void Courier::settle_until(std::size_t waves) {
  unload_until(waves);
  for (; settled_ < waves; ++settled_) {
    for (const Queue queue : {Queue::inbound, Queue::device}) {
      if (waves_[settled_].marked[index_of(queue)]) schedule_.steps.emplace_back(Await{queue});
    }
  }
}

void Courier::unload(const Hop& hop, Place arrived, Wave& wave) {
  const End& to = cargo_.to;
  const Place own = to.place + hop.in.offset;
  auto& steps = schedule_.steps;
  if (hop.reduces && to.suits_mpi()) {
    steps.emplace_back(Accumulate{own, arrived, hop.in.bytes});
    return;
  }
  if (hop.reduces && cargo_.gpu_reduces) {
    const Place scratch{Role::scratch, 0};
    for (std::int64_t done = 0; done < hop.in.bytes; done += scratch_bytes_) {
      const std::int64_t bytes = std::min(scratch_bytes_, hop.in.bytes - done);
      steps.emplace_back(Copy{Queue::device, scratch, arrived + done, bytes});
      steps.emplace_back(Accumulate{own + done, scratch, bytes});
    }
    wave.marked[index_of(Queue::device)] = true;
    return;
  }
  if (hop.reduces) {
    const Place operand = slot(slots_.size() - 1);
    copy_stretch(Queue::outbound, to, hop.in, operand);
    finish(schedule_, Queue::outbound);
    const std::int64_t element = to.padded != nullptr ? to.padded->extent() : 1;
    steps.emplace_back(Accumulate{arrived, operand, round_up(hop.in.bytes, element)});
  }
  copy_stretch(Queue::inbound, to, hop.in, arrived);
  wave.marked[index_of(Queue::inbound)] = to.memory == Memory::device;
}

void Courier::copy_stretch(Queue queue, const End& end, Stretch stretch, Place slot) {
  static const Layout kByte(1);
  const Layout& layout = end.padded != nullptr ? *end.padded : kByte;
  copy(schedule_, queue,
       {layout, parts(stretch.bytes, layout.extent()), end.place + stretch.offset, slot, false});
}

Place Courier::slot(std::size_t index) {
  std::optional<Place>& place = slots_[index];
  if (!place) place = reserve_staging(schedule_, slot_bytes_);
  return *place;
}

}  // namespace pmpiaccel::plan
