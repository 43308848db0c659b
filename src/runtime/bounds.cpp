#include "runtime/bounds.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace pmpiaccel::runtime {
namespace {

// Follows the pieces of one run of a datatype, which may lie in several allocations.
class Walk {
 public:
  explicit Walk(std::uintptr_t first) : allocation_(gpu::allocation_range(first)) {}

  bool began_on_device() const { return allocation_.end != 0; }
  bool holds(std::uintptr_t begin, std::uintptr_t end) const {
    return allocation_.holds(begin) && end <= allocation_.end;
  }

  // A piece that is `loose` may be on the host, or be two that a datatype has in adjacent
  // allocations.
  Overrun visit(std::uintptr_t begin, std::uintptr_t end, bool loose) {
    if (holds(begin, end)) return {};
    const gpu::Range other = gpu::allocation_range(begin);
    if (other.end == 0 && loose) return {};
    if (other.end != 0) allocation_ = other;
    // A program may map VMM ranges side by side, and use them as one.
    const gpu::Location last = gpu::locate(end - 1);
    if (holds(begin, end) || last.kind == gpu::Kind::vmm || (loose && last.on_device())) return {};
    const auto bytes =
        begin < allocation_.begin ? begin - allocation_.begin : end - allocation_.end;
    return {static_cast<std::int64_t>(bytes),
            static_cast<std::int64_t>(allocation_.end - allocation_.begin)};
  }

 private:
  gpu::Range allocation_;
};

// `rows` repeats the run once for each element.
Overrun overrun_of(std::uintptr_t origin, const plan::Run& run, std::int64_t rows,
                   std::int64_t extent, bool from_the_bottom) {
  const std::uintptr_t first = origin + run.offset;
  Walk walk(first);
  const std::int64_t along = (run.repeats - 1) * run.stride;
  const std::int64_t across = (rows - 1) * extent;
  const auto [lowest, highest] = std::minmax({std::int64_t{0}, along, across, along + across});
  if (!walk.began_on_device() || walk.holds(first + lowest, first + highest + run.bytes)) return {};
  // Any two addresses have a stride.
  const bool loose = from_the_bottom || run.repeats == 2;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t piece = 0; piece < run.repeats; ++piece) {
      const std::uintptr_t begin = first + row * extent + piece * run.stride;
      const Overrun found = walk.visit(begin, begin + run.bytes, loose);
      if (found.bytes != 0) return found;
    }
  }
  return {};
}

Overrun overrun_of(Datatypes& datatypes, const Examined& side) {
  if (!side.on_device()) return {};
  const BufferArgument buffer = side.argument(datatypes);
  const auto layout = buffer.layout ? buffer.layout : datatypes.layout(buffer.shape);
  for (const auto& [displacement, count] : buffer.blocks) {
    const std::uintptr_t origin = buffer.whereabouts().address + displacement * layout->extent();
    for (plan::Run run : layout->runs()) {
      if (count == 0) break;
      if (layout->dense()) run.bytes *= count;
      const Overrun found = overrun_of(origin, run, layout->dense() ? 1 : count, layout->extent(),
                                       buffer.address == MPI_BOTTOM);
      if (found.bytes != 0) return found;
    }
  }
  return {};
}

}  // namespace

std::string Overrun::text() const {
  return fmt::format("{} buffer reaches {} bytes {} its allocation of {} bytes",
                     in_send_buffer ? "send" : "receive", std::abs(bytes),
                     bytes < 0 ? "before the start of" : "past the end of", allocation_bytes);
}

void Overrun::throw_if_any() const {
  if (bytes != 0) throw Error("the " + text());
}

Overrun find_overrun(Datatypes& datatypes, const Buffers& buffers) {
  Overrun found = overrun_of(datatypes, buffers.recv);
  if (found.bytes != 0) return found;
  found = overrun_of(datatypes, buffers.send);
  found.in_send_buffer = !buffers.in_place;
  return found;
}

}  // namespace pmpiaccel::runtime
