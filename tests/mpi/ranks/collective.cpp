#include "ranks/collective.h"

#include <algorithm>

namespace mpitest {
namespace {

using enum Kind;

// Each pattern's size divides it.
constexpr std::int64_t kBytesInAPeriod = std::int64_t{48} * 251;

bool to_root(Kind kind) { return is_one_of(kind, reduce, gather, gatherv); }
bool is_typed(Kind kind) { return is_one_of(kind, alltoallw, neighbor_alltoallw); }
bool is_all_to_all(Kind kind) { return is_one_of(kind, alltoall, alltoallv, alltoallw); }
bool sends_all_the_same(Kind kind) {
  return multicasts(kind) || is_one_of(kind, neighbor_allgather, neighbor_allgatherv);
}
bool is_placed(Kind kind, bool outgoing) {
  if (is_typed(kind) || is_one_of(kind, alltoallv, neighbor_alltoallv)) return true;
  return outgoing ? kind == scatterv : is_one_of(kind, allgatherv, gatherv, neighbor_allgatherv);
}

// So that a gap which is copied from anywhere else shows.
unsigned char gap_byte(bool in_send_buffer) {
  return (in_send_buffer ? 0xA0 : 0xC0) + world_rank();
}

int place_in(const std::vector<int>& ranks, int rank) {
  const auto found = std::ranges::find(ranks, rank);
  return found != ranks.end() ? static_cast<int>(found - ranks.begin()) : kNobody;
}

}  // namespace

std::vector<Kind> kinds_from(Kind first, Kind last) {
  std::vector<Kind> all;
  for (int kind = static_cast<int>(first); kind <= static_cast<int>(last); ++kind) {
    all.push_back(static_cast<Kind>(kind));
  }
  return all;
}

bool may_be_in_place(Kind kind) { return kind != bcast && !among_neighbours(kind); }

std::int64_t AnyCollective::Side::bytes() const {
  std::int64_t sum = 0;
  for (const Block& block : blocks) {
    if (block.peer != kNobody) sum += block.count * block.pattern->size();
  }
  return sum;
}

AnyCollective::AnyCollective(Order order)
    : order_(std::move(order)), kind_(order_.kind), peers_(sources_in(order_.setup.comm)) {
  arguments_.comm = order_.setup.comm;
  arguments_.root = place_in(peers_, order_.root);
  if (arguments_.root == kNobody) arguments_.root = self_ == order_.root ? MPI_ROOT : MPI_PROC_NULL;
  in_place_ = order_.setup.in_place && (!has_root(kind_) || self_ == order_.root);
  // A buffer that doesn't count may be anything. But in some calls, an MPI refuses null.
  if (order_.setup.seed % 2 == 1 || is_inter(arguments_.comm) || among_neighbours(kind_)) {
    arguments_.send.buffer = reinterpret_cast<void*>(0x100);
    arguments_.recv.buffer = reinterpret_cast<void*>(0x200);
  }
  if (reduces(kind_)) {
    plan_reduction();
  } else {
    plan_exchange();
  }
  fill();
}

void AnyCollective::fill() {
  if (send_.buffer) send_.buffer->store(sent());
  if (recv_.buffer) recv_.buffer->store(before());
}

AnyCollective::~AnyCollective() {
  for (MPI_Datatype& type : made_types_) OK(MPI_Type_free(&type));
}

// For a reduction, the part that `to` keeps.
std::int64_t AnyCollective::units(int from, int to) const {
  const bool by_sender = is_placed(kind_, false);
  const bool by_receiver = is_placed(kind_, true) || kind_ == reduce_scatter;
  if (!by_sender && !by_receiver) return order_.count;
  const int turn = ((by_sender ? from : 0) + (by_receiver ? to : 0) + order_.setup.seed) % 4;
  const std::int64_t count = order_.count;
  return std::array{count, order_.has_empty_blocks ? 0 : count, (count + 9) / 10,
                    (2 * count + 2) / 3}[turn];
}

// Of those that move.
std::int64_t AnyCollective::largest_block() const {
  if (reduces(kind_)) return total_ * order_.arithmetic.pattern.size();
  std::int64_t most = 0;
  for (const int from : peers_) {
    for (const int to : peers_) {
      const bool stays = from == to && (kind_ == bcast || order_.setup.in_place);
      if (stays && !is_all_to_all(kind_)) continue;
      if (has_root(kind_) && (to_root(kind_) ? to : from) != order_.root) continue;
      most = std::max(most, units(from, to));
    }
  }
  return most * order_.unit;
}

// Returns how many elements this rank keeps.
std::int64_t AnyCollective::plan_parts() {
  if (!is_one_of(kind_, reduce_scatter, reduce_scatter_block)) return total_ = order_.count;
  std::int64_t kept = 0;
  for (int rank = 0; rank < size_of(arguments_.comm); ++rank) {
    // The parts of two groups must add up to the same.
    const std::int64_t part =
        is_inter(arguments_.comm) ? order_.count * std::ssize(peers_) : units(0, peers_[rank]);
    if (rank == rank_in(arguments_.comm)) std::tie(first_kept_, kept) = std::pair(total_, part);
    arguments_.recv.counts.push_back(part);
    total_ += part;
  }
  // One that keeps nothing is free not to work in place.
  if (kind_ == reduce_scatter && kept == 0 && order_.setup.seed % 8 < 4) in_place_ = false;
  return kept;
}

void AnyCollective::plan_reduction() {
  const Pattern& pattern = order_.arithmetic.pattern;
  const std::int64_t kept = plan_parts();
  arguments_.op = order_.arithmetic.op;
  arguments_.recv.type = pattern.type;
  arguments_.recv.count = kept;
  const bool sends = kind_ != reduce || place_in(peers_, order_.root) != kNobody;
  const bool has_result =
      kind_ == reduce ? self_ == order_.root : kind_ != exscan || self_ != peers_[0];
  if (sends) send_.blocks = {{self_, total_, &pattern}};
  if (has_result) recv_.blocks = {{self_, kept, &pattern}};
  bytes_sent_ = send_.bytes();
  if (sends && !in_place_) {
    arguments_.send.buffer =
        send_.buffer.emplace(total_ * pattern.extent, order_.setup.send).data();
  }
  if (in_place_) arguments_.send.buffer = MPI_IN_PLACE;
  if (has_result || kind_ == exscan) {
    const std::int64_t room = (in_place_ ? total_ : kept) * pattern.extent;
    arguments_.recv.buffer = recv_.buffer.emplace(room, order_.setup.recv).data();
  }
}

void AnyCollective::plan_exchange() {
  std::vector<int> targets = among_neighbours(kind_) ? order_.targets : peers_;
  std::vector<int> sources = among_neighbours(kind_) ? order_.sources : peers_;
  if (has_root(kind_)) {
    auto& of_the_root = to_root(kind_) ? sources : targets;
    auto& of_a_leaf = to_root(kind_) ? targets : sources;
    if (self_ != order_.root) of_the_root.clear();
    of_a_leaf.assign(std::ranges::count(peers_, order_.root), order_.root);
  }
  const bool scatters = is_one_of(kind_, scatter, scatterv);
  if ((scatters && in_place_) || (kind_ == bcast && self_ == order_.root)) sources.clear();
  if (sends_all_the_same(kind_) && !targets.empty()) {
    targets = {std::ranges::max(targets)};
  }
  plan_blocks(send_, targets, true);
  plan_blocks(recv_, sources, false);
  bytes_sent_ = send_.bytes();
  const bool sends_in_place = in_place_ && !scatters;
  if (!sends_in_place) describe(send_, kind_ == bcast ? arguments_.recv : arguments_.send, true);
  describe(recv_, arguments_.recv, false);
  if (in_place_) (sends_in_place ? arguments_.send : arguments_.recv).buffer = MPI_IN_PLACE;
}

// Where the call places its blocks, they lie backwards and with gaps.
void AnyCollective::plan_blocks(Side& side, const std::vector<int>& peers, bool outgoing) const {
  for (const int peer : peers) {
    const bool as_sent = outgoing != (is_typed(kind_) && side.blocks.size() % 2 == 1);
    const Pattern& pattern = as_sent ? order_.send : order_.recv;
    const int other = std::max(peer, 0);
    const std::int64_t bytes = (outgoing ? units(self_, other) : units(other, self_)) * order_.unit;
    side.blocks.push_back({peer, bytes / pattern.size(), &pattern});
  }
  const bool placed = is_placed(kind_, outgoing);
  std::int64_t end = 0;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    Block& block = side.blocks[placed ? peers.size() - 1 - i : i];
    block.offset = end + (placed ? block.pattern->extent : 0);
    end = block.offset + block.count * block.pattern->extent;
  }
}

