// The explanation, for people.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/sizes.h"
#include "tools/command/explain.h"
#include "topology/bus_id.h"

namespace pmpiaccel::command {
namespace {

using Others = decltype(Verdict::others);

std::string counted(std::size_t count, std::string_view thing) {
  return fmt::format("{} {}{}", count, thing, count == 1 ? "" : "s");
}

std::string nvlinks_of(const JobNode& node, int gpu) {
  std::vector<std::string> ends;
  const plan::Machine& machine = node.machine;
  const plan::Width to_nvswitch = machine.gpus[gpu].to_nvswitch;
  if (to_nvswitch) ends.push_back(fmt::format("NVSwitch ({})", name_of(to_nvswitch)));
  std::map<plan::Width, std::vector<int>, std::greater<>> peers;
  for (int peer = 0; peer < machine.gpu_count(); ++peer) {
    if (peer == gpu || (to_nvswitch && !machine.nvlinks[gpu][peer])) continue;
    const plan::Way way = way_between(machine, gpu, peer);
    if (way.via == plan::Way::Via::nvlink) peers[way.width].push_back(node.labels[peer].number);
  }
  for (const auto& [width, numbers] : peers) {
    ends.push_back(fmt::format("GPU {}{}", fmt::join(numbers, " "),
                               width ? fmt::format(" ({})", name_of(width)) : ""));
  }
  return ends.empty() ? "" : fmt::format("  NVLink to {}", fmt::join(ends, ", "));
}

std::string limits_of(const JobNode& node, int gpu) {
  if (node.machine.gpus[gpu].mig) return "  MIG instance";
  std::vector<int> cut_off;
  for (int peer = 0; peer < node.machine.gpu_count(); ++peer) {
    if (peer != gpu && way_between(node.machine, gpu, peer).via == plan::Way::Via::none)
      cut_off.push_back(node.labels[peer].number);
  }
  return cut_off.empty() ? "" : fmt::format("  no access to GPU {}", fmt::join(cut_off, " "));
}

bool one_model(const JobNode& node) {
  return std::ranges::count(node.labels, node.labels.front().model, &JobNode::Label::model) ==
         std::ssize(node.labels);
}

// `gpus` share their first `depth` parts, and are sorted by their sites. Parts that lead to the
// same GPUs share a line.
std::string tree_text(const JobNode& node, std::span<const int> gpus, std::size_t depth,
                      int indent) {
  const auto parts = [&](int gpu) { return node.machine.gpus[gpu].site.parts().subspan(depth); };
  std::string text;
  for (auto first = gpus.begin(); first != gpus.end();) {
    text += std::string(indent, ' ');
    const auto own = parts(*first);
    if (own.empty()) {
      const int gpu = *first++;
      const JobNode::Label& label = node.labels[gpu];
      text += fmt::format("GPU {:<{}}  {}{}  {}{}{}\n", label.number, node.all_gpus > 10 ? 2 : 1,
                          topology::bus_id_text(node.machine.gpus[gpu].bus),
                          one_model(node) ? "" : "  " + label.model, ranks_text(node, gpu),
                          nvlinks_of(node, gpu), limits_of(node, gpu));
      continue;
    }
    const auto last =
        std::find_if(first, gpus.end(), [&](int gpu) { return parts(gpu)[0] != own[0]; });
    const std::span shared(own.begin(), std::ranges::mismatch(own, parts(last[-1])).in1);
    std::vector<std::string> names;
    for (const plan::Part& part : shared) names.push_back(name_of(part));
    text += fmt::format("{}\n", fmt::join(names, ", "));
    text += tree_text(node, {first, last}, depth + shared.size(), indent + 2);
    first = last;
  }
  return text;
}

std::string machine_text(const JobNode& node) {
  const bool named = !node.labels.empty() && one_model(node) && !node.labels[0].model.empty();
  std::string text =
      fmt::format("{}: {}, {}, {}{}\n", node.source, counted(node.sockets, "socket"),
                  counted(node.numa_domains, "NUMA domain"), counted(node.all_gpus, "GPU"),
                  named ? fmt::format(" ({})", node.labels[0].model) : "");
  std::vector<int> gpus(node.labels.size());
  std::iota(gpus.begin(), gpus.end(), 0);
  std::ranges::sort(gpus, {}, [&](int gpu) {
    const auto parts = node.machine.gpus[gpu].site.parts();
    return std::pair(std::vector(parts.begin(), parts.end()), node.labels[gpu].number);
  });
  text += tree_text(node, gpus, 0, 2);
  for (const std::string& note : node.notes) text += note + '\n';
  return text;
}

std::string ring_text(const JobNode& node) {
  const std::vector<int> ring = gpu_ring(node.machine);
  if (ring.empty()) return fmt::format("none: {}", plan::kNoRing->text);
  std::vector<int> numbers;
  std::map<plan::Way::Via, int> hops;
  for (std::size_t i = 0; i < ring.size(); ++i) {
    numbers.push_back(node.labels[ring[i]].number);
    ++hops[way_between(node.machine, ring[i], ring[(i + 1) % ring.size()]).via];
  }
  std::vector<std::string> kinds;
  kinds.reserve(hops.size());
  for (const auto& [via, count] : hops)
    kinds.push_back(fmt::format("{} {}", counted(count, "hop"), name_of(via)));
  return fmt::format("GPU {} ({})", fmt::join(numbers, " "), fmt::join(kinds, ", "));
}

std::string job_text(const JobNode& node) {
  std::string text =
      fmt::format("Job:     {} on {}", counted(node.ranks, "rank"), counted(node.nodes, "node"));
  if (node.nodes > 1) {
    text += fmt::format(", {}{} on each", node.ranks % node.nodes == 0 ? "" : "up to ",
                        node.machine.ranks.size());
  }
  text += node.has_nccl ? "\n" : ", without NCCL\n";
  if (node.machine.gpu_count() < 2) return text;
  constexpr std::array kMeanings{
      "NVLink joins all pairs of GPUs", "PCIe joins all pairs, under one socket",
      "some pairs are slower than others, or cross sockets", "some pairs have no peer access"};
  const plan::Fabric fabric = fabric_of(node.machine);
  return text + fmt::format("Fabric:  {} ({})\nRing:    {}\n", name_of(fabric),
                            kMeanings[index_of(fabric)], ring_text(node));
}

// A bound is given by the rounder of the two sizes beside it.
std::string lower_bound_text(std::int64_t first) {
  return first % 1024 == 1 ? "above " + write_size(first - 1) : "from " + write_size(first);
}

std::string upper_bound_text(std::int64_t next) {
  return next % 1024 == 1 ? "up to " + write_size(next - 1) : "below " + write_size(next);
}

std::string choices_text(std::vector<SizeRange> ranges) {
  const auto choice = [](const SizeRange& range) {
    return std::pair(range.verdict.route, range.verdict.reason);
  };
  ranges.erase(std::ranges::unique(ranges, {}, choice).begin(), ranges.end());
  std::string text;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    std::string sizes = i == 0 ? "any size" : lower_bound_text(ranges[i].from);
    if (i + 1 < ranges.size()) sizes = upper_bound_text(ranges[i + 1].from);
    const Verdict& verdict = ranges[i].verdict;
    const std::string lead =
        verdict.in_place_of ? fmt::format("in place of {}: ", name_of(*verdict.in_place_of)) : "";
    text += fmt::format("  {:<12} {:<13} {}{}\n", sizes,
                        verdict.route ? name_of(*verdict.route) : "an error", lead, verdict.reason);
  }
  return text;
}

// Empty where the route is taken, or could be.
std::string objection_to(Route route, const Verdict& verdict) {
  const auto found = std::ranges::find(verdict.others, route, &Others::value_type::first);
  return found != verdict.others.end() ? found->second : "";
}

// One line for the routes that meet one objection at the same sizes.
std::string objections_text(std::span<const SizeRange> ranges) {
  // Where the choice's reason rules out all the others, it needn't be repeated.
  const auto is_plain = [](const SizeRange& range) {
    const Verdict& verdict = range.verdict;
    return std::ranges::count(verdict.others, verdict.reason, &Others::value_type::second) ==
           std::ssize(verdict.others);
  };
  ranges = {std::ranges::find_if_not(ranges, is_plain), ranges.end()};

  std::map<std::pair<std::string, std::string>, std::vector<std::string_view>> lines;
  for (std::size_t index = 0; index < kRouteNames.size(); ++index) {
    const auto objection = [&](const SizeRange& range) {
      return objection_to(static_cast<Route>(index), range.verdict);
    };
    for (auto first = ranges.begin(), last = first; first != ranges.end(); first = last) {
      while (last != ranges.end() && objection(*last) == objection(*first)) ++last;
      if (objection(*first).empty()) continue;
      std::string sizes = first != ranges.begin() ? ' ' + lower_bound_text(first->from) : "";
      if (last != ranges.end()) sizes += ' ' + upper_bound_text(last->from);
      lines[{sizes, objection(*first)}].push_back(kRouteNames[index]);
    }
  }
  std::string text;
  for (const auto& [why, routes] : lines) {
    text += fmt::format("    not {}{}: {}\n", fmt::join(routes, ", "), why.first, why.second);
  }
  return text;
}

}  // namespace

