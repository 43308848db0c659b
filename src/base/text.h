// Words that users write. The application's locale must not change what they mean.
#pragma once

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace pmpiaccel {

inline std::string trimmed(std::string_view text) {
  return boost::trim_copy(std::string(text), std::locale::classic());
}

inline std::string folded(std::string_view text) {
  return boost::to_lower_copy(trimmed(text), std::locale::classic());
}

inline std::optional<std::size_t> find_name(std::span<const std::string_view> names,
                                            std::string_view text) {
  const auto found = std::ranges::find(names, folded(text));
  if (found == names.end()) return std::nullopt;
  return found - names.begin();
}

}  // namespace pmpiaccel
