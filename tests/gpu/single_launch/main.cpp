// Times the allreduce kernels with all ranks in one cooperative launch on one GPU, where neither a
// link nor a time slice hides what they cost.
#include <dlfcn.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "sim.h"
#include "single_launch/all_ranks.h"
#include "single_launch/ranks.h"
#include "tools/bench/timing.h"

namespace single_launch {
namespace {

struct Options {
  std::vector<unsigned> ranks{2, 4, 8};
  std::vector<std::size_t> sizes{1 << 10, 64 << 20};
  std::size_t copy_bytes = 256 << 20;
  int samples = 200;
  bool csv = false;
};

void declare(CLI::App& app, Options& options) {
  const auto as_size = [](CLI::Option* option) {
    return option->transform(CLI::AsSizeValue(/*kb_is_1000=*/false))->check(CLI::PositiveNumber);
  };
  app.option_defaults()->always_capture_default();
  app.add_option("--ranks", options.ranks, "Numbers of ranks")
      ->delimiter(',')
      ->check(CLI::Range(2U, kMaxRanks));
  as_size(app.add_option("--sizes", options.sizes, "Sizes of the vector"))->delimiter(',');
  as_size(
      app.add_option("--copy", options.copy_bytes, "Size of the copy that gives the bandwidth"));
  app.add_option("--samples", options.samples, "For each median; at most 5 above 1 MiB")
      ->check(CLI::PositiveNumber);
  app.add_flag("--csv", options.csv, "Print the benchmark's CSV instead of a table");
}

// Bytes read plus bytes written, each second.
double copy_bandwidth(const Gpu& gpu, std::size_t bytes) {
  const DeviceMemory from(bytes);
  const DeviceMemory to(bytes);
  std::vector<double> seconds(9);
  for (double& sample : seconds) sample = time_copy(gpu, to.address(), from.address(), bytes);
  return 2 * static_cast<double>(bytes) / bench::median(seconds);
}

// Each rank reads its input and writes its output; all that it sends is written and then read.
double bytes_moved(const std::string& kernel, double ranks, double bytes) {
  const double sent = 2 * (ranks - 1) * (kernel == "oneshot" ? bytes : bytes / ranks);
  return ranks * 2 * (bytes + sent);
}

Times median_times(Ranks& ranks, const std::string& kernel, int samples) {
  ranks.allreduce(kernel);
  std::vector<double> allreduce;
  std::vector<double> empty;
  for (int sample = 0; sample < samples; ++sample) {
    const Times times = ranks.allreduce(kernel);
    allreduce.push_back(times.allreduce);
    empty.push_back(times.empty);
  }
  return {bench::median(allreduce), bench::median(empty)};
}

void measure(const Gpu& gpu, const Options& options, double bandwidth, unsigned count,
             std::size_t bytes) {
  Ranks ranks(gpu, count, bytes);
  const int samples = bytes > 1 << 20 ? std::min(options.samples, 5) : options.samples;
  for (const std::string kernel : {"oneshot", "twoshot", "ring"}) {
    const auto [allreduce, empty] = median_times(ranks, kernel, samples);
    const double limit = bytes_moved(kernel, count, static_cast<double>(bytes)) / bandwidth;
    if (options.csv) {
      for (const auto& [suffix, seconds] :
           {std::pair{"", allreduce}, {":empty", empty}, {":limit", limit}}) {
        fmt::print("{},1,{},single-launch{},{},{},{:.4f}\n", gpu.name, count, suffix, bytes, kernel,
                   seconds * 1e6);
      }
    } else {
      fmt::print("{:<8}{:>6}{:>12}{:>14.2f}{:>10.2f}{:>10.2f}{:>12.1f}\n", kernel, count, bytes,
                 allreduce * 1e6, empty * 1e6, allreduce / empty, 100 * limit / allreduce);
    }
    std::fflush(stdout);
  }
}

void run(const Options& options) {
  const Gpu gpu;
  if (SIM_FUNCTION(sim_calls) != nullptr) {
    fmt::print("# This is the SIMULATOR: results are checked, and the times are meaningless.\n");
  }
  const double bandwidth = copy_bandwidth(gpu, options.copy_bytes);
  fmt::print("# {}: a copy reads and writes {:.1f} GB/s\n", gpu.name, bandwidth / 1e9);
  if (!options.csv) {
    fmt::print("{:<8}{:>6}{:>12}{:>14}{:>10}{:>10}{:>12}\n", "kernel", "ranks", "bytes",
               "microseconds", "empty", "ratio", "% of copy");
  }
  for (const unsigned ranks : options.ranks) {
    for (const std::size_t bytes : options.sizes) measure(gpu, options, bandwidth, ranks, bytes);
  }
}

}  // namespace
}  // namespace single_launch

int main(int argc, char** argv) try {
  CLI::App app{"Times oneshot, twoshot and ring with all ranks in one launch, and checks them."};
  single_launch::Options options;
  single_launch::declare(app, options);
  CLI11_PARSE(app, argc, argv);
  single_launch::run(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "single-launch: %s\n", error.what());
  return 1;
}
