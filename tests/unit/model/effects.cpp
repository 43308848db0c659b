// What each step reads and writes.
#include <bit>
#include <utility>

#include "cluster.h"
#include "plan/copies.h"

namespace pmpiaccel::model {

using namespace plan;
using enum Facility;

// Kernels take the last element whole, and leave padding alone.
Cluster::Spot Cluster::kernel_operand(int rank, Place place, std::int64_t bytes) const {
  require(on_device(rank, place), "host memory reached a kernel");
  require(place.offset % element().extent() == 0, "an element was cut");
  return spot(rank, place, element(), {0, parts(bytes, element().extent())});
}

// The CPU takes only whole extents, and overwrites padding.
Cluster::Spot Cluster::cpu_operand(int rank, Place place, std::int64_t bytes) const {
  require(!on_device(rank, place), "the CPU reduces device memory");
  require(place.offset % element().extent() == 0 && bytes % element().extent() == 0,
          "an element was cut");
  return spot(rank, {place, bytes});
}

Cluster::Spot Cluster::mpi_operand(int rank, Place place, const Layout& layout, Block block) const {
  require(!on_device(rank, place), "device memory reached the MPI");
  return spot(rank, place, layout, block);
}

Cluster::Spot Cluster::mapped(int by, Spot spot) const {
  require(has(spot.role == Role::scratch ? set_of(shared_scratch, gpu_scratch, node_scratch)
                                         : set_of(shared_buffers, gpu_buffers, node_buffers)),
          "that memory is not mapped");
  require(has(set_of(shared_buffers, shared_scratch)) || job_.leads(by), "not a leader");
  require(
      !has(set_of(gpu_buffers, gpu_scratch)) || job_.members[spot.rank].gpu == job_.members[by].gpu,
      "another GPU's memory is not mapped");
  return spot;
}

std::vector<int> Cluster::ranks_in(int rank, RankSet set) const {
  const std::span<const int> neighbours = job_.neighbours(rank);
  require(std::cmp_less_equal(std::bit_width(set), neighbours.size()), "no such rank on the node");
  std::vector<int> all;
  for (; set != 0; set &= set - 1) all.push_back(neighbours[std::countr_zero(set)]);
  return all;
}

void Cluster::require_same_or_apart(int rank, Place one, Place other, std::int64_t bytes) const {
  require(area_of(rank, one.role) != area_of(rank, other.role) || one.offset == other.offset ||
              std::abs(one.offset - other.offset) >= bytes,
          "an input and an output overlap");
}

void Cluster::swap(const Spot& one, const Spot& other) {
  const Value kept = read(one);
  write(one, read(other));
  write(other, kept);
}

void Cluster::reduce(std::span<const Spot> sources, std::span<const Spot> targets) {
  Value total;
  for (const Spot& source : sources) add_to(total, read(source));
  for (const Spot& target : targets) write(target, total);
}

void Cluster::apply(int rank, const Copy& step) {
  const auto rows = [&](Place first, std::int64_t pitch) {
    Spot all{rank, first.role, {}};
    for (std::int64_t row = 0, at = first.offset; row < step.rows; ++row, at += pitch) {
      all.intervals.push_back({at, at + step.bytes});
    }
    return all;
  };
  require_same_or_apart(rank, step.from, step.to, step.bytes);
  require(step.queue == Queue::device || std::max(step.to.role, step.from.role) < Role::spare,
          "the spare memory is for the device queue");
  write(rows(step.to, step.to_pitch), read(rows(step.from, step.from_pitch)));
}

void Cluster::apply(int rank, const Accumulate& step) {
  const bool by_kernel = on_device(rank, step.to);
  require(!by_kernel || has(set_of(kernels)), "the kernels may not be loaded");
  const auto operand = by_kernel ? &Cluster::kernel_operand : &Cluster::cpu_operand;
  const Spot both[] = {(this->*operand)(rank, step.to, step.bytes),
                       (this->*operand)(rank, step.operand, step.bytes)};
  reduce(both, {both, 1});
}

void Cluster::apply(int rank, const CombineWindows& step) {
  std::vector<Spot> all;
  for (const int peer : job_.neighbours(rank)) {
    all.push_back(cpu_operand(peer, {Role::window, step.offset}, step.bytes));
  }
  reduce(all, all);
}

void Cluster::apply(int rank, const SwapWindows& step) {
  swap(spot(rank, {{Role::window, step.own_offset}, step.bytes}),
       spot(step.peer, {{Role::window, step.peer_offset}, step.bytes}));
}

void Cluster::apply(int rank, const FoldPieces& step) {
  const auto [first, bytes] = step.first;
  std::vector<Spot> all(ranks_.size());
  for (int i = 0; i < std::ssize(all); ++i) all[i] = cpu_operand(rank, first + i * bytes, bytes);
  reduce(all, {&all.back(), 1});
}

void Cluster::apply(int rank, const SharedReduce& step) {
  const auto spots = [&](RankSet set, Place place) {
    std::vector<Spot> all;
    for (const int peer : ranks_in(rank, set)) {
      all.push_back(mapped(rank, kernel_operand(peer, place, step.bytes)));
    }
    return all;
  };
  for (const int peer : ranks_in(rank, step.sources & step.targets)) {
    require_same_or_apart(peer, step.from, step.to, step.bytes);
  }
  reduce(spots(step.sources, step.from), spots(step.targets, step.to));
}

void Cluster::apply(int rank, const SharedScatter& /*step*/) {
  const int ranks = static_cast<int>(ranks_.size());
  const Layout& layout = *job_.members[rank].send.layout;
  for (int peer = 0; peer < ranks; ++peer) {
    require(!job_.members[peer].in_place, "a part would overwrite the input of another");
    const auto [start, count] = job_.common.parts[peer];
    if (count == 0) continue;
    apply(rank, SharedReduce{first_ranks(ranks),
                             {Role::send, start * layout.extent()},
                             only(peer),
                             {Role::recv, 0},
                             layout.reach(count)});
  }
}

void Cluster::apply(int rank, const SharedExchange& step) {
  if (job_.members[rank].gpu == 0) return;
  const auto place = [this](int peer) { return job_.spread.place_on_node(peer); };
  for (const int from : ranks_in(rank, step.senders)) {
    for (const int to : job_.neighbours(rank)) {
      const Spot source = mapped(rank, sent(from, to));
      const Spot target = mapped(rank, received(to, from));
      if (!job_.members[rank].in_place) {
        write(target, read(source));
      } else if (swaps(place(from), place(to))) {
        swap(source, target);
      }
    }
  }
}

void Cluster::apply(int rank, const SharedTranspose& step) {
  if (job_.members[rank].gpu == 0) return;
  const auto place = [this](int peer) { return job_.spread.place_on_node(peer); };
  const auto shows_scratch = [this](int peer) {
    return on_device(peer, {Role::send, 0}) || on_device(peer, {Role::recv, 0});
  };
  const auto piece = [&](int owner, int other) {
    const Place start{Role::scratch, step.offset + place(other) * step.pitch};
    return mapped(rank, spot(owner, {start, step.bytes}));
  };
  for (const int a : ranks_in(rank, step.swappers)) {
    for (const int b : job_.neighbours(rank)) {
      if (swaps(place(a), place(b)) && shows_scratch(a) && shows_scratch(b)) {
        swap(piece(a, b), piece(b, a));
      }
    }
  }
}

void Cluster::apply_together(std::span<const Part> parts) {
  const Step& first = *parts[0].step;
  if (std::holds_alternative<MpiAllgather>(first)) return allgather(parts);
  if (std::holds_alternative<MpiCall>(first)) return own_call(parts);
  if (std::holds_alternative<NcclRooted>(first)) return nccl_rooted(parts);
  std::vector<Spot> sources;
  std::vector<Spot> targets;
  for (const auto [rank, step] : parts) {
    if (const auto* mpi = std::get_if<MpiAllreduce>(step)) {
      sources.push_back(mpi_operand(rank, mpi->place, element(), {0, mpi->count}));
      targets.push_back(sources.back());
    } else if (const auto* device = std::get_if<DeviceAllreduce>(step)) {
      sources.push_back(kernel_operand(rank, device->from, device->bytes));
      targets.push_back(kernel_operand(rank, device->to, device->bytes));
    }
  }
  reduce(sources, targets);
}

void Cluster::allgather(std::span<const Part> parts) {
  const Layout byte(1);
  for (const auto [from, sending] : parts) {
    const auto [own, bytes] = std::get<MpiAllgather>(*sending).from;
    const Value value = read(mpi_operand(from, own, byte, {0, bytes}));
    for (const auto [to, receiving] : parts) {
      write(mpi_operand(to, std::get<MpiAllgather>(*receiving).to, byte, {from * bytes, bytes}),
            value);
    }
  }
}

void Cluster::own_call(std::span<const Part> parts) {
  std::vector<const MpiCall*> calls(parts.size());
  for (const auto [rank, step] : parts) calls[rank] = &std::get<MpiCall>(*step);
  const auto as_handed = [&](int rank, const Side& side, Block block) {
    const Member& member = job_.members[rank];
    const bool sent = &side == &member.send;
    const auto& stand_in = sent && !member.has_one_buffer() ? calls[rank]->send : calls[rank]->recv;
    if (!stand_in)
      return mpi_operand(rank, {sent ? Role::send : Role::recv, 0}, *side.layout, block);
    return mpi_operand(rank, stand_in->origin,
                       stand_in->packed ? Layout(side.layout->size()) : *side.layout, block);
  };
  for (const auto& [target, value] : results(as_handed)) write(target, value);
}

namespace {

// One call for all parts takes only the start of the first, and the rank's own.
void find_even_part(bool reduces, const NcclRooted::Part& first, int index, Place& from,
                    Place& to) {
  if (reduces) {
    from = first.from + index * first.bytes;
  } else {
    to = first.to + index * first.bytes;
  }
}

}  // namespace

void Cluster::nccl_rooted(std::span<const Part> parts) {
  const auto& first = std::get<NcclRooted>(*parts[0].step);
  require(!first.even || first.parts.size() == parts.size(), "a rank has no part");
  for (const auto [rank, step] : parts) {
    const auto& own = std::get<NcclRooted>(*step);
    require(own.even == first.even && own.parts.size() == first.parts.size(), "NCCL calls differ");
  }
  for (int index = 0; index < std::ssize(first.parts); ++index) {
    std::vector<Spot> sources;
    std::vector<Spot> targets;
    for (const auto [rank, step] : parts) {
      const auto& own = std::get<NcclRooted>(*step).parts;
      auto [root, from, to, bytes] = own[index];
      require(root == first.parts[index].root && (!first.even || root == index), "roots differ");
      if (first.even) find_even_part(first.reduces, own[0], index, from, to);
      const auto operand = [&](Place place) {
        require(on_device(rank, place), "host memory reached NCCL");
        return Spot{rank,
                    static_cast<Role>(area_of(rank, place.role)),
                    {{place.offset, place.offset + bytes}}};
      };
      if (rank == root) require_same_or_apart(rank, from, to, bytes);
      if (first.reduces || rank == root) sources.push_back(operand(from));
      if (!first.reduces || rank == root) targets.push_back(operand(to));
    }
    reduce(sources, targets);
  }
}

}  // namespace pmpiaccel::model