std::string name_of(const plan::Part& part) {
  switch (part.kind) {
    case plan::Part::Kind::socket:
      return fmt::format("socket {}", part.id);
    case plan::Part::Kind::numa_domain:
      return fmt::format("NUMA domain {}", part.id);
    case plan::Part::Kind::host_bridge:
      return fmt::format("host bridge {:04x}:{:02x}", part.id >> 16, part.id >> 8 & 0xff);
    case plan::Part::Kind::pci_switch:
      break;
  }
  return "switch " + topology::bus_id_text(part.id);
}

std::string name_of(plan::Width width) {
  if (width.megabytes_per_second == 0) return counted(width.lanes, "link");
  return fmt::format("{:g} GB/s", width.megabytes_per_second / 1000.0);
}

std::string_view name_of(plan::Way::Via via) {
  constexpr std::array kNames{"over NVLink",          "through a switch", "through a host bridge",
                              "within a NUMA domain", "within a socket",  "across the machine",
                              "without peer access"};
  return kNames[index_of(via)];
}

std::string ranks_text(const JobNode& node, int gpu) {
  const std::vector<int> ranks = node.ranks_on(gpu);
  if (ranks.size() > 4) return fmt::format("ranks {} {} ... {}", ranks[0], ranks[1], ranks.back());
  return fmt::format("rank{} {}", ranks.size() > 1 ? "s" : "", fmt::join(ranks, " "));
}

std::string as_text(const JobNode& node, const KindOfReduction& reduction,
                    const std::vector<CallRoutes>& calls) {
  std::string text = machine_text(node);
  if (node.labels.empty()) return text;
  text += '\n' + job_text(node);
  for (auto call = calls.begin(); call != calls.end();) {
    const auto last = std::find_if(call, calls.end(), [&](const CallRoutes& other) {
      return other.collective != call->collective || other.ranges != call->ranges;
    });
    std::vector<const char*> names;
    std::transform(call, last, std::back_inserter(names),
                   [](const CallRoutes& one) { return one.call; });
    const bool reduces = call->collective == Collective::allreduce;
    text += fmt::format("\n{}, {}\n{}{}", fmt::join(names, " and "),
                        reduces ? fmt::format("by bytes, for {}", reduction.meaning)
                                : "by the bytes of the largest block",
                        choices_text(call->ranges), objections_text(call->ranges));
    call = last;
  }
  return text +
         "\nWhere nothing is said against a route, it could serve too, but comes later in line.\n";
}

}  // namespace pmpiaccel::command
