#include "plan/layout.h"

#include <algorithm>

namespace pmpiaccel::plan {

Layout::Layout(std::int64_t bytes) : extent_(bytes) { append({0, bytes}); }

void Layout::append(Run run) {
  if (run.bytes == 0 || run.repeats == 0) return;
  if (run.repeats == 1 || run.stride == run.bytes) run = {run.offset, run.bytes * run.repeats};

  const std::int64_t last = run.offset + (run.repeats - 1) * run.stride;
  const std::int64_t lower = std::min(run.offset, last);
  const std::int64_t upper = std::max(run.offset, last) + run.bytes;
  lower_ = runs_.empty() ? lower : std::min(lower_, lower);
  upper_ = runs_.empty() ? upper : std::max(upper_, upper);
  size_ += run.bytes * run.repeats;

  if (runs_.empty() || !merge(run)) runs_.push_back(run);
}

bool Layout::merge(const Run& run) {
  Run& last = runs_.back();
  if (last.repeats == 1 && run.repeats == 1 && run.offset == last.offset + last.bytes) {
    last.bytes += run.bytes;
    return true;
  }
  const std::int64_t stride = last.repeats == 1 ? run.offset - last.offset : last.stride;
  if (run.bytes != last.bytes || run.offset != last.offset + last.repeats * stride ||
      (run.repeats > 1 && run.stride != stride)) {
    return false;
  }
  last.stride = stride;
  last.repeats += run.repeats;
  return true;
}

void Layout::append(const Layout& element, std::int64_t offset, std::int64_t count,
                    std::int64_t stride) {
  if (element.runs_.empty()) return;
  if (const Run& only = element.runs_[0]; element.runs_.size() == 1 && only.repeats == 1) {
    append({offset + only.offset, only.bytes, count, stride});
    return;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    for (Run run : element.runs_) {
      run.offset += offset + i * stride;
      append(run);
    }
  }
}

}  // namespace pmpiaccel::plan
