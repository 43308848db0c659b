// What the ranks of one node share: the launch order, a record for each communicator, and a desk
// and a window of host memory for each rank.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include "base/carver.h"
#include "base/mapping.h"
#include "base/said_lines.h"
#include "exec/desk.h"
#include "exec/notice.h"
#include "exec/task.h"
#include "kernels/workspace.h"

namespace pmpiaccel::exec {

// A rank's place in its own sequence of agreed calls.
using Ticket = std::uint64_t;

class Node {
 public:
  static std::size_t segment_bytes(int ranks);
  // Rank 0's must exist before another rank's is used.
  Node(Mapping segment, int rank, int ranks, int world_rank);

  int rank() const { return rank_; }
  std::byte* window(int node_rank) const;
  // For the call whose turn it is. Throws if its pages can't be had.
  std::byte* own_window();
  Desk& desk(int node_rank) const { return layout_.desks[node_rank]; }
  SaidLines& said_lines() const { return layout_.header->said_lines; }

  // For the whole node; held only for a few stores.
  void lock() const;
  void unlock() const { layout_.header->lock_holder.store(kNobody, std::memory_order_release); }

  // Puts one call into the node's order: gives each member its next ticket, in one step, so that
  // any two ranks see the calls that they share in the same order. Returns the call's epoch.
  kernels::Stamp draw(std::span<const int> members, std::span<Ticket> tickets,
                      kernels::Stamp stamps);
  void prefetch_for_draw() const {
    __builtin_prefetch(&layout_.header->lock_holder, 1);
    __builtin_prefetch(layout_.next_tickets.data(), 1);
  }
  bool is_turn_of(Ticket ticket) const {
    return serving_.load(std::memory_order_acquire) == ticket;
  }
  void end_turn() { serving_.fetch_add(1, std::memory_order_release); }

  // Tell a rank with many votes open which of them has its next turn. A name is that of a place in
  // the segment, and so the same on all ranks. A later announcement may overwrite one.
  std::uint32_t name_of(const void* place) const {
    return (static_cast<const std::byte*>(place) - layout_.heap.data()) / Carver::kLine;
  }
  void announce(int node_rank, Ticket ticket, std::uint32_t name) const {
    announcement(node_rank, ticket).store((ticket + 1) << 32 | name, std::memory_order_release);
  }
  std::optional<std::uint32_t> announced() const;

  // For reservations. The clock is for the holder of the lock; each rank publishes its lowest
  // stamp.
  std::uint64_t& job_clock() const { return layout_.header->job_clock; }
  std::span<std::atomic<std::uint64_t>> lowest_stamps() const { return layout_.lowest_stamps; }

  // A call finishes when nothing of it runs any more.
  void finish_call() { ++finished_calls_; }
  Ticket finished_calls() const { return finished_calls_; }

  // Set when a rank fails after its peers have begun to rely on it. Every wait for a peer then
  // fails, and later calls are staged.
  bool broken() const { return layout_.header->broken.posted(); }
  void set_broken(std::string_view cause) const { layout_.header->broken.post(cause); }
  void throw_if_broken() const;

  // Set when a rank may never come: a call has timed out, or a process has died. The ranks are then
  // out of step, so votes fail too, and so does every later collective on device memory.
  void halt(std::string_view cause) const;
  bool halted() const { return layout_.header->halted.posted(); }
  void throw_if_halted() const;
  // Returns whether it has.
  bool halt_if_dead(int node_rank) const;

  // For `co_await`: waits for something that no failure can hold up, but a halt.
  template <class Condition>
  auto unless_halted(Condition condition) const {
    return until(condition, [this] { throw_if_halted(); });
  }

  // The zeroed record that all members get for one id, or null for all of them. Its size must
  // follow from the number of members. It is reused once all have detached.
  std::byte* attach(std::uint64_t id, int members, std::size_t bytes);
  void detach(std::byte* record);

 private:
  // From the start of the heap, where nothing is put; 0 is null.
  using Offset = std::uint64_t;

  static constexpr int kNobody = 0;
  static constexpr std::size_t kAnnouncements = 2048;  // for each rank

  struct Header {
    alignas(Carver::kLine) Notice broken;
    Notice halted;
    alignas(Carver::kLine) std::atomic<int> lock_holder;  // its node rank, plus 1
    kernels::Stamp clock;
    std::uint64_t job_clock;
    Offset heap_used;
    bool heap_exhausted;
    alignas(Carver::kLine) SaidLines said_lines;
  };
  struct alignas(Carver::kLine) Entry {
    std::uint64_t id;
    Offset next;
    int members;
    int departed;
  };
  struct Layout {
    Layout(Carver& carver, int ranks);

    Header* header;
    std::span<Ticket> next_tickets;
    std::span<std::atomic<std::uint64_t>> lowest_stamps;
    std::span<std::atomic<std::uint64_t>> announcements;
    std::span<Offset> buckets;
    std::span<Offset> free_entries;  // by number of members
    std::span<Desk> desks;
    std::span<std::byte> heap;
    std::span<std::byte> windows;
  };

  Entry& entry(Offset offset) const { return *reinterpret_cast<Entry*>(&layout_.heap[offset]); }
  std::atomic<std::uint64_t>& announcement(int node_rank, Ticket ticket) const {
    return layout_.announcements[node_rank * kAnnouncements + ticket % kAnnouncements];
  }
  Offset& link_to(std::uint64_t id) const;
  Offset allocate(int members, std::size_t bytes) const;

  Mapping segment_;
  Carver carver_;
  Layout layout_;
  int rank_;
  bool has_window_ = false;
  std::atomic<Ticket> serving_ = 0;
  std::atomic<Ticket> finished_calls_ = 0;
};

}  // namespace pmpiaccel::exec
