// A Document's tables as JSON.
#include <nlohmann/json.hpp>

#include "tools/command/report_render.h"

namespace pmpiaccel::command::report {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const Value& value) {
  return std::visit(Overloaded{[](std::monostate) { return Json(); },
                               [](const auto& known) { return Json(known); }},
                    value);
}

Json row_json(const Table& table, const std::vector<Value>& row) {
  Json object;
  for (const auto& [key, value] : table.common) object[key] = json_of(value);
  for (std::size_t at = 0; at < row.size(); ++at) {
    const Column& column = table.columns[at];
    (column.group.empty() ? object : object[column.group])[column.key] = json_of(row[at]);
  }
  return object;
}

}  // namespace

std::string as_json(const Document& document) {
  Json whole{{"format", 1}, {"kind", document.kind}};
  for (const Block& block : document.blocks) {
    const Table* table = std::get_if<Table>(&block);
    if (table == nullptr) continue;
    Json& list = whole.emplace(table->key, Json::array()).first.value();
    for (const auto& row : table->rows) list.push_back(row_json(*table, row));
  }
  // In ASCII, so that no control character reaches a terminal.
  return whole.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace pmpiaccel::command::report
