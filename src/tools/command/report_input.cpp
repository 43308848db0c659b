#include "tools/command/report_input.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/input_file.h"
#include "tools/command/report_text.h"

namespace pmpiaccel::command::report {
namespace {

// The JSON reader quotes what it couldn't read, however long that is.
constexpr std::size_t kLongestCause = 200;

[[noreturn]] void refuse(const std::string& path, std::string_view cause) {
  throw Error(fmt::format("{}: {}", path, printable(cause, kLongestCause)));
}

}  // namespace

std::variant<Job, Figures> read_input(const std::string& path) {
  const std::string text = read_file(path, kMaxFileBytes, "a report");
  const std::size_t start = text.find_first_not_of(
      " \t\r\n", text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  if (start == std::string::npos) refuse(path, "the file is empty");
  if (text.find('\0') != std::string::npos)
    refuse(path, "this is not UTF-8 text; if it is UTF-16 or a workbook, save it as UTF-8 text");
  if (text[start] == '{' || text[start] == '[') {
    try {
      return Job{path, runtime::Report::parse(text)};
    } catch (const Error& error) {
      refuse(path, fmt::format("not a readable report: {}", error.what()));
    }
  }
  if (text.find("pmpiaccel: routes taken") != std::string::npos) {
    refuse(path,
           "this has the table from PMPIACCEL_REPORT=stderr, which leaves out sizes and waiting "
           "times; run the job with PMPIACCEL_REPORT=FILE");
  }
  return read_figures(path, text);
}

}  // namespace pmpiaccel::command::report