void AnyCollective::describe(Side& side, AnyArguments::Half& half, bool outgoing) {
  // Without neighbours, or in the root's group, an MPI still checks these or goes by them.
  if (among_neighbours(kind_) || (kind_ == bcast && half.type == MPI_DATATYPE_NULL)) {
    const Pattern& pattern = outgoing ? order_.send : order_.recv;
    half.type = pattern.type;
    half.count = order_.count * order_.unit / pattern.size();
  }
  if (side.blocks.empty() && among_neighbours(kind_)) {
    half.counts.push_back(0);
    half.places.push_back(0);
    half.types.push_back(MPI_INT);
  }
  if (side.blocks.empty()) return;
  std::int64_t room = 0;
  for (const Block& block : side.blocks) {
    room = std::max(room, block.offset + block.count * block.pattern->extent);
  }
  half.buffer = side.buffer.emplace(room, outgoing ? order_.setup.send : order_.setup.recv).data();
  half.count = side.blocks[0].count;
  half.type = side.blocks[0].pattern->type;
  for (const auto& [peer, count, pattern, offset] : side.blocks) {
    MPI_Datatype& type = half.types.emplace_back(pattern->type);
    MPI_Aint address = offset;
    if (order_.from_the_bottom) OK(MPI_Get_address(side.buffer->data() + offset, &address));
    if (!order_.from_the_bottom || !is_typed(kind_)) {
      half.counts.push_back(count);
      half.places.push_back(is_typed(kind_) ? address : address / pattern->extent);
      continue;
    }
    OK(MPI_Type_create_hindexed_block(1, static_cast<int>(count), &address, pattern->type, &type));
    OK(MPI_Type_commit(&type));
    made_types_.push_back(type);
    half.counts.push_back(1);
    half.places.push_back(0);
  }
  if (order_.from_the_bottom) half.buffer = MPI_BOTTOM;
}

