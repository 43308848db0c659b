#include "tools/bench/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <utility>

namespace bench {
namespace {

template <typename Enum>
using Names = std::vector<std::pair<std::string, Enum>>;

const Names<Memory> kMemories{{"device", Memory::kDevice}, {"managed", Memory::kManaged},
                              {"pinned", Memory::kPinned}, {"heap", Memory::kHeap},
                              {"stack", Memory::kStack},   {"static", Memory::kStatic}};
const Names<Element> kElements{
    {"float", Element::kFloat}, {"double", Element::kDouble}, {"int", Element::kInt}};
const Names<Via> kVias{{"mpi", Via::kMpi}, {"staging", Via::kStaging}, {"nccl", Via::kNccl}};

template <typename Enum>
const std::string& name_in(const Names<Enum>& names, Enum value) {
  return std::ranges::find(names, value, &Names<Enum>::value_type::second)->first;
}

// CLI11's own transformer for enumerations shows their numbers in the help and in errors.
template <typename Enum>
CLI::Validator one_of(const Names<Enum>& names) {
  const auto to_number = [&names](std::string& text) {
    auto error = CLI::IsMember(names, CLI::ignore_case)(text);
    for (const auto& [name, value] : names)
      if (name == CLI::detail::to_lower(text)) text = std::to_string(static_cast<int>(value));
    return error;
  };
  return {to_number, CLI::IsMember(names).get_description()};
}

CLI::Option* as_size(CLI::Option* option) {
  constexpr std::size_t kLargest = std::size_t{1} << 40;
  return option->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(std::size_t{1}, kLargest).description(""))
      ->type_name("SIZE");
}

struct Sweep {
  std::size_t min = 8;
  std::size_t max = 0;
  double factor = 4;
};

std::vector<std::size_t> sizes_in(Sweep sweep, Memory memory) {
  if (sweep.max == 0)
    sweep.max = std::max<std::size_t>(sweep.min, has_fixed_room(memory) ? 2 << 10 : 32 << 20);
  if (sweep.min > sweep.max) throw CLI::ValidationError("--min is larger than --max");
  std::vector<std::size_t> sizes;
  for (auto size = sweep.min; size < sweep.max;) {
    sizes.push_back(size);
    size = static_cast<std::size_t>(std::ceil(static_cast<double>(size) * sweep.factor));
  }
  sizes.push_back(sweep.max);
  return sizes;
}

std::vector<const Call*> calls_named(const std::vector<std::string>& names) try {
  std::vector<const Call*> calls;
  calls.reserve(names.size());
  for (const std::string& name : names) calls.push_back(&call_named(CLI::detail::to_lower(name)));
  return calls;
} catch (const std::out_of_range& error) {
  throw Stop(kBadUsage, fmt::format("--calls: {} (see --list-calls)", error.what()));
}

[[noreturn]] void list_calls() {
  std::string text;
  for (const Call& call : all_calls()) text += call.name + '\n';
  throw Stop(0, text);
}

void declare_work(CLI::App& app, Options& options, Sweep& sweep) {
  const std::vector<std::string> usual{"allreduce", "iallreduce", "alltoallv-even"};
  options.calls = calls_named(usual);
  app.add_option_function<std::vector<std::string>>(
         "--calls", [&options](const auto& names) { options.calls = calls_named(names); },
         fmt::format("Calls to time, with commas between (default: {})", fmt::join(usual, ",")))
      ->delimiter(',')
      ->type_name("CALL");
  app.add_option("--memory", options.memory, "Where the buffers are (default: device)")
      ->transform(one_of(kMemories));
  app.add_option("--type", options.element, "Type of the elements (default: float)")
      ->transform(one_of(kElements));
  app.add_option("--via", options.via,
                 "Pass the buffers to MPI (the default), stage them by hand, or call NCCL by hand")
      ->transform(one_of(kVias));
  auto* list = as_size(app.add_option("--sizes", options.sizes, "Sizes, such as 8,1000,64K,4MiB"))
                   ->delimiter(',');
  as_size(app.add_option("--min", sweep.min, "First size of a sweep (default: 8)"))->excludes(list);
  as_size(app.add_option("--max", sweep.max, "Last size (default: 32M; 2K on stack or static)"))
      ->excludes(list);
  app.add_option("--factor", sweep.factor, "From each size to the next (default: 4)")
      ->check(CLI::Range(1.01, 1048576.0).description(""))
      ->excludes(list);
}

void declare_method(CLI::App& app, Options& options) {
  const auto count = CLI::Range(1, 1000000).description("");
  app.add_option("--samples", options.samples, "Samples for each median (default: 200)")
      ->check(count);
  app.add_option("--seconds", options.seconds,
                 "Take fewer, down to 5, where they would last longer than this (default: 0.5)")
      ->check(CLI::Range(0.0, 86400.0).description(""));
  app.add_option("--batch", options.batch,
                 "Calls in a sample (default: 128 on host memory up to 4K, otherwise 1)")
      ->check(count);
  as_size(app.add_option("--rotate", options.rotation_bytes,
                         "Memory that a rank's buffers rotate through (default: 256M)"));
  app.add_flag("--init-cuda", options.init_cuda, "Initialise CUDA even for host buffers");
  app.add_flag("--pointer-query", options.pointer_query,
               "Also time cuPointerGetAttributes on this kind of memory");
  app.add_flag("--against-pmpi", options.against_pmpi,
               "Interleave MPI_ and PMPI_ calls, to time whatever intercepts them");
  auto* overlap =
      app.add_flag("--overlap", options.overlap,
                   "Time each call alone, CPU work of that length alone, and the two together");
  app.add_flag("--first-call", options.first_call,
               "Time only the job's first call, and see what device memory it takes")
      ->excludes(overlap);
}

void declare_output(CLI::App& app, Options& options) {
  app.add_flag("--csv", options.csv, "Print CSV instead of a table");
  app.add_option("--name", options.implementation,
                 "The implementation's name in the output (default: the value of --via)");
  app.add_flag("--list-gpus", options.list_gpus, "Print the name of each GPU, and measure nothing");
  app.add_flag_callback("--list-calls", list_calls,
                        "Print the name of each call, and measure nothing");
}

void refuse_contradictions(const Options& options) {
  if (options.via != Via::kMpi && !is_on_gpu(options.memory))
    throw CLI::ValidationError("--via staging and --via nccl need device or managed memory");
  if (options.against_pmpi && is_on_gpu(options.memory))
    throw CLI::ValidationError("--against-pmpi needs --memory heap, stack, static or pinned");
  for (const Call* call : options.calls) {
    if (!call->uses_mpi() && !is_on_gpu(options.memory))
      throw CLI::ValidationError(call->name + " needs device or managed memory");
    if (call->uses_mpi() && options.via == Via::kNccl && !call->has(kInNccl))
      throw CLI::ValidationError("--via nccl has no " + call->name);
  }
  if (options.first_call && (!is_on_gpu(options.memory) || options.calls.front()->is_persistent()))
    throw CLI::ValidationError(
        "--first-call needs device or managed memory, and no persistent call");
  if (options.overlap && (options.via != Via::kMpi || options.against_pmpi ||
                          !std::ranges::all_of(options.calls, &Call::has_request)))
    throw CLI::ValidationError("--overlap needs nonblocking or persistent calls, by MPI alone");
}

}  // namespace

