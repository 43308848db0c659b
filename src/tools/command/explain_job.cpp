// Builds the model that the ranks of a job would, in one process.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "exec/survey.h"
#include "kernels/workspace.h"
#include "tools/command/explain.h"
#include "tools/command/installed.h"
#include "tools/command/report_text.h"
#include "topology/hardware.h"
#include "topology/nvml.h"

namespace pmpiaccel::command {
namespace {

constexpr std::size_t kMaxGpus = 256;

void place_ranks(JobNode& node, const JobShape& shape, const std::vector<FoundGpu>& all) {
  std::vector<int> used = shape.gpus;
  if (used.empty()) {
    used.resize(all.size());
    std::iota(used.begin(), used.end(), 0);
  }
  if (const int highest = std::ranges::max(used); highest >= node.all_gpus) {
    throw BadShape(
        fmt::format("--gpus: there is no GPU {}; the last is {}", highest, all.size() - 1));
  }
  node.ranks = shape.ranks.value_or(shape.nodes * static_cast<int>(used.size()));
  if (node.ranks > kMaxJobRanks) {
    throw BadShape(
        fmt::format("--nodes: that is {} ranks, and the limit is {}", node.ranks, kMaxJobRanks));
  }
  if (node.ranks < shape.nodes) throw BadShape("--ranks: each node needs at least one rank");
  const int on_node = (node.ranks + shape.nodes - 1) / shape.nodes;
  if (on_node > static_cast<int>(kernels::kMaxNodeRanks)) {
    throw BadShape(fmt::format("--ranks: that is {} on a node, and the limit is {}", on_node,
                               kernels::kMaxNodeRanks));
  }
  for (int rank = 0; rank < on_node; ++rank) {
    const int number = used[rank % used.size()];
    const int gpu = node.machine.add_gpu(all[number].uuid, all[number].bus);
    if (gpu == std::ssize(node.labels)) node.labels.push_back({number});
    node.machine.ranks.push_back({gpu});
  }
}

void look_for_nccl(JobNode& node) {
  const Finding nccl = find_nccl();
  node.has_nccl = nccl.state == State::ok;
  if (!node.has_nccl)
    node.notes.push_back("No NCCL, unless the program brings one: " + nccl.detail);
}

}  // namespace

std::vector<int> JobNode::ranks_on(int gpu) const {
  std::vector<int> on_gpu;
  for (int rank = 0; rank < std::ssize(machine.ranks); ++rank) {
    if (machine.ranks[rank].gpu == gpu) on_gpu.push_back(rank);
  }
  return on_gpu;
}

JobNode describe_job(const JobShape& shape) {
  using topology::Hardware;
  const Hardware hardware = shape.xml ? Hardware::of_file(*shape.xml) : Hardware::of_this_machine();
  JobNode node{.source = shape.xml.value_or("this machine"),
               .sockets = hardware.sockets(),
               .numa_domains = hardware.numa_domains(),
               .nodes = shape.nodes,
               .has_nccl = !shape.no_nccl};

  std::vector<FoundGpu> all = shape.xml ? std::vector<FoundGpu>() : find_driver().gpus;
  const bool with_driver = !all.empty();
  if (!with_driver) {
    if (!shape.xml) node.notes.emplace_back("No CUDA driver here, or it finds no GPU.");
    for (const plan::BusId bus : hardware.gpus()) all.push_back({bus, bus});
  }
  if (all.size() > kMaxGpus) {
    throw Error(fmt::format("{}: more than {} GPUs in one node", node.source, kMaxGpus));
  }
  node.all_gpus = static_cast<int>(all.size());
  if (all.empty()) {
    node.notes.emplace_back(
        "Without an NVIDIA GPU every call goes straight to the MPI. To see a GPU node, run\n"
        "`lstopo node.xml` on it, and then `pmpiaccel explain --xml node.xml` anywhere.");
    return node;
  }

  place_ranks(node, shape, all);
  plan::Machine& machine = node.machine;
  for (int gpu = 0; gpu < machine.gpu_count(); ++gpu) {
    hardware.describe(machine, gpu);
    node.labels[gpu].model = report::printable(hardware.model_of(machine.gpus[gpu].bus), 80);
    if (!with_driver) continue;
    exec::ask_driver(machine, gpu);
    topology::ask_nvml(machine, gpu);
  }
  if (with_driver && node.has_nccl) look_for_nccl(node);
  if (node.has_nccl && std::ranges::any_of(machine.gpus, &plan::Gpu::mig)) {
    node.notes.emplace_back("If NCCL refuses MIG instances, routes are as with --no-nccl.");
  }
  if (!with_driver && machine.gpu_count() > 1 && fabric_of(machine) != plan::Fabric::nvlink) {
    const bool has_matrix = std::ranges::any_of(machine.gpus, &plan::Gpu::nvlinks_known);
    node.notes.push_back(
        fmt::format("Only a driver can tell of peer access over PCIe; it is assumed.{}",
                    has_matrix ? "" : "\nNVLink shows only if hwloc was built with NVML."));
  }
  return node;
}

}  // namespace pmpiaccel::command
