#include "exec/survey.h"

#include <sched.h>
#include <unistd.h>

#include <numeric>

#include "base/hash.h"
#include "exec/threads.h"
#include "topology/bus_id.h"
#include "topology/hardware.h"
#include "topology/nvml.h"

namespace pmpiaccel::exec {
namespace {

using plan::Machine;
using Access = plan::Answer::Access;

// Where one rank stands in a survey.
struct Surveyor {
  Lane& lane;
  std::vector<int> lane_ranks;  // of the machine's ranks
  int own = 0;                  // among the machine's ranks
};

// Null if hwloc fails.
const topology::Hardware* this_hardware() {
  static const topology::Hardware* const hardware = []() -> topology::Hardware* {
    try {
      return new topology::Hardware(topology::Hardware::of_this_machine());  // may outlive exit
    } catch (const Error& error) {
      log(LogLevel::warn, "going on without the PCIe tree: {}", error.what());
      return nullptr;
    }
  }();
  return hardware;
}

// Whatever asks the system may take long enough to starve the MPI, so another thread does it.
Task learn(Machine& machine, std::function<void(Machine&)> ask) {
  std::function<Machine()> on_copy = [copy = machine, ask = std::move(ask)]() mutable {
    succeeds(LogLevel::info, "a model of the machine", nullptr, [&] { ask(copy); });
    return copy;
  };
  std::future<Machine> learnt = offload(std::move(on_copy));
  co_await until([&] { return is_ready(learnt); });
  machine = learnt.get();
}

// Where ranks differ, the first that has an answer counts.
Task pool_answers(const Surveyor& self, Machine& machine) {
  std::vector<plan::Answer> own;
  for (const auto& row : machine.answers) own.insert(own.end(), row.begin(), row.end());
  std::vector<plan::Answer> all;
  co_await self.lane.all_gather(std::span<const plan::Answer>(own), all);
  for (std::size_t pair = 0; pair < own.size(); ++pair) {
    plan::Answer& answer = machine.answers[pair / machine.gpus.size()][pair % machine.gpus.size()];
    answer = {};
    for (const int rank : self.lane_ranks) {
      if (answer.access == Access::unknown) answer = all[rank * own.size() + pair];
    }
  }
}

std::vector<int> gpus_with_unseen_pairs(const Machine& machine) {
  std::vector<int> gpus;
  for (int a = 0; a < machine.gpu_count(); ++a) {
    bool unseen = false;
    for (int b = 0; b < a; ++b) {
      unseen |= machine.answers[a][b].access == Access::unknown &&
                machine.answers[b][a].access == Access::unknown;
    }
    if (unseen) gpus.push_back(a);
  }
  return gpus;
}

// Each rank asks about its own GPU, and then about pairs whose ranks don't see each other's.
Task ask_drivers(const Surveyor& self, Machine& machine) {
  std::vector<int> gpus{machine.ranks[self.own].gpu};
  std::erase(gpus, -1);
  const bool has_gpu = !gpus.empty();
  for (int round = 0; round < 2; ++round) {
    std::function<void(Machine&)> ask = [gpus](Machine& copy) {
      for (const int gpu : gpus) ask_driver(copy, gpu);
    };
    if (has_gpu) co_await learn(machine, std::move(ask));
    co_await pool_answers(self, machine);
    gpus = gpus_with_unseen_pairs(machine);
    if (gpus.empty()) break;
  }
}

// Whether ranks that share a GPU might be bound to different NUMA domains.
Task leaders_in_doubt(const Surveyor& self, const Machine& machine, bool& in_doubt) {
  const auto has_gpu = [](const plan::Process& process) { return process.gpu >= 0; };
  if (std::ranges::count_if(machine.ranks, has_gpu) == machine.gpu_count()) co_return;
  const cpu_set_t cpus = topology::own_cpus();
  const std::size_t own =
      topology::may_have_several_numa_domains() ? hash_bytes(&cpus, sizeof cpus) : 0;
  std::vector<std::size_t> bindings;
  co_await self.lane.all_gather(own, bindings);
  const std::vector<int> firsts = plan::leaders_of(machine);
  for (std::size_t rank = 0; rank < machine.ranks.size(); ++rank) {
    if (!has_gpu(machine.ranks[rank])) continue;
    const int first = firsts[machine.ranks[rank].gpu];
    in_doubt |= bindings[self.lane_ranks[rank]] != bindings[self.lane_ranks[first]];
  }
}

// Each rank describes only itself and its own GPU, to which it is sure to have access.
Task locate(const Surveyor& self, Machine& machine, bool with_nvml) {
  const int gpu = machine.ranks[self.own].gpu;
  std::function<void(Machine&)> ask = [gpu, rank = self.own, with_nvml](Machine& copy) {
    if (const topology::Hardware* hardware = this_hardware()) {
      hardware->describe(copy, gpu);
      copy.ranks[rank].numa_domain = hardware->numa_domain_of(topology::own_cpus());
    }
    if (with_nvml) topology::ask_nvml(copy, gpu);
  };
  if (gpu >= 0) co_await learn(machine, std::move(ask));

  struct Findings {
    plan::Process process;
    plan::Gpu gpu;
  };
  const int row = std::max(gpu, 0);
  const Findings own{machine.ranks[self.own], machine.gpus[row]};
  std::vector<Findings> findings;
  co_await self.lane.all_gather(own, findings);
  std::vector<plan::Width> nvlinks;
  co_await self.lane.all_gather(std::span<const plan::Width>(machine.nvlinks[row]), nvlinks);

  // Backwards, so that the first rank on each GPU has the last word.
  const std::size_t gpus = machine.gpus.size();
  for (std::size_t rank = machine.ranks.size(); rank-- > 0;) {
    const std::size_t from = self.lane_ranks[rank];
    const plan::Process process = machine.ranks[rank] = findings[from].process;
    if (process.gpu < 0) continue;
    machine.gpus[process.gpu] = findings[from].gpu;
    std::copy_n(&nvlinks[from * gpus], gpus, machine.nvlinks[process.gpu].begin());
  }
}

}  // namespace

void ask_driver(Machine& machine, int from) {
  const auto visible = gpu::visible_devices();
  const auto find = [&](int gpu) {
    return std::ranges::find(visible, machine.gpus[gpu].uuid,
                             [](const auto& device) { return device.name.uuid_hash; });
  };
  const auto source = find(from);
  for (int to = 0; source != visible.end() && to < machine.gpu_count(); ++to) {
    const auto target = find(to);
    if (to == from || target == visible.end()) continue;
    const gpu::PeerFacts facts = gpu::peer_facts(source->device, target->device);
    const Access link = facts.nvlink ? Access::nvlink : Access::pcie;
    machine.answers[from][to] = {
        facts.reachable ? link : Access::none,
        static_cast<std::uint8_t>(std::clamp(facts.performance_rank, 0, 255))};
  }
}

std::vector<int> lane_ranks(const Lane& lane) {
  std::vector<int> ranks(lane.members().size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::sort(ranks, {}, [&](int rank) { return lane.members()[rank]; });
  return ranks;
}

Task survey(Lane& lane, const std::vector<Member>& members, Machine& machine) {
  Surveyor self{lane, lane_ranks(lane)};
  machine = {};
  for (const int rank : self.lane_ranks) {
    if (rank == lane.rank()) self.own = static_cast<int>(machine.ranks.size());
    const gpu::DeviceName& name = members[rank].device;
    const int gpu = members[rank].endpoint.context_id == 0
                        ? -1
                        : machine.add_gpu(name.uuid_hash, topology::read_bus_id(name.bus_id));
    machine.ranks.push_back({gpu});
  }

  if (machine.gpu_count() > 1) co_await ask_drivers(self, machine);
  const bool links_in_doubt = !plan::answers_suffice(machine);
  bool in_doubt = links_in_doubt;
  if (!in_doubt) co_await leaders_in_doubt(self, machine, in_doubt);
  if (in_doubt) co_await locate(self, machine, links_in_doubt);
}

}  // namespace pmpiaccel::exec
