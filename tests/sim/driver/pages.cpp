#include "driver/pages.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "driver/machine.h"

namespace sim {
namespace {

constexpr unsigned char kPoison = 0xA5;
constexpr int kUnbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

class AddressSpace {
 public:
  AddressSpace() {
    void* start = mmap(nullptr, 2 * alias_offset(), PROT_NONE, kUnbacked, -1, 0);
    if (start == MAP_FAILED) die("can't reserve the address space: lower SIM_ADDRESS_GIB");
    start_ = reinterpret_cast<Address>(start);
    // An empty range at the end makes the last gap like any other.
    taken_[start_ + alias_offset()] = 0;
  }

  Address take(std::size_t bytes, std::size_t alignment) {
    const std::lock_guard lock(mutex_);
    Address gap = start_;
    for (const auto& [start, size] : taken_) {
      const Address candidate = round_up(gap + page_bytes(), alignment);
      if (candidate + bytes + page_bytes() <= start) {
        taken_[candidate] = bytes;
        return candidate;
      }
      gap = start + size;
    }
    throw Refusal{CUDA_ERROR_OUT_OF_MEMORY};
  }

  void give_back(Address start) {
    const std::lock_guard lock(mutex_);
    taken_.erase(start);
  }

 private:
  std::mutex mutex_;
  Address start_;
  std::map<Address, std::size_t> taken_;
};

std::array<std::atomic<std::size_t>, kSimMaxGpus> charged;

}  // namespace

std::size_t page_bytes() { return getpagesize(); }
std::size_t alias_offset() { return machine().address_bytes; }

Reservation::Reservation(std::size_t size, std::size_t alignment)
    : bytes(size), start(immortal<AddressSpace>().take(size, alignment)) {}

Reservation::~Reservation() { immortal<AddressSpace>().give_back(start); }

Mapping::Mapping(Address at, std::size_t size, int descriptor)
    : start(reinterpret_cast<unsigned char*>(at)), bytes(size) {
  const int flags = MAP_FIXED | (descriptor < 0 ? kUnbacked : MAP_SHARED);
  const void* mapped = mmap(start, bytes, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  require(mapped != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
}

Mapping::~Mapping() {
  if (mmap(start, bytes, PROT_NONE, MAP_FIXED | kUnbacked, -1, 0) == MAP_FAILED) {
    die("can't unmap freed memory: %m");
  }
}

Charge::Charge(int gpu, std::size_t bytes) : gpu_(gpu), bytes_(bytes) {
  std::size_t before = charged[gpu];
  do {
    require(bytes <= machine().memory_bytes - before, CUDA_ERROR_OUT_OF_MEMORY);
  } while (!charged[gpu].compare_exchange_weak(before, before + bytes));
}

Charge::~Charge() { charged[gpu_] -= bytes_; }

std::size_t Charge::total(int gpu) { return charged[gpu]; }

Physical::Physical(int own_gpu, std::size_t size)
    : gpu(own_gpu),
      bytes(size),
      charge(gpu, size),
      file(Descriptor::create("sim-device", round_up(size, page_bytes()))) {
  require(file.valid(), CUDA_ERROR_OUT_OF_MEMORY);
}

void poison(unsigned char* start, std::size_t bytes) {
  const std::size_t head = std::min<std::size_t>(bytes, 2 << 20);
  const std::size_t tail = std::min(bytes - head, head);
  std::memset(start, kPoison, head);
  std::memset(start + bytes - tail, kPoison, tail);
}

bool is_poison(const unsigned char* start, const unsigned char* end) {
  return std::all_of(start, end, [](unsigned char byte) { return byte == kPoison; });
}

}  // namespace sim
