#include "exec/network_lane.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"

namespace pmpiaccel::exec {
namespace {

std::vector<int> addresses(const Network& network, const std::vector<int>& world_ranks,
                           int Network::Address::* part) {
  std::vector<int> parts(world_ranks.size());
  std::ranges::transform(world_ranks, parts.begin(),
                         [&](int rank) { return network.address_of(rank).*part; });
  return parts;
}

void unite_with(std::span<std::byte> total, std::span<const std::byte> other) {
  std::ranges::transform(total, other, total.begin(), std::bit_or());
}

}  // namespace

Roster::Roster(const Network& network, std::vector<int> ranks_in_world)
    : world_ranks(std::move(ranks_in_world)),
      node_ranks(addresses(network, world_ranks, &Network::Address::node_rank)),
      spread(addresses(network, world_ranks, &Network::Address::node)) {}

NetworkLane::NetworkLane(Node& node, Network& network, const Roster& roster, int rank,
                         std::uint64_t id)
    : Lane(node, roster.node_ranks, rank), network_(network), roster_(roster), id_(id) {}

void NetworkLane::begin_call(std::uint64_t call) {
  call_ = call;
  serial_ = 0;
  for (auto* letters : {&letters_to_, &letters_from_}) {
    for (auto& [peer, count] : *letters) count = 0;
  }
}

void NetworkLane::send(int to, std::span<const std::byte> text) {
  const std::uint64_t key = hash_of(id_, call_, rank(), letters_to_[to]++);
  leaving_.push_back(network_.send(world_rank(to), key, text));
}

Task NetworkLane::receive(int from, std::span<std::byte> text) {
  const std::uint64_t key = hash_of(id_, call_, from, letters_from_[from]++);
  co_await until([&] { return network_.receive(key, text); }, [this] { watch(); });
}

// What comes next may block this thread, and no peer must be waiting for it to drive the MPI then.
Task NetworkLane::flush() {
  co_await until([this] {
    if (std::ranges::all_of(leaving_, &std::weak_ptr<const void>::expired)) return true;
    network_.poll();
    watch();
    return false;
  });
  leaving_.clear();
}

void NetworkLane::watch() const {
  if (heeds_halt_) node().throw_if_halted();
  if (serial_ == 0) return;
  node().throw_if_broken();
  throw_if_failed(serial_);
}

Task NetworkLane::gather_at_head(std::span<const std::byte> own, std::span<std::byte> all) {
  if (!is_head()) {
    send(neighbours()[0], own);
    co_return;
  }
  std::ranges::copy(own, all.begin());
  for (std::size_t i = 1; i < neighbours().size(); ++i) {
    co_await receive(neighbours()[i], all.subspan(i * own.size(), own.size()));
  }
}

// Recursive doubling among a power of two of the nodes, each of which stands in for one of the
// rest.
Task NetworkLane::merge_among_heads(std::span<std::byte> value, Merge merge) {
  const auto head = [this](unsigned node) {
    return roster_.spread.ranks_on(static_cast<int>(node))[0];
  };
  const unsigned nodes = roster_.spread.nodes();
  const unsigned core = std::bit_floor(nodes);
  const unsigned own = own_node();
  if (own >= core) {
    send(head(own - core), value);
    co_await receive(head(own - core), value);
    co_return;
  }
  std::vector<std::byte> other(value.size());
  if (own + core < nodes) {
    co_await receive(head(own + core), other);
    merge(value, other);
  }
  for (unsigned bit = 1; bit < core; bit *= 2) {
    send(head(own ^ bit), value);
    co_await receive(head(own ^ bit), other);
    merge(value, other);
  }
  if (own + core < nodes) send(head(own + core), value);
}

Task NetworkLane::hand_out(std::span<const std::byte> all, std::size_t stride,
                           std::span<std::byte> own) {
  if (is_head()) {
    for (std::size_t i = 1; i < neighbours().size(); ++i) {
      send(neighbours()[i], all.subspan(i * stride, own.size()));
    }
    if (all.data() != own.data()) std::ranges::copy(all.first(own.size()), own.begin());
  } else {
    co_await receive(neighbours()[0], own);
  }
  co_await flush();
}

Task NetworkLane::unite_bytes(std::span<std::byte> bytes) {
  std::vector<std::byte> all(is_head() ? neighbours().size() * bytes.size() : 0);
  co_await gather_at_head(bytes, all);
  for (std::size_t done = 0; done < all.size(); done += bytes.size()) {
    unite_with(bytes, std::span(all).subspan(done));
  }
  if (is_head()) co_await merge_among_heads(bytes, unite_with);
  co_await hand_out(bytes, 0, bytes);
}

Task NetworkLane::exchange(std::span<const std::byte> own, std::span<std::byte> all) {
  std::ranges::fill(all, std::byte{0});
  std::ranges::copy(own, all.subspan(rank() * own.size()).begin());
  return unite_bytes(all);
}

// Whoever has heard need not pass it on: the first to fail has told everyone.
void NetworkLane::tell_of_failure(std::uint64_t serial, std::string_view cause) const noexcept try {
  if (network_.peek(hash_of(serial))) return;
  for (const int peer : roster_.world_ranks) {
    network_.send(peer, hash_of(serial), std::as_bytes(std::span(cause)));
  }
} catch (const std::exception& error) {
  log(LogLevel::error, "can't tell the other nodes of a failure: {}", error.what());
}

void NetworkLane::throw_if_failed(std::uint64_t serial) const {
  if (const auto cause = network_.peek(hash_of(serial))) throw RelayedFailure(*cause);
}

}  // namespace pmpiaccel::exec
