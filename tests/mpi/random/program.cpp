#include "random/program.h"

#include <nlohmann/json.hpp>

namespace mpitest {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Step, call, thread, comm, into, seed, bytes, peer,
                                                wide, in_place, type, op, send, recv, layouts,
                                                shifts, gpus, delays, late, colors, ways, ignores)

std::vector<std::string> fields_of(const Step& step) {
  const json defaults = Step{.call = step.call};
  const json values = step;
  std::vector<std::string> fields;
  for (const auto& field : values.items()) {
    if (field.value() != defaults[field.key()]) fields.push_back(field.key());
  }
  return fields;
}

Step without(const Step& step, const std::string& field) {
  json values = step;
  values.erase(field);
  return values.get<Step>();
}

std::string to_text(const Steps& steps) {
  std::string text;
  for (const Step& step : steps) {
    const json values = step;
    text += R"({"call":)" + values["call"].dump();
    for (const std::string& field : fields_of(step)) {
      text += ", " + json(field).dump() + ':' + values[field].dump();
    }
    text += "}\n";
  }
  return text;
}

Steps read_steps(std::istream& text) {
  Steps steps;
  for (std::string line; std::getline(text >> std::ws, line);) {
    steps.push_back(json::parse(line).get<Step>());
  }
  return steps;
}

}  // namespace mpitest
