// pmpiaccel tune: times every route under the user's launcher, and writes the fastest to a file.
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/sizes.h"
#include "base/text.h"
#include "plan/tuning_file.h"
#include "tools/bench/timing.h"
#include "tools/command/route_timer.h"
#include "tools/command/subcommand.h"
#include "tools/command/tune_output.h"

namespace pmpiaccel::command {
namespace {

constexpr std::int64_t kLargestBytes = std::int64_t{4} << 30;
// A buffer that has a block for each rank may pass --max only up to this.
constexpr std::int64_t kBlocksBufferBytes = 256 << 20;
constexpr double kMostSecondsForOneTime = 0.25;

bool has_blocks(Collective collective) {
  return !reduces(collective) && collective != Collective::bcast;
}

struct TuneOptions {
  std::string output = "pmpiaccel-tuning.toml";
  std::set<Collective> calls{Collective::allreduce, Collective::alltoallv};
  std::int64_t min = kSmallestTunedBytes;
  std::int64_t max = 64 << 20;
  int seconds = 120;
  int samples = 50;
  bool json = false;
};

class Tuner {
 public:
  Tuner(const bench::Job& job, const TuneOptions& options) : job_(job), options_(options) {}

  void run() {
    if (job_.ranks() < 2) {
      throw bench::Stop(kBadUsage,
                        "tune needs two ranks or more: start it with the MPI's launcher, as in "
                        "mpiexec -n 8 pmpiaccel tune");
    }
    std::optional<TuningOutput> output;
    on_first_rank([&] { output.emplace(options_.output); });
    bench::require_gpu(job_);
    const bench::GpusInUse gpus = bench::use_gpu(job_);
    machine_ = fmt::format("{} ranks, {} x {:?}, {} node{}", job_.ranks(), gpus.count, gpus.name,
                           job_.nodes(), job_.nodes() == 1 ? "" : "s");
    plan_steps();
    measure();
    on_first_rank([&] { write(*output); });
  }

 private:
  struct Step {
    Collective collective;
    std::int64_t bytes;
  };

  template <class Work>
  void on_first_rank(Work work) const {
    std::string trouble;
    try {
      if (job_.rank() == 0) work();
    } catch (const Error& error) {
      trouble = error.what();
    }
    if (job_.largest(trouble.empty() ? 0 : 1) > 0) throw bench::Stop(kFailed, trouble);
  }

  // Whole lines, because a launcher forwards them to a terminal and to a log alike.
  void show(std::string_view progress) const {
    if (job_.rank() == 0) fmt::print(stderr, "{}\n", progress);
  }

  // Small sizes of all calls come first, so that none is left out when time runs short.
  void plan_steps() {
    const std::int64_t largest_block = std::max(options_.max, kBlocksBufferBytes) / job_.ranks();
    for (std::int64_t bytes = options_.min; bytes <= options_.max; bytes *= 2) {
      for (const Collective collective : options_.calls) {
        if (!has_blocks(collective) || bytes <= largest_block)
          steps_.push_back({collective, bytes});
      }
    }
    if (const auto call = std::ranges::find_if(options_.calls, has_blocks);
        call != options_.calls.end() && options_.min > largest_block) {
      throw bench::Stop(kBadUsage, fmt::format("--min is too large for {} on {} ranks: lower it, "
                                               "raise --max, or give --calls allreduce",
                                               name_of(*call), job_.ranks()));
    }
  }

  void measure() {
    RouteTimer timer(job_, options_.samples);
    show(fmt::format("Timing the routes on {}, in microseconds.", machine_));
    double seconds_left = options_.seconds;
    for (std::size_t done = 0; done < steps_.size(); ++done) {
      const Step step = steps_[done];
      if (seconds_left <= 0 && step.bytes > options_.min) {
        return show(
            fmt::format("Out of time at {}, so larger sizes are left to auto. See --seconds.",
                        write_size(step.bytes)));
      }
      Survey& survey = surveys_.try_emplace(step.collective, step.collective).first->second;
      const auto times_left = static_cast<double>((steps_.size() - done) * survey.routes());
      const double share = std::clamp(seconds_left / times_left, 0.0, kMostSecondsForOneTime);
      seconds_left -= job_.largest(bench::seconds_taken([&] {
        survey.add_size(step.bytes, [&](Route route) {
          return timer.time(step.collective, route, step.bytes, share);
        });
      }));
      show(fmt::format("[{:>2}/{}] {} {:>4}: {}", done + 1, steps_.size(), name_of(step.collective),
                       write_size(step.bytes), survey.latest_ranking()));
    }
  }