// With what `from` sends to `to`, or else with nothing but gaps.
Stretch AnyCollective::filled(const Block& block, int from, int to, bool in_send_buffer) const {
  const unsigned char gap = gap_byte(in_send_buffer);
  Bytes packed(std::min(block.count * block.pattern->size(), kBytesInAPeriod), gap);
  const std::uint64_t stream =
      scramble(2 * order_.setup.seed + start_, from, sends_all_the_same(kind_) ? 0 : to);
  for (std::size_t i = 0; from != kNobody && i < packed.size(); ++i) {
    packed[i] = scramble(stream, i) >> 56;
  }
  return block.pattern->spread(block.offset, block.count, packed, gap);
}

Stretch AnyCollective::reduced(std::span<const int> ranks, std::int64_t first, std::int64_t count,
                               bool in_send_buffer) const {
  const Pattern& pattern = order_.arithmetic.pattern;
  Bytes packed =
      order_.arithmetic.reduce(ranks, 2 * order_.setup.seed + start_, std::min(total_, kPeriod));
  std::ranges::rotate(packed, packed.begin() + first % kPeriod * pattern.size());
  return pattern.spread(0, count, packed, gap_byte(in_send_buffer));
}

Contents AnyCollective::sent() const {
  if (reduces(kind_)) return {reduced({&self_, 1}, 0, total_, true)};
  Contents all;
  for (const Block& block : send_.blocks) all.push_back(filled(block, self_, block.peer, true));
  return all;
}

