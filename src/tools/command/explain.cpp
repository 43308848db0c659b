// pmpiaccel explain: its command line, and its JSON.
#include "tools/command/explain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "plan/tuning_file.h"
#include "tools/command/subcommand.h"
#include "topology/bus_id.h"

namespace pmpiaccel::command {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMaxListedGpus = 1024;

constexpr KindOfReduction kReductions[] = {
    {"float", "a sum of floats", true, true, true},
    {"integer", "a sum of integers", true, true, false},
    {"bitwise", "a bitwise operation", true, false, false},
    {"user", "a user's operation", false, false, false},
};

constexpr const char* kFooter =
    R"(Routes are those for contiguous device buffers. PMPIACCEL_ROUTE, _STRICT, _REPRODUCIBLE, _TUNING
and _ENABLE count as they would in a job. Ranks fill the nodes in blocks, and take a node's GPUs in
turn, so more ranks than GPUs share them.

Examples:
  pmpiaccel explain
  lstopo node.xml       (on a GPU node; the next three need no GPU)
  pmpiaccel explain --xml node.xml --nodes 64 --ranks 1024
  PMPIACCEL_ROUTE=ring pmpiaccel explain --xml node.xml --gpus 0,2,5 --no-nccl
  pmpiaccel explain --xml node.xml --graphviz | dot -Tsvg >node.svg)";

struct Options {
  JobShape shape;
  std::string reduction = kReductions[0].name;
  std::optional<std::string> tuning;
  bool graphviz = false;
  bool json = false;
};

Json to_json(plan::Width width) {
  if (width.megabytes_per_second > 0) return {{"megabytes_per_second", width.megabytes_per_second}};
  return width ? Json{{"links", width.lanes}} : Json();
}

Json gpu_json(const JobNode& node, int gpu) {
  const plan::Gpu& facts = node.machine.gpus[gpu];
  Json site = Json::array();
  for (const plan::Part& part : facts.site.parts()) site.push_back(name_of(part));
  Json peers = Json::array();
  for (int peer = 0; peer < node.machine.gpu_count(); ++peer) {
    if (peer == gpu) continue;
    constexpr std::array kVias{"nvlink", "pci_switch", "host_bridge", "numa_domain",
                               "socket", "machine",    "none"};
    const plan::Way way = way_between(node.machine, gpu, peer);
    peers.push_back({{"gpu", node.labels[peer].number},
                     {"via", kVias[index_of(way.via)]},
                     {"width", to_json(way.width)}});
  }
  return {{"gpu", node.labels[gpu].number},
          {"bus_id", topology::bus_id_text(facts.bus)},
          {"model", node.labels[gpu].model},
          {"mig", facts.mig},
          {"site", site},
          {"ranks", node.ranks_on(gpu)},
          {"peers", peers}};
}

Json call_json(const CallRoutes& call) {
  Json ranges = Json::array();
  for (const auto& [from, verdict] : call.ranges) {
    Json others = Json::object();
    for (const auto& [route, why] : verdict.others)
      others[std::string(name_of(route))] = why.empty() ? Json() : Json(why);
    ranges.push_back(
        {{"from_bytes", from},
         {"route", verdict.route ? Json(name_of(*verdict.route)) : Json()},
         {"reason", verdict.reason},
         {"in_place_of", verdict.in_place_of ? Json(name_of(*verdict.in_place_of)) : Json()},
         {"others", others}});
  }
  return {{"call", call.call}, {"ranges", ranges}};
}

std::string as_json(const JobNode& node, const KindOfReduction& reduction,
                    const std::vector<CallRoutes>& calls) {
  Json whole{{"format", 1},
             {"source", node.source},
             {"notes", node.notes},
             {"sockets", node.sockets},
             {"numa_domains", node.numa_domains},
             {"nodes", node.nodes},
             {"ranks", node.ranks},
             {"nccl", node.has_nccl},
             {"gpus", Json::array()},
             {"fabric", node.labels.empty() ? Json() : Json(name_of(fabric_of(node.machine)))},
             {"ring", Json::array()},
             {"reduction", reduction.name},
             {"calls", Json::array()}};
  for (int gpu = 0; gpu < node.machine.gpu_count(); ++gpu)
    whole["gpus"].push_back(gpu_json(node, gpu));
  for (const int gpu : gpu_ring(node.machine)) whole["ring"].push_back(node.labels[gpu].number);
  for (const CallRoutes& call : calls) whole["calls"].push_back(call_json(call));
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string explanation(const Options& options) {
  const SettingsReading reading = read_settings(environ);
  if (!reading.error.empty()) throw Error(reading.error);
  for (const std::string& warning : reading.warnings) complain(warning);
  const std::string path = options.tuning.value_or(reading.settings.tuning);
  const plan::Tuning tuning = path.empty() ? plan::Tuning() : plan::read_tuning_file(path);

  const JobNode node = describe_job(options.shape);
  if (options.graphviz) {
    for (const std::string& note : node.notes) complain(note);
    return as_graphviz(node);
  }
  const KindOfReduction& reduction =
      *std::ranges::find(kReductions, options.reduction, &KindOfReduction::name);
  const std::vector<CallRoutes> calls = routes_of(node, reduction, reading.settings, tuning);
  return (options.json ? as_json : as_text)(node, reduction, calls);
}

}  // namespace

Action declare_explain(CLI::App& subcommand) {
  const auto options = std::make_shared<Options>();
  JobShape& shape = options->shape;
  std::vector<std::string> reductions;
  for (const KindOfReduction& kind : kReductions) reductions.emplace_back(kind.name);

  subcommand.add_option("--xml", shape.xml, "A node as hwloc XML, in place of this machine")
      ->option_text("FILE");
  subcommand.add_option("--nodes", shape.nodes, "Nodes in the job, all alike (default: 1)")
      ->check(CLI::Range(1, kMaxJobRanks))
      ->option_text("N");
  subcommand
      .add_option("--ranks", shape.ranks, "Ranks in the whole job (default: one for each GPU)")
      ->check(CLI::Range(1, kMaxJobRanks))
      ->option_text("N");
  subcommand
      .add_option("--gpus", shape.gpus, "The GPUs that each node uses, as in 0,2 (default: all)")
      ->delimiter(',')
      ->expected(1, kMaxListedGpus)
      ->check(CLI::Range(0, int{kMaxListedGpus}))
      ->option_text("LIST");
  subcommand.add_flag("--no-nccl", shape.no_nccl, "As if NCCL were not installed");
  subcommand
      .add_option(
          "--reduction", options->reduction,
          fmt::format("One of {} (default: {})", fmt::join(reductions, ", "), options->reduction))
      ->check(CLI::IsMember(reductions))
      ->option_text("KIND");
  subcommand.add_option("--tuning", options->tuning, "A tuning file, in place of PMPIACCEL_TUNING")
      ->option_text("FILE");
  CLI::Option* graphviz = subcommand.add_flag("--graphviz", options->graphviz,
                                              "Draw the machine and the ring, for dot");
  subcommand.add_flag("--json", options->json, "Print JSON")->excludes(graphviz)->option_text(" ");
  graphviz->option_text(" ");
  subcommand.footer(kFooter);

  return [options] {
    try {
      std::fputs(explanation(*options).c_str(), stdout);
    } catch (const BadShape& error) {
      throw CLI::ValidationError(error.what());
    }
    return kSucceeded;
  };
}

}  // namespace pmpiaccel::command
