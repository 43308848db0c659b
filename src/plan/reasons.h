// Why a call takes a route or can't, and what the user can do about it.
#pragma once

#include <string_view>

namespace pmpiaccel::plan {

struct Explanation {
  enum class Source { choice, layout, program, setting, machine };

  Source source;
  const char* text;
  const char* cure;  // null if there is nothing to cure
};

// Null for "no objection".
using Reason = const Explanation*;

#define REASON(name, source, text, cure)                                              \
  inline constexpr Explanation name##Itself{Explanation::Source::source, text, cure}; \
  constexpr Reason name = &name##Itself;
#include "plan/reasons.def"
#undef REASON

// Null if this release has no such reason.
Reason reason_with_text(std::string_view text);

}  // namespace pmpiaccel::plan
