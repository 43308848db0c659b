#include "ranks/buffer.h"

#include <cuda.h>

#include <algorithm>

namespace mpitest {
namespace {

constexpr std::int64_t kGuardBytes = 256;

using Allocation = std::shared_ptr<unsigned char>;

// Makes a GPU current for a while, unless it is -1.
class UsingGpu {
 public:
  explicit UsingGpu(int gpu) {
    if (gpu < 0) return;
    OK(cudaGetDevice(&before_));
    OK(cudaSetDevice(gpu));
  }
  UsingGpu(const UsingGpu&) = delete;
  ~UsingGpu() {
    if (before_ >= 0) OK(cudaSetDevice(before_));
  }

 private:
  int before_ = -1;
};

// Two physical chunks, with the middle of the allocation at their seam.
Allocation map_two_chunks(std::size_t bytes) {
  CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
  OK(cudaGetDevice(&properties.location.id));
  std::size_t unit = 0;
  OK(cuMemGetAllocationGranularity(&unit, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  const std::size_t half = (bytes / 2 / kGuardBytes + 1) * kGuardBytes;
  const std::size_t chunk = (half + unit - 1) / unit * unit;
  CUdeviceptr range = 0;
  OK(cuMemAddressReserve(&range, 2 * chunk, 0, 0, 0));
  for (const CUdeviceptr start : {range, range + chunk}) {
    CUmemGenericAllocationHandle physical = 0;
    OK(cuMemCreate(&physical, chunk, &properties, 0));
    OK(cuMemMap(start, chunk, 0, physical, 0));
    OK(cuMemRelease(physical));
  }
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  OK(cuMemSetAccess(range, 2 * chunk, &access, 1));
  return {reinterpret_cast<unsigned char*>(range + chunk - half), [=](void*) {
            for (const CUdeviceptr start : {range, range + chunk}) OK(cuMemUnmap(start, chunk));
            OK(cuMemAddressFree(range, 2 * chunk));
          }};
}

Allocation allocate(Memory memory, std::size_t bytes) {
  void* address = nullptr;
  const auto owned = [&](auto release) {
    return Allocation(static_cast<unsigned char*>(address), [=](void* at) { OK(release(at)); });
  };
  switch (memory) {
    case Memory::device:
      OK(cudaMalloc(&address, bytes));
      return owned(cudaFree);
    case Memory::driver:
      OK(cuMemAlloc(reinterpret_cast<CUdeviceptr*>(&address), bytes));
      return owned([](void* at) { return cuMemFree(reinterpret_cast<CUdeviceptr>(at)); });
    case Memory::managed:
      OK(cudaMallocManaged(&address, bytes));
      return owned(cudaFree);
    case Memory::pool:
      OK(cudaMallocAsync(&address, bytes, nullptr));
      return owned([](void* at) { return cudaFreeAsync(at, nullptr); });
    case Memory::vmm:
      return map_two_chunks(bytes);
    case Memory::pinned:
      OK(cudaMallocHost(&address, bytes));
      return owned(cudaFreeHost);
    case Memory::registered:
    case Memory::host:
      break;
  }
  // Whole pages, since one page can't be registered twice.
  constexpr std::size_t kPage = 64 << 10;
  const bool registered = memory == Memory::registered;
  address =
      registered ? std::aligned_alloc(kPage, (bytes / kPage + 1) * kPage) : std::malloc(bytes);
  if (registered) OK(cudaHostRegister(address, bytes, cudaHostRegisterDefault));
  return owned([registered](void* at) {
    const cudaError_t result = registered ? cudaHostUnregister(at) : cudaSuccess;
    std::free(at);
    return result;
  });
}

// `piece` stands for the bytes from `start` on.
void paint(const Stretch& stretch, std::int64_t start, Bytes& piece) {
  const std::int64_t first = std::max(start, stretch.offset);
  const std::int64_t length =
      std::min(start + std::ssize(piece), stretch.offset + stretch.bytes) - first;
  if (length <= 0) return;
  unsigned char* to = &piece[first - start];
  const std::int64_t period = std::ssize(stretch.period);
  const std::int64_t phase = (first - stretch.offset) % period;
  const std::int64_t head = std::min(length, period - phase);
  std::copy_n(&stretch.period[phase], head, to);
  std::copy_n(stretch.period.data(), std::min(length, period) - head, to + head);
  for (std::int64_t done = period; done < length; done *= 2) {
    std::copy_n(to, std::min(done, length - done), to + done);
  }
}

}  // namespace

Buffer::Buffer(std::int64_t bytes, Placement placement)
    : placement_(placement), before_(kGuardBytes + placement.shift), bytes_(bytes) {
  const UsingGpu gpu(placement.gpu);
  allocation_ = allocate(placement.memory, before_ + bytes + kGuardBytes);
}

void Buffer::copy(void* to, const void* from, std::int64_t bytes) const {
  const UsingGpu gpu(placement_.gpu);
  if (placement_.memory == Memory::driver) {
    OK(cuMemcpy(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes));
  } else if (on_gpu(placement_.memory)) {
    OK(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  } else {
    std::memcpy(to, from, bytes);
  }
}

void Buffer::for_each_piece(const Contents& contents,
                            const std::function<void(unsigned char*, const Bytes&)>& visit) const {
  constexpr std::int64_t kPieceBytes = 2 * kMiB;
  Bytes piece;
  for (std::int64_t start = -before_; start < bytes_ + kGuardBytes; start += kPieceBytes) {
    piece.assign(std::min(kPieceBytes, bytes_ + kGuardBytes - start), kBlank);
    for (const Stretch& stretch : contents) paint(stretch, start, piece);
    visit(data() + start, piece);
  }
}

void Buffer::store(const Contents& contents) {
  for_each_piece(contents, [this](unsigned char* place, const Bytes& piece) {
    copy(place, piece.data(), std::ssize(piece));
  });
}

void Buffer::expect(const Contents& contents, const std::string& what) const {
  Bytes found;
  for_each_piece(contents, [&](unsigned char* place, const Bytes& piece) {
    found.resize(piece.size());
    copy(found.data(), place, std::ssize(piece));
    if (found == piece) return;
    const auto [got, expected] = std::ranges::mismatch(found, piece);
    CHECK_EQUAL(*got, *expected, "byte ", place - data() + (got - found.begin()), " of ", bytes_,
                " in ", what);
  });
}

void Buffer::load(void* to) const { copy(to, data(), bytes_); }

}  // namespace mpitest
