#include "exec/node.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <mutex>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "exec/backoff.h"
#include "plan/schedule.h"

namespace pmpiaccel::exec {
namespace {

constexpr std::size_t kBuckets = 4096;
// Several times what MPICH's limit on communicators allows. Untouched pages cost nothing.
constexpr std::size_t kHeapBytesPerRank = 28 << 20;
constexpr std::size_t kLargestPage = 64 << 10;
// Every job crosses 2^32 within its first calls, so a truncated stamp can't stay hidden.
constexpr kernels::Stamp kFirstStamp = (kernels::Stamp{1} << 32) - 100;

// A process that its launcher has not yet reaped is still there for `kill`.
bool has_died(int process) {
  if (kill(process, 0) != 0) return errno == ESRCH;
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/status", process)), status, '\0');
  return status.find("\nState:\tZ") != std::string::npos &&
         status.find("\nThreads:\t1\n") != std::string::npos;
}

// The segment's pages are only accounted for when they are touched, so under strict overcommit a
// touch may raise SIGBUS. This gets an error instead. Linux before 5.14 can't be asked.
bool obtain_pages(std::byte* first, std::size_t bytes) {
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(first) % getpagesize();
  return madvise(first - lead, lead + bytes, MADV_POPULATE_WRITE) == 0 ||
         (errno != ENOMEM && errno != EFAULT);
}

void insist_on_pages(std::byte* first, std::size_t bytes) {
  if (obtain_pages(first, bytes)) return;
  throw std::system_error(ENOMEM, std::generic_category(), "pages of shared memory");
}

}  // namespace

Node::Layout::Layout(Carver& carver, int ranks)
    : header(carver.take<Header>(1).data()),
      next_tickets(carver.take<Ticket>(ranks)),
      lowest_stamps(carver.take<std::atomic<std::uint64_t>>(ranks)),
      announcements(carver.take<std::atomic<std::uint64_t>>(ranks * kAnnouncements)),
      buckets(carver.take<Offset>(kBuckets)),
      free_entries(carver.take<Offset>(ranks + 1)),
      desks(carver.take<Desk>(ranks)),
      heap(carver.take<std::byte>(ranks * kHeapBytesPerRank)),
      windows(carver.take<std::byte>(ranks * plan::kWindowBytes, kLargestPage)) {}

std::size_t Node::segment_bytes(int ranks) {
  Carver carver;
  const Layout measured(carver, ranks);
  return carver.used();
}

Node::Node(Mapping segment, int rank, int ranks, int world_rank)
    : segment_(std::move(segment)), carver_(segment_.data()), layout_(carver_, ranks), rank_(rank) {
  if (rank == 0) insist_on_pages(segment_.data(), layout_.heap.data() - segment_.data());
  desk(rank).world_rank = world_rank;
  desk(rank).process = getpid();
  if (rank != 0) return;
  layout_.header->clock = kFirstStamp;
  layout_.header->heap_used = sizeof(Entry);
}

void Node::lock() const {
  std::atomic<int>& holder = layout_.header->lock_holder;
  constexpr unsigned kTriesPerLook = 1024;
  Backoff backoff(256, Backoff::Then::sleep);
  int seen = kNobody;
  for (unsigned tries = 1;
       !holder.compare_exchange_strong(seen, rank_ + 1, std::memory_order_acquire); ++tries) {
    // The next try takes the lock from a holder that has died.
    if (tries % kTriesPerLook != 0 || !halt_if_dead(seen - 1)) seen = kNobody;
    backoff.pause();
  }
}

std::byte* Node::window(int node_rank) const {
  return &layout_.windows[node_rank * plan::kWindowBytes];
}

std::byte* Node::own_window() {
  if (!has_window_) insist_on_pages(window(rank_), plan::kWindowBytes);
  has_window_ = true;
  return window(rank_);
}

kernels::Stamp Node::draw(std::span<const int> members, std::span<Ticket> tickets,
                          kernels::Stamp stamps) {
  const std::scoped_lock lock(*this);
  for (std::size_t i = 0; i < members.size(); ++i) tickets[i] = layout_.next_tickets[members[i]]++;
  return std::exchange(layout_.header->clock, layout_.header->clock + stamps);
}

std::optional<std::uint32_t> Node::announced() const {
  const Ticket ticket = serving_.load(std::memory_order_acquire);
  const std::uint64_t word = announcement(rank_, ticket).load(std::memory_order_acquire);
  if (word >> 32 != static_cast<std::uint32_t>(ticket + 1)) return std::nullopt;
  return static_cast<std::uint32_t>(word);
}

void Node::throw_if_broken() const {
  if (!broken()) return;
  throw_if_halted();
  throw RelayedFailure(layout_.header->broken.text());
}

void Node::halt(std::string_view cause) const {
  layout_.header->halted.post(cause);
  set_broken(cause);
}

void Node::throw_if_halted() const {
  if (halted()) throw Error(layout_.header->halted.text());
}

bool Node::halt_if_dead(int node_rank) const {
  const Desk& peer = desk(node_rank);
  if (!has_died(peer.process)) return false;
  halt(fmt::format("rank {} has died", peer.world_rank));
  return true;
}

Node::Offset& Node::link_to(std::uint64_t id) const {
  Offset* link = &layout_.buckets[id % kBuckets];
  while (*link != 0 && entry(*link).id != id) link = &entry(*link).next;
  return *link;
}

Node::Offset Node::allocate(int members, std::size_t bytes) const {
  Header& header = *layout_.header;
  // For good: a member that came later must not succeed where an earlier one failed.
  if (header.heap_exhausted) return 0;
  if (Offset& free = layout_.free_entries[members]; free != 0) {
    return std::exchange(free, entry(free).next);
  }
  header.heap_exhausted = header.heap_used + bytes > layout_.heap.size() ||
                          !obtain_pages(&layout_.heap[header.heap_used], bytes);
  return header.heap_exhausted ? 0 : std::exchange(header.heap_used, header.heap_used + bytes);
}

std::byte* Node::attach(std::uint64_t id, int members, std::size_t bytes) {
  const std::scoped_lock lock(*this);
  Offset& link = link_to(id);
  if (link == 0) {
    link = allocate(members, sizeof(Entry) + bytes);
    if (link == 0) return nullptr;
    entry(link) = {.id = id, .members = members};
    std::memset(&layout_.heap[link + sizeof(Entry)], 0, bytes);
  }
  return &layout_.heap[link + sizeof(Entry)];
}

void Node::detach(std::byte* record) {
  const std::scoped_lock lock(*this);
  const Offset offset = record - sizeof(Entry) - layout_.heap.data();
  Entry& leaving = entry(offset);
  if (++leaving.departed < leaving.members) return;
  link_to(leaving.id) = leaving.next;
  leaving.next = std::exchange(layout_.free_entries[leaving.members], offset);
}

}  // namespace pmpiaccel::exec
