// pmpiaccel check: tries each route under the user's launcher, and says what keeps any from
// running.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "base/launcher.h"
#include "base/sizes.h"
#include "plan/selector.h"
#include "runtime/only_mpi.h"
#include "tools/command/installed.h"
#include "tools/command/route_timer.h"
#include "tools/command/subcommand.h"

namespace pmpiaccel::command {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kStateNames[] = {"ok", "unused", "problem", "failed"};
// Several routes work in another way on tiny messages.
constexpr std::int64_t kSizes[] = {1 << 10, 1 << 20};
constexpr const char* kFooter =
    R"(Start it as you start your program, with as many ranks on each node. With PROGRAM, it also looks
at how that is linked, and doesn't run it.

Example:
  mpiexec -n 8 pmpiaccel check ./program)";

Finding check_launcher(const bench::Job& job) {
  const std::string mpi = runtime::own_mpi().version;
  if (job.ranks() > 1) {
    return {"MPI", State::ok,
            fmt::format("{}; {} ranks on {} node{}", mpi, job.ranks(), job.nodes(),
                        job.nodes() == 1 ? "" : "s")};
  }
  if (launcher::ranks() > 1) {
    return {
        "MPI", State::problem,
        fmt::format("the launcher started {} ranks, but {} sees one: it is another MPI's launcher",
                    *launcher::ranks(), mpi),
        "Use this MPI's mpiexec or the right srun --mpi, or build pmpiaccel for the other MPI."};
  }
  return {"MPI", State::problem, "there is one rank, so nothing between ranks is tried",
          "Start it with the launcher, as in mpiexec -n 8 pmpiaccel check."};
}

Finding refused(Route route, const std::string& why) {
  const plan::Reason reason = plan::reason_with_text(why);
  const bool by_layout = reason != nullptr && reason->source == plan::Explanation::Source::layout;
  return {std::string(name_of(route)), by_layout ? State::unused : State::problem, why,
          reason != nullptr && reason->cure != nullptr && !by_layout ? reason->cure : ""};
}

class Checker {
 public:
  Checker(const bench::Job& job, bool json) : job_(job), json_(json) {}

  int run(const std::optional<Finding>& program) {
    add(check_launcher(job_));
    if (program) add(*program);
    add(check_dev_shm());
    if (add(find_driver().finding) == State::ok) check_routes();
    return finish();
  }

 private:
  // Collective. The worst of the ranks' findings counts, from the lowest rank that has it.
  State add(const Finding& own) {
    const std::vector<State> states = job_.from_each_rank(own.state);
    const auto worst = std::ranges::max_element(states);
    const int rank = static_cast<int>(worst - states.begin());
    const bool on_all = std::ranges::count(states, *worst) == job_.ranks();
    const Finding finding{
        own.subject, *worst,
        (on_all ? "" : fmt::format("on rank {}: ", rank)) + text_from(rank, own.detail),
        text_from(rank, own.cure)};
    note(finding, job_.rank() == 0);
    return *worst;
  }

  static std::string text_from(int rank, std::string text) {
    int length = static_cast<int>(text.size());
    PMPI_Bcast(&length, 1, MPI_INT, rank, MPI_COMM_WORLD);
    text.resize(length);
    PMPI_Bcast(text.data(), length, MPI_CHAR, rank, MPI_COMM_WORLD);
    return text;
  }

  // Under another MPI's launcher, every process is rank 0.
  bool is_heard() const { return job_.ranks() > 1 || launcher::is_first_rank(); }

  void note(const Finding& finding, bool speaks) {
    const std::string_view state = kStateNames[index_of(finding.state)];
    worst_ = std::max(worst_, finding.state);
    findings_.push_back({{"subject", finding.subject},
                         {"state", state},
                         {"detail", finding.detail},
                         {"cure", finding.cure.empty() ? Json() : Json(finding.cure)}});
    if (json_ || !speaks || !is_heard()) return;
    fmt::print("{:<8} {:<13} {}\n", state, finding.subject, finding.detail);
    if (!finding.cure.empty()) fmt::print("{:22} {}\n", "", finding.cure);
    std::fflush(stdout);
  }

  bench::GpusInUse use_gpu() try {
    return bench::use_gpu(job_);
  } catch (const std::runtime_error& error) {
    end_job({"GPUs", State::failed, error.what(),
             "See with nvidia-smi whether the GPU is full, or in exclusive-process mode."});
  }