  std::string table_of(const Survey& survey) const {
    std::string text = fmt::format(
        "# Measured by pmpiaccel {} on {:%F}: {}.\n"
        "# Median microseconds for floats in device memory; - where refused or far too slow.\n",
        PACKAGE_VERSION, std::chrono::system_clock::now(), machine_);
    for (const auto& lines : {survey.table_of_times(), survey.refusals()}) {
      for (const std::string& line : lines) text += fmt::format("# {}\n", line);
    }
    return text + write_table({survey.collective(), job_.ranks(), job_.nodes()},
                              fit_ranges(survey.times()));
  }

  std::string as_json() const {
    using Json = nlohmann::ordered_json;
    Json times = Json::array();
    for (const auto& [collective, survey] : surveys_) {
      for (const TimesAtSize& size : survey.times()) {
        for (const auto& [route, seconds] : size.seconds) {
          times.push_back({{"call", name_of(collective)},
                           {"bytes", size.bytes},
                           {"route", name_of(route)},
                           {"seconds", seconds}});
        }
      }
    }
    const Json whole{{"format", 1},
                     {"file", std::filesystem::absolute(options_.output)},
                     {"ranks", job_.ranks()},
                     {"nodes", job_.nodes()},
                     {"times", times}};
    return whole.dump(2, ' ', false, Json::error_handler_t::replace);
  }

  void write(const TuningOutput& output) const {
    std::vector<std::string> tables;
    for (const auto& [collective, survey] : surveys_) {
      tables.push_back(table_of(survey));
      for (const std::string& line : survey.refusals())
        show(fmt::format("{}: {}", name_of(collective), line));
    }
    const std::string text = fmt::format("{}", fmt::join(tables, "\n"));
    try {
      output.add(text);
    } catch (const Error& error) {
      fmt::print("{}", merge_tables("", text, options_.output));
      throw Error(fmt::format("{}; the tables are on standard output instead", error.what()));
    }
    if (options_.json) return fmt::print("{}\n", as_json());
    fmt::print("Wrote {}. To use it, set PMPIACCEL_TUNING to that path.\n",
               std::filesystem::absolute(options_.output).string());
  }

  const bench::Job& job_;
  const TuneOptions& options_;
  std::string machine_;
  std::vector<Step> steps_;
  std::map<Collective, Survey> surveys_;
};

int tune(const TuneOptions& options) {
  if (options.min > options.max) throw CLI::ValidationError("--min is larger than --max");
  take_over_library();
  return with_job([&](const bench::Job& job) {
    Tuner(job, options).run();
    return kSucceeded;
  });
}

void add_size_option(CLI::App& app, const char* name, std::int64_t& bytes,
                     const std::string& help) {
  const auto read = [name, &bytes](const std::string& text) {
    bytes = read_size(folded(text)).value_or(0);
    if (bytes < 1 || bytes > kLargestBytes) {
      throw CLI::ValidationError(name, fmt::format("{:?} is not a size from 1 to {}, such as 64K",
                                                   text, write_size(kLargestBytes)));
    }
    constexpr std::int64_t kElement = sizeof(float);
    bytes = round_up(bytes, kElement);
  };
  app.add_option_function<std::string>(name, read,
                                       fmt::format("{} (default: {})", help, write_size(bytes)))
      ->type_name("SIZE");
}

void add_calls_option(CLI::App& app, std::set<Collective>& calls) {
  const auto read = [&calls](const std::vector<std::string>& names) {
    calls.clear();
    for (const std::string& name : names) {
      const auto collective = plan::read_collective(name);
      if (!collective) {
        throw CLI::ValidationError("--calls", fmt::format("{:?} is not one of {}", name,
                                                          fmt::join(kCollectiveNames, ", ")));
      }
      calls.insert(*collective);
    }
  };
  app.add_option_function<std::vector<std::string>>(
         "--calls", read, "The calls to tune (default: allreduce,alltoallv)")
      ->delimiter(',')
      ->type_name("CALL");
}

}  // namespace

Action declare_tune(CLI::App& subcommand) {
  const auto options = std::make_shared<TuneOptions>();
  const auto add_count = [&](const char* name, int& count, const char* help) {
    subcommand.add_option(name, count, fmt::format("{} (default: {})", help, count))
        ->check(CLI::Range(1, 1000000).description(""));
  };
  subcommand
      .add_option("-o,--output", options->output,
                  fmt::format("The file to write or add to (default: {})", options->output))
      ->type_name("FILE");
  add_calls_option(subcommand, options->calls);
  add_size_option(subcommand, "--min", options->min, "The first size; each next is twice as large");
  add_size_option(subcommand, "--max", options->max, "No size is larger");
  add_count("--seconds", options->seconds, "Begin no new size after this long");
  add_count("--samples", options->samples, "The most calls for one median");
  subcommand.add_flag("--json", options->json, "Print the times as JSON");
  return [options] { return tune(*options); };
}

}  // namespace pmpiaccel::command
