// What there is to say about each kind of input.
#pragma once

#include <span>

#include "tools/command/report_document.h"
#include "tools/command/report_input.h"

namespace pmpiaccel::command::report {

Document describe(const Job& job);
Document compare(const Job& first, const Job& second);
// Of one or two files.
Document describe(std::span<const Figures> files);

}  // namespace pmpiaccel::command::report