  void check_routes() {
    const bench::GpusInUse gpus = use_gpu();
    const bool is_shared = std::cmp_less(gpus.count, job_.ranks());
    add({"GPUs", State::ok,
         fmt::format("{} x {:?}{}", gpus.count, gpus.name,
                     is_shared ? ", shared by the ranks" : "")});
    if (is_shared && gpus.count > 1) add(find_nccl());  // hierarchical wants it
    end_job_on_errors();
    RouteTimer timer(job_, 1);
    for (std::size_t index = index_of(Route::staged); index < kRouteNames.size(); ++index) {
      route_ = static_cast<Route>(index);
      add(route_ == Route::nccl && is_shared ? refused(route_, plan::kNcclRefusesSharing->text)
                                             : try_route(timer));
    }
  }

  Finding try_route(RouteTimer& timer) const try {
    std::vector<std::string_view> calls;
    for (const Collective collective : {Collective::allreduce, Collective::alltoallv}) {
      if (!plan::has_route(collective, route_)) continue;
      if (job_.nodes() > 1 && route_ != Route::staged && !plan::crosses_nodes(route_, collective))
        return refused(route_, plan::kOnSeveralNodes->text);
      for (const std::int64_t bytes : kSizes) {
        const RouteTime result =
            timer.time(collective, route_,
                       reduces(collective) ? bytes : round_up(bytes / job_.ranks() + 1, 4), 0);
        if (!result.seconds) return refused(route_, result.refusal);
      }
      calls.push_back(name_of(collective));
    }
    return {std::string(name_of(route_)), State::ok,
            fmt::format("right results for {}", fmt::join(calls, " and "))};
  } catch (const bench::Stop& stop) {
    return failure(stop.what());
  }

  Finding failure(std::string detail) const {
    return {std::string(name_of(route_)), State::failed, std::move(detail),
            "Keep jobs off this route with PMPIACCEL_ROUTE. PMPIACCEL_LOG=info and NCCL_DEBUG=WARN "
            "show more."};
  }

  // After an error the ranks are out of step, so one of those that have it reports for all.
  [[noreturn]] void end_job(const Finding& finding) {
    if (job_.rank() != 0) launcher::let_first_rank_speak();
    note(finding, true);
    job_.abort(finish(true));
  }

  static void on_error(MPI_Comm* /*comm*/, int* /*code*/, ...) {
    at_work->end_job(at_work->failure("a call ended with an error, or hung"));
  }

  void end_job_on_errors() {
    at_work = this;
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    PMPI_Comm_create_errhandler(on_error, &handler);
    PMPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    PMPI_Errhandler_free(&handler);
  }

  int finish(bool speaks = false) const {
    const int status = std::array{kSucceeded, kSucceeded, kHasProblems, kFailed}[index_of(worst_)];
    if ((!speaks && job_.rank() != 0) || !is_heard()) return status;
    if (json_) {
      const Json whole{
          {"format", 1}, {"ranks", job_.ranks()}, {"nodes", job_.nodes()}, {"findings", findings_}};
      fmt::print("{}\n", whole.dump(2, ' ', false, Json::error_handler_t::replace));
    } else if (status == kSucceeded) {
      fmt::print("Every route that suits this job works.\n");
    }
    return status;
  }

  static inline Checker* at_work = nullptr;
  const bench::Job& job_;
  bool json_;
  Route route_{};  // that is being tried
  State worst_ = State::ok;
  Json findings_ = Json::array();
};

int check(bool json) {
  std::optional<Finding> program;
  if (!program_words().empty()) program = check_program(program_words()[0]);
  take_over_library();
  // A hang must not take the whole minute. A refusal is among the findings, so needs no warning.
  setenv("PMPIACCEL_TIMEOUT", "45s", 0);
  setenv("PMPIACCEL_LOG", "error", 0);
  return with_job([&](const bench::Job& job) { return Checker(job, json).run(program); });
}

}  // namespace

Action declare_check(CLI::App& subcommand) {
  subcommand.prefix_command()->footer(kFooter);
  const CLI::Option* json = subcommand.add_flag("--json")->description("Print JSON");
  return [json] { return check(json->count() > 0); };
}

}  // namespace pmpiaccel::command
