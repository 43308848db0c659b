#include "gpu/rows.h"

#include <algorithm>
#include <bit>

#include "base/log.h"

namespace pmpiaccel::gpu {
namespace {

// What to add to that side's addresses for a kernel; empty if it can't reach them all.
std::optional<std::uintptr_t> shift_for_kernel(const Context& context,
                                               std::span<const Rectangle> rectangles,
                                               std::uintptr_t Rectangle::* start,
                                               std::int64_t Rectangle::* pitch) {
  std::uintptr_t lowest = UINTPTR_MAX;
  std::uintptr_t highest = 0;
  for (const Rectangle& rectangle : rectangles) {
    const std::uintptr_t last_row = rectangle.*start + (rectangle.rows - 1) * rectangle.*pitch;
    lowest = std::min({lowest, rectangle.*start, last_row});
    highest = std::max(highest, std::max(rectangle.*start, last_row) + rectangle.bytes - 1);
  }
  const Location first = locate(lowest);
  const Location last = locate(highest);
  if (first.kind == Kind::host || first.kind == Kind::unknown) return std::nullopt;
  if (first.kind != last.kind || first.buffer_id != last.buffer_id) return std::nullopt;
  if (first.kind == Kind::pinned) {
    const Current current(context.ref());
    CUdeviceptr mapped = 0;
    const CUresult result =
        driver.host_device_pointer.unchecked(&mapped, reinterpret_cast<void*>(lowest), 0);
    return result == CUDA_SUCCESS ? std::optional(mapped - lowest) : std::nullopt;
  }
  if (first.context != nullptr) {
    return first.context == context.ref().handle ? std::optional<std::uintptr_t>(0) : std::nullopt;
  }
  CUdevice device = 0;
  driver.device(&device, first.ordinal);
  return device == context.device() ? std::optional<std::uintptr_t>(0) : std::nullopt;
}

}  // namespace

bool copy_by_kernel(Context& context, CUstream stream, std::span<const Rectangle> rectangles) {
  const auto to = shift_for_kernel(context, rectangles, &Rectangle::to, &Rectangle::to_pitch);
  const auto from = shift_for_kernel(context, rectangles, &Rectangle::from, &Rectangle::from_pitch);
  if (!to || !from) return false;
  Kernels& kernels = context.kernels();
  try {
    kernels.load(Kernel::copy_rows);
  } catch (const Error& error) {
    log(LogLevel::debug, "copying rows without the kernel: {}", error.what());
    return false;
  }
  kernels::RowsArgs args{};
  std::uint64_t units = 0;
  for (const Rectangle& rectangle : rectangles) {
    kernels::Rows& rows = args.rows[args.count++];
    rows = {rectangle.to + *to, rectangle.from + *from,
            static_cast<std::uint64_t>(rectangle.to_pitch),
            static_cast<std::uint64_t>(rectangle.from_pitch)};
    rows.unit_bytes = 1U << std::countr_zero(rows.to | rows.from | rows.to_pitch | rows.from_pitch |
                                             rectangle.bytes | kernels::kPackBytes);
    rows.units_in_a_row = rectangle.bytes / rows.unit_bytes;
    rows.end = units += rectangle.rows * rows.units_in_a_row;
  }
  args.blocks = kernels.blocks_for(units);
  kernels.launch(Kernel::copy_rows, &args, args.blocks, kernels.max_threads(), stream);
  return true;
}

}  // namespace pmpiaccel::gpu
