// Copies and fills. Each returns as early, and waits for as much, as CUDA's documented
// synchronisation behaviour allows.
#include <algorithm>
#include <cstring>

#include "driver/memory.h"

using namespace sim;

namespace {

enum class Style { synchronous, asynchronous };

// One side of a copy, as the caller describes it.
struct Side {
  Address address;
  bool must_be_known = false;  // the caller called it device memory
  std::size_t pitch = 0;
};

Side anywhere(const void* pointer) { return {reinterpret_cast<Address>(pointer)}; }
Side on_device(Address address) { return {address, true}; }

struct Shape {
  std::size_t width;
  std::size_t height = 1;
};

// One side of a copy, as it really is.
struct Rows {
  unsigned char* start;
  std::size_t pitch;
  bool pageable;
  bool device;
  bool managed;
};

Rows resolve(const Side& side, Shape shape) {
  const AllocationPtr known =
      allocation_holding(side.address, side.pitch * (shape.height - 1) + shape.width);
  require(known || (side.address != 0 && !side.must_be_known));
  if (!known)
    return {reinterpret_cast<unsigned char*>(side.address), side.pitch, true, false, false};
  return {known->view(side.address), side.pitch, false, !known->on_host(),
          known->kind == Kind::managed};
}

void move_rows(const Rows& to, const Rows& from, Shape shape) {
  for (std::size_t row = 0; row < shape.height; ++row) {
    std::memmove(to.start + row * to.pitch, from.start + row * from.pitch, shape.width);
  }
}

void count_bytes(const Rows& to, const Rows& from, Shape shape) {
  constexpr std::uint64_t SimState::* kDirections[2][2] = {
      {&SimState::host_to_host_bytes, &SimState::host_to_device_bytes},
      {&SimState::device_to_host_bytes, &SimState::device_to_device_bytes}};
  const auto bytes = static_cast<std::int64_t>(shape.width * shape.height);
  tally(kDirections[from.device][to.device], bytes);
  if (to.pageable || from.pageable) tally(&SimState::pageable_bytes, bytes);
}

// The driver waits for the stream and returns once it has staged the source. The last piece has
// not reached the device by then.
void upload_pageable(const Rows& to, const Rows& from, Shape shape, const Stream& stream) {
  await({stream.submit({})});
  const std::size_t last_row = shape.height - 1;
  const std::size_t early = shape.width - std::min<std::size_t>(shape.width, 1 << 20);
  move_rows(to, from, {shape.width, last_row});
  unsigned char* target = to.start + last_row * to.pitch;
  const unsigned char* source = from.start + last_row * from.pitch;
  std::memcpy(target, source, early);
  stream.submit({.run = [=, staged = std::vector(source + early, source + shape.width)] {
    std::ranges::copy(staged, target + early);
  }});
}

void copy(const Side& target, const Side& source, Shape shape, Style style,
          CUstream handle = nullptr) {
  current_context();
  const Stream stream = stream_of(handle);
  if (shape.width == 0 || shape.height == 0) return;
  const Rows to = resolve(target, shape);
  const Rows from = resolve(source, shape);
  count_bytes(to, from, shape);
  const bool must_finish = style == Style::synchronous && (to.managed || from.managed);
  if (from.pageable && to.device && !must_finish) {
    upload_pageable(to, from, shape, stream);
    return;
  }
  const Point end = stream.submit({.run = [=] { move_rows(to, from, shape); }});
  const bool returns_early = style == Style::synchronous
                                 ? to.device && from.device && !must_finish
                                 : (to.device || from.device) && !to.pageable;
  if (!returns_early) await({end});
}

Side side_of(CUmemorytype type, const void* host, CUdeviceptr device, std::size_t x, std::size_t y,
             std::size_t pitch, Shape shape) {
  require(type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE ||
          type == CU_MEMORYTYPE_UNIFIED);
  require(pitch <= INT32_MAX && (shape.height <= 1 || pitch >= x + shape.width));
  const Address start = type == CU_MEMORYTYPE_HOST ? reinterpret_cast<Address>(host) : device;
  return {start + y * pitch + x, type == CU_MEMORYTYPE_DEVICE, pitch};
}

void copy_2d(const CUDA_MEMCPY2D& c, Style style, CUstream stream = nullptr) {
  const Shape shape{c.WidthInBytes, c.Height};
  copy(side_of(c.dstMemoryType, c.dstHost, c.dstDevice, c.dstXInBytes, c.dstY, c.dstPitch, shape),
       side_of(c.srcMemoryType, c.srcHost, c.srcDevice, c.srcXInBytes, c.srcY, c.srcPitch, shape),
       shape, style, stream);
}

template <class T>
void fill(Address address, T value, std::size_t count, Style style, CUstream handle = nullptr) {
  current_context();
  const Stream stream = stream_of(handle);
  if (count == 0) return;
  require(address % sizeof(T) == 0);
  const Rows to = resolve(on_device(address), {count * sizeof(T)});
  const Point end =
      stream.submit({.run = [=] { std::fill_n(reinterpret_cast<T*>(to.start), count, value); }});
  if (style == Style::synchronous && (!to.device || to.managed)) await({end});
}

}  // namespace

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return api(__func__, [&] { copy({to}, {from}, {bytes}, Style::synchronous); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return api(__func__, [&] { copy({to}, {from}, {bytes}, Style::asynchronous, stream); });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return api(__func__, [&] { copy(on_device(to), anywhere(from), {bytes}, Style::synchronous); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return api(__func__,
             [&] { copy(on_device(to), anywhere(from), {bytes}, Style::asynchronous, stream); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return api(__func__, [&] { copy(anywhere(to), on_device(from), {bytes}, Style::synchronous); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return api(__func__,
             [&] { copy(anywhere(to), on_device(from), {bytes}, Style::asynchronous, stream); });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return api(__func__, [&] { copy(on_device(to), on_device(from), {bytes}, Style::synchronous); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return api(__func__,
             [&] { copy(on_device(to), on_device(from), {bytes}, Style::asynchronous, stream); });
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D* description) {
  return api(__func__, [&] { copy_2d(output(description), Style::synchronous); });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* description, CUstream stream) {
  return api(__func__, [&] { copy_2d(output(description), Style::asynchronous, stream); });
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, size_t count) {
  return api(__func__, [&] { fill(address, value, count, Style::synchronous); });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
  return api(__func__, [&] { fill(address, value, count, Style::asynchronous, stream); });
}

CUresult cuMemsetD32(CUdeviceptr address, unsigned value, size_t count) {
  return api(__func__, [&] { fill(address, value, count, Style::synchronous); });
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  return api(__func__, [&] { fill(address, value, count, Style::asynchronous, stream); });
}

// Managed memory has one home here, so this only takes its turn in the stream.
CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t bytes, CUmemLocation /*location*/,
                            unsigned /*flags*/, CUstream stream) {
  return api(__func__, [&] {
    require(resolve(on_device(address), {bytes}).managed);
    stream_of(stream).submit({});
  });
}
