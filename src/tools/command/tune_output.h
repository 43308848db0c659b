// Writes tables into a tuning file, and keeps the rest of that file as it was.
#pragma once

#include <string>
#include <string_view>

#include "plan/tuning.h"

namespace pmpiaccel::command {

std::string write_table(const plan::Tuning::Scope& scope, const plan::Tuning::Table& ranges);

// Appends `tables`, the text of one or more, to `file`, which may be blank. Its tables for the same
// scopes go, with the comments right above them. `name` is for messages.
std::string merge_tables(std::string_view file, std::string_view tables, const std::string& name);

class TuningOutput {
 public:
  // Throws Error if the path can't be written, or holds something other than a tuning file.
  explicit TuningOutput(std::string path);

  // Reads the file again, since other jobs may have added to it, and replaces it in one step.
  void add(std::string_view tables) const;

 private:
  std::string present_text() const;

  std::string path_;
};

}  // namespace pmpiaccel::command
