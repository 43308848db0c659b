#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace pmpiaccel {

// Also reads a pipe. Throws Error, "PATH: cause". `kind` is for the message, as in "a report".
std::string read_file(const std::string& path, std::size_t most_bytes, std::string_view kind);

}  // namespace pmpiaccel
