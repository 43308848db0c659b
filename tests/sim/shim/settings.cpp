// Messages and environment variables.
#include <algorithm>
#include <array>
#include <charconv>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "shim/shim.h"

namespace sim {
namespace {

void say(const char* format, std::va_list arguments) {
  std::array<char, 512> message{};
  std::vsnprintf(message.data(), message.size(), format, arguments);
  std::fprintf(stderr, "simulator, rank %d: %s\n", job_rank(), message.data());
}

}  // namespace

void warn(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  say(format, arguments);
  va_end(arguments);
}

void die(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  say(format, arguments);
  va_end(arguments);
  std::abort();
}

std::string text_setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value && *value ? value : otherwise;
}

std::uint64_t number_setting(const char* name, std::uint64_t otherwise) {
  const std::string text = text_setting(name);
  if (text.empty()) return otherwise;
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || *end) die("%s=%s is not a whole number", name, text.c_str());
  return value;
}

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

int job_rank() { return std::atoi(text_setting("PMI_RANK", "0").c_str()); }

}  // namespace sim
