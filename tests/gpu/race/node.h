// Ranks as threads, with plain pointers for device addresses. ThreadSanitizer sees each CUDA thread
// as a thread, so whatever the kernels' own flags and barriers don't order is a race.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <thread>
#include <vector>

#include "kernels/launches.h"

namespace race {

using namespace pmpiaccel::kernels;

constexpr unsigned kRanks = 4;
constexpr unsigned kBlocks = 2;
// Slots of 1 KiB at most, so that small messages reuse them many times.
constexpr std::uint64_t kScratchBytes = 128 << 10;

// Each has the mailbox with its index. They overlap, and order their members differently.
inline const std::array<std::vector<unsigned>, 6> kGroups{
    {{0, 1, 2, 3}, {3, 1, 0}, {2, 0}, {1, 3}, {2, 3, 1}, {1}}};

enum class Kernel { ring, twoshot, oneshot, direct, shared_reduce, shared_scatter, shared_move };
enum class Pattern { even, skewed, sparse };

// What the members of a group do together.
struct Call {
  Kernel kernel;
  std::size_t bytes;  // roughly: of the vector, or of one block of an exchange
  Element element = Element::u8;
  Pattern pattern = Pattern::even;
  bool in_place = false;
  unsigned group = 0;
  unsigned misalignment = 0;  // of some of the buffers
  unsigned threads = 8;
  bool all_idle = false;
  Stamp epoch = 0;  // also seeds the data
};

inline Address address(const void* memory) { return reinterpret_cast<Address>(memory); }

class Rank {
 public:
  Rank();

  Address workspace() const { return address(workspace_.get()); }

  // Starts a kernel once this rank's last one has ended, as a stream does.
  template <class Args>
  void launch(const Call& call, Args args) {
    args.launch = {workspace(), address(&signals_), ++serial_, args.launch.blocks};
    const auto* first = reinterpret_cast<const std::byte*>(&args);
    start(call, args.launch.blocks, {first, first + sizeof args});
  }

  bool finished();
  // Goes by the kernel's flag alone, as the library does. The kernel may still be running.
  void await_finished();
  void abort_and_join();

  // The low 32 bits of a round, and with them the flags, wrap early in each group's life.
  std::vector<std::uint64_t> next_round =
      std::vector<std::uint64_t>(kGroups.size(), (std::uint64_t{1} << 32) - 2);

 private:
  void start(const Call& call, unsigned blocks, std::vector<std::byte> args);

  std::unique_ptr<PaddedStamp[]> workspace_;
  Signals signals_{};
  Stamp serial_ = 0;
  std::jthread kernel_;
};

using Node = std::array<Rank, kRanks>;

// One rank's view of a call.
struct Turn {
  Turn(Node& node, const Call& what, unsigned node_rank);

  const Call& call;
  Rank& self;
  Group group;
  std::vector<Peer> peers;
};

// Sleeps between looks, to leave the core to whoever is awaited.
template <class Ready>
void sleep_until(Ready ready) {
  while (!ready()) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

}  // namespace race
