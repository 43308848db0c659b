#include "base/input_file.h"

#include <fmt/format.h>

#include <cstring>
#include <fstream>

#include "base/error.h"

namespace pmpiaccel {

std::string read_file(const std::string& path, std::size_t most_bytes, std::string_view kind) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  char chunk[4096];
  while (file && text.size() <= most_bytes)
    text.append(chunk, file.read(chunk, sizeof chunk).gcount());
  if (!file.is_open() || file.bad()) throw Error(fmt::format("{}: {}", path, std::strerror(errno)));
  if (text.size() <= most_bytes) return text;
  throw Error(fmt::format("{}: larger than {} {}, the limit for {}", path,
                          most_bytes >> (most_bytes >> 20 != 0 ? 20 : 10),
                          most_bytes >> 20 != 0 ? "MiB" : "KiB", kind));
}

}  // namespace pmpiaccel