Options parse_options(int argc, char** argv) {
  CLI::App app{"Times MPI calls on host and GPU buffers, and checks every result.",
               "pmpiaccel-bench"};
  app.footer(
      "Start it with mpiexec. K, M and G are powers of 1024. A size is that of a reduction's\n"
      "whole vector, and otherwise of one message or block.");
  Options options;
  Sweep sweep;
  declare_work(app, options, sweep);
  declare_method(app, options);
  declare_output(app, options);
  try {
    app.parse(argc, argv);
    refuse_contradictions(options);
    if (std::isnan(sweep.factor) || std::isnan(options.seconds))  // passes any CLI::Range
      throw CLI::ValidationError("--factor and --seconds need numbers");
    if (options.sizes.empty()) options.sizes = sizes_in(sweep, options.memory);
  } catch (const CLI::CallForHelp&) {
    throw Stop(0, app.help());
  } catch (const CLI::ParseError& error) {
    throw Stop(kBadUsage, fmt::format("{} (see --help)", error.what()));
  }
  if (options.implementation.empty()) options.implementation = name_in(kVias, options.via);
  return options;
}

std::string_view name_of(Memory memory) { return name_in(kMemories, memory); }
std::string_view name_of(Element element) { return name_in(kElements, element); }

}  // namespace bench
