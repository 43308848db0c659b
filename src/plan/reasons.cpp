#include "plan/reasons.h"

#include <algorithm>

namespace pmpiaccel::plan {

Reason reason_with_text(std::string_view text) {
  static constexpr Reason kAll[] = {
#define REASON(name, source, text, cure) name,
#include "plan/reasons.def"
#undef REASON
  };
  const Reason* found = std::ranges::find(kAll, text, &Explanation::text);
  return found != std::end(kAll) ? *found : nullptr;
}

}  // namespace pmpiaccel::plan