Contents AnyCollective::before() const {
  if (reduces(kind_) && in_place_) return {reduced({&self_, 1}, 0, total_, false)};
  Contents all;
  for (const Block& block : recv_.blocks) {
    const bool is_input = in_place_ && (is_all_to_all(kind_) || block.peer == self_);
    all.push_back(filled(block, is_input ? self_ : kNobody, block.peer, false));
  }
  return all;
}

Contents AnyCollective::after() const {
  Contents all = before();
  if (!reduces(kind_)) {
    for (const Block& block : recv_.blocks) all.push_back(filled(block, block.peer, self_, false));
    return all;
  }
  if (recv_.blocks.empty()) return all;
  if (in_place_ && recv_.blocks[0].count < total_) {
    // The rest of the input is undefined now.
    all[0].period.resize(all[0].bytes);
    recv_.buffer->load(all[0].period.data());
  }
  std::span<const int> ranks = peers_;
  if (is_one_of(kind_, scan, exscan))
    ranks = ranks.first(place_in(peers_, self_) + (kind_ == scan ? 1 : 0));
  all.push_back(reduced(ranks, first_kept_, recv_.blocks[0].count, false));
  return all;
}

void AnyCollective::expect(const Contents& received) const {
  const Setup& setup = order_.setup;
  const std::string call =
      text(name_of(call_of(kind_, mode_of(setup.form))), setup.form >= Form::wide ? "_c" : "",
           " of ", order_.count, setup.in_place ? " in place" : "", ", root ", order_.root,
           ", seed ", setup.seed, ", start ", start_);
  if (recv_.buffer) recv_.buffer->expect(received, "the receive buffer of " + call);
  if (send_.buffer) send_.buffer->expect(sent(), "the send buffer of " + call);
}

void AnyCollective::start(MPI_Request& request) const {
  OK(make_call(kind_, order_.setup.form, arguments_, request));
}

void AnyCollective::refill() {
  ++start_;
  fill();
}

void AnyCollective::expect_result() const { expect(after()); }
void AnyCollective::expect_untouched() const { expect(before()); }

bool AnyCollective::moves_device_bytes() const {
  const Setup& setup = order_.setup;
  return (bytes_sent_ > 0 && on_gpu((send_.buffer ? setup.send : setup.recv).memory)) ||
         (recv_.bytes() > 0 && on_gpu(setup.recv.memory));
}

Data AnyCollective::data() const {
  const Setup& setup = order_.setup;
  const bool on_its_own = !has_routes(kind_) || is_inter(setup.comm);
  if (on_its_own ? bytes_sent_ + recv_.bytes() == 0 : largest_block() == 0) return Data::none;
  const bool sends = bytes_sent_ > 0;
  const bool receives = recv_.bytes() > 0;
  // For sums in rank order, even host buffers don't go to the MPI's own call.
  if ((!sends && !receives) || order_.arithmetic.data == Data::in_rank_order)
    return setup.data.value_or(order_.arithmetic.data);
  if (!moves_device_bytes()) {
    return mode_of(setup.form) == Mode::blocking ? Data::host : Data::host_racing;
  }
  return on_its_own ? Data::irregular : setup.data.value_or(order_.arithmetic.data);
}

void AnyCollective::run() {
  const Form form = order_.setup.form;
  MPI_Request request = MPI_REQUEST_NULL;
  while (true) {
    note({.call = call_of(kind_, mode_of(form)),
          .data = data(),
          .bytes = bytes_sent_,
          .largest = largest_block(),
          .idle = bytes_sent_ + recv_.bytes() == 0,
          .restarted = start_ > 0},
         arguments_.comm);
    start(request);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    expect_result();
    if (request == MPI_REQUEST_NULL) return;
    if (start_ > 0) break;
    refill();
  }
  OK(MPI_Request_free(&request));
}

}  // namespace mpitest
