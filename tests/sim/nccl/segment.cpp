#include "nccl/segment.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <ctime>

#include "nccl/api.h"

namespace sim::nccl {
namespace {

constexpr std::size_t segment_bytes(std::size_t ranks) {
  return kMaxRanks * sizeof(Member) + ranks * ranks * sizeof(Channel);
}

}  // namespace

void Member::ring() {
  ++doorbell;
  syscall(SYS_futex, &doorbell, FUTEX_WAKE, INT32_MAX);
}

void Member::doze(std::uint32_t seen) {
  const timespec limit{.tv_nsec = 1'000'000};
  syscall(SYS_futex, &doorbell, FUTEX_WAIT, seen, &limit);
}

// The number of ranks is not known yet, but pages that nobody touches cost nothing.
Descriptor Segment::create() { return Descriptor::create("sim-nccl", segment_bytes(kMaxRanks)); }

Segment::Segment(const Descriptor& file, int ranks)
    : ranks_(ranks),
      start_(mmap(nullptr, segment_bytes(ranks), PROT_READ | PROT_WRITE, MAP_SHARED, file.number(),
                  0)) {
  require(start_ != MAP_FAILED, ncclSystemError, "the unique id is unknown or was used before");
}

Segment::~Segment() { munmap(start_, segment_bytes(ranks_)); }

Channel& Segment::channel(int from, int to) const {
  return reinterpret_cast<Channel*>(&member(kMaxRanks))[from * ranks_ + to];
}

}  // namespace sim::nccl
