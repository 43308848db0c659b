#include "topology/xml_file.h"

#include <fmt/format.h>
#include <hwloc.h>

#include <algorithm>

#include "base/error.h"
#include "base/input_file.h"

namespace pmpiaccel::topology {
namespace {

[[noreturn]] void refuse(const std::string& path, std::string_view cause) {
  throw Error(fmt::format("{}: {}", path, cause));
}

// hwloc recurses once for each level.
bool nests_too_deep(std::string_view text) {
  int depth = 0;
  for (std::size_t at = 0; at < text.size() && depth <= kMaxXmlNesting; ++at) {
    const std::string_view rest = text.substr(at);
    if (rest.starts_with("</") || rest.starts_with("/>")) {
      --depth;
    } else if (rest.starts_with('<') && !rest.starts_with("<?") && !rest.starts_with("<!")) {
      ++depth;
    }
  }
  return depth > kMaxXmlNesting;
}

// The slips in an edited file that crash hwloc 2.9.
void check_objects(const std::string& path, std::string_view text) {
  constexpr std::size_t kNowhere = std::string_view::npos;
  const std::size_t root = text.find("<object");
  for (std::size_t at = root; at != kNowhere; at = text.find("<object", at)) {
    const std::string_view tag = text.substr(at, text.find('>', at) - at);
    const auto has = [&](const std::string& word) { return tag.find(word) != kNowhere; };
    const auto where = [&] {
      return fmt::format("{}:{}", path, 1 + std::ranges::count(text.substr(0, at), '\n'));
    };
    if (at == root && !has("Machine") && !has("System"))
      refuse(where(), "the first object must be a Machine");
    for (const std::string set : {"cpuset", "nodeset"}) {
      if (has(set + '=') && !has("complete_" + set))
        refuse(where(), fmt::format("an object with a {0} needs a complete_{0} too", set));
    }
    at += tag.size();
  }
}

}  // namespace

std::string read_xml_file(const std::string& path) {
  std::string text = read_file(path, kMaxXmlBytes, "a topology");
  const std::size_t root = text.find("<topology");
  if (root == std::string::npos) {
    refuse(path, "not an hwloc topology; `lstopo FILE.xml` writes one");
  }
  if (HWLOC_API_VERSION < 0x30000 && text.substr(root, 32).starts_with("<topology version=\"3")) {
    refuse(path,
           "hwloc 2 can't read version 3 of its XML; convert the file with hwloc 3's "
           "`lstopo -i FILE --export-xml-flags v2 NEW.xml`");
  }
  if (text.find("</topology") == std::string::npos) refuse(path, "it ends before </topology>");
  if (nests_too_deep(text)) refuse(path, fmt::format("nested more than {} deep", kMaxXmlNesting));
  check_objects(path, text);
  return text;
}

}  // namespace pmpiaccel::topology
