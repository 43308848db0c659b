// Start-up and shut-down.
#include "runtime/job.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "base/error.h"
#include "base/launcher.h"
#include "base/output_file.h"
#include "exec/mpi_error.h"
#include "exec/portable_mpi.h"
#include "exec/shared_file.h"
#include "runtime/errors.h"
#include "runtime/handlers.h"
#include "runtime/only_mpi.h"
#include "runtime/thread_level.h"
#include "runtime/tuning_load.h"

namespace pmpiaccel::runtime {

std::atomic<Job*> started_job = nullptr;
std::atomic<bool> passing_through = false;

namespace {

using exec::check_mpi;

std::mutex starting_mutex;
int open_sessions = 0;
bool ended_with_world = false;
// Kept for good, since the communicators of open sessions may refer to it.
[[gnu::used]] Job* job_of_ended_world = nullptr;

Job* new_job(const Settings& settings) {
  gpu::survey_process_memory();
  return new Job(settings);
}

int rank_in(MPI_Comm comm) {
  int rank = 0;
  check_mpi(PMPI_Comm_rank(comm, &rank));
  return rank;
}

int size_of(MPI_Comm comm) {
  int size = 0;
  check_mpi(PMPI_Comm_size(comm, &size));
  return size;
}

template <class T>
void reduce_in_place(T& values, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  check_mpi(PMPI_Allreduce(MPI_IN_PLACE, &values, count, type, op, comm));
}

std::string job_wide_names() {
  std::vector<std::string_view> names;
  for (const Setting& setting : setting_table()) {
    if (setting.job_wide) names.push_back(setting.name);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

// Writes each line that is held back on the lowest rank that has it.
void release_log_with_world() {
  constexpr int kRankBits = 24;
  const int rank = rank_in(MPI_COMM_WORLD);
  const auto key_of = [rank](const LogLine& line) {
    const std::size_t hash = std::hash<std::string>{}(line.text) >> (kRankBits + 1);
    return static_cast<std::int64_t>(hash << kRankBits | rank);
  };
  std::vector<LogLine> lines = release_log();
  std::ranges::sort(lines, {}, key_of);
  while (true) {
    std::int64_t least = lines.empty() ? INT64_MAX : key_of(lines[0]);
    reduce_in_place(least, 1, MPI_INT64_T, MPI_MIN, MPI_COMM_WORLD);
    if (least == INT64_MAX) return;
    if (!lines.empty() && least == key_of(lines[0])) log(lines[0].level, "{}", lines[0].text);
    std::erase_if(lines,
                  [&](const LogLine& line) { return (key_of(line) ^ least) >> kRankBits == 0; });
  }
}

// Unlike an abort, this lets a message out and adds none from the launcher.
[[noreturn]] void stop_at_start() {
  release_log_with_world();
  passing_through = true;  // our own MPI_Finalize would wait for the lock that this thread holds
  PMPI_Finalize();
  std::exit(EXIT_FAILURE);
}

// A report that can't be written is a mistake in the settings, and is better known before the run.
void check_report_path(SettingsReading& reading) try {
  const std::string& path = reading.settings.report;
  if (reading.error.empty() && !path.empty() && path != kReportToStderr) check_writable(path);
} catch (const Error& error) {
  reading.error = fmt::format("PMPIACCEL_REPORT: {}", error.what());
}

struct World {
  bool any_driver;
  bool has_tuning;  // on rank 0
};

// Stops the job if a rank's settings are wrong, with one message.
World compare_with_world(const SettingsReading& reading, int rank) {
  const auto fingerprint = static_cast<std::int64_t>(job_wide_fingerprint(reading.settings) >> 1);
  const auto lowest_if = [rank](bool condition) { return condition ? -rank : INT64_MIN; };
  struct {
    std::int64_t driver, fingerprint, negated_fingerprint, erring_rank, tuning_rank;
  } greatest{gpu::driver.loaded, fingerprint, -fingerprint, lowest_if(!reading.error.empty()),
             lowest_if(reading.settings.enable && !reading.settings.tuning.empty())};
  reduce_in_place(greatest, 5, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);

  if (greatest.erring_rank != INT64_MIN) {
    if (greatest.erring_rank == -rank) log(LogLevel::error, "{}", reading.error);
  } else if (greatest.fingerprint != -greatest.negated_fingerprint) {
    if (rank == 0)
      log(LogLevel::error, "these must be the same on all ranks: {}", job_wide_names());
  } else {
    if (rank != 0 && greatest.tuning_rank == -rank) {
      log(LogLevel::warn,
          "PMPIACCEL_TUNING is ignored: it is set on rank {}, but only rank 0's setting counts",
          rank);
    }
    return {greatest.driver != 0, greatest.tuning_rank == 0};
  }
  stop_at_start();
}

bool cores_are_scarce(MPI_Comm node_comm, int ranks) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  sched_getaffinity(0, sizeof cores, &cores);
  reduce_in_place(cores, sizeof cores, MPI_BYTE, MPI_BOR, node_comm);
  return ranks > CPU_COUNT(&cores);
}

// Succeeds on all ranks of the node or on none.
bool share_memory(Job& job, int ranks) {
  const int rank = rank_in(job.node_comm);
  const std::size_t bytes = exec::Node::segment_bytes(ranks);
  std::optional<exec::SharedFile> file;
  exec::SharedFile::Key key;
  const auto map = [&](const auto& source) {
    try {
      job.resources->node.emplace(file.emplace(source).map(bytes), rank, ranks, job.world_rank);
      key = file->key();
    } catch (const std::system_error& error) {
      log(LogLevel::warn, "no shared memory, so this node stages GPU buffers: {}", error.what());
    }
  };
  if (rank == 0) map(bytes);
  check_mpi(PMPI_Bcast(&key, sizeof key, MPI_BYTE, 0, job.node_comm));
  if (rank != 0 && key.descriptor >= 0) map(key);
  int mapped = job.resources->node && key.descriptor >= 0 ? 1 : 0;
  reduce_in_place(mapped, 1, MPI_INT, MPI_MIN, job.node_comm);
  if (mapped == 0) job.resources->node.reset();
  return mapped != 0;
}

// Sets up messages between nodes, if there are several and all have their shared memory.
void join_network(Job& job) {
  int level = MPI_THREAD_SINGLE;
  check_mpi(PMPI_Query_thread(&level));
  struct {
    int has_node, has_threads;
  } least{job.resources->node.has_value(), level == MPI_THREAD_MULTIPLE};
  reduce_in_place(least, 2, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (least.has_node == 0) return;
  job.threads_may_call_mpi = least.has_threads != 0;
  exec::Network::Address own{job.world_rank, rank_in(job.node_comm)};
  check_mpi(PMPI_Bcast(&own.node, 1, MPI_INT, 0, job.node_comm));
  std::vector<exec::Network::Address> addresses(size_of(MPI_COMM_WORLD));
  check_mpi(PMPI_Allgather(&own, 2, MPI_INT, addresses.data(), 2, MPI_INT, MPI_COMM_WORLD));
  // A node goes by its first rank until here.
  int nodes = 0;
  for (auto& [node, node_rank] : addresses) node = node_rank == 0 ? nodes++ : addresses[node].node;
  MPI_Comm comm = MPI_COMM_NULL;
  check_mpi(PMPI_Comm_dup(MPI_COMM_WORLD, &comm));
  check_mpi(PMPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
  job.resources->network.emplace(comm, std::move(addresses));
}

void join_job(Job& job) {
  const int ranks = size_of(job.node_comm);
  job.progress->set_cores_scarce(cores_are_scarce(job.node_comm, ranks));
  const bool has_node = share_memory(job, ranks);
  if (ranks < size_of(MPI_COMM_WORLD)) join_network(job);
  if (!has_node) return job.teams.do_without_node(plan::kNoSharedMemory);
  share_log(&job.resources->node->said_lines());
  job.progress->calls.listen_to([&node = *job.resources->node] { return node.announced(); });
  job.teams.start_voting(job);
  job.teams.adopt(MPI_COMM_WORLD);
  job.teams.adopt(MPI_COMM_SELF);
}

void shut_down(Job& job) {
  passing_through = true;
  ended_with_world = true;
  check_mpi(PMPI_Barrier(MPI_COMM_WORLD));
  job.requests.freed.finish(*job.progress);
  job.progress.reset();
  job.requests.clear();
  job.ledger.write_report(MPI_COMM_WORLD);
  // Links go when no peer's kernel uses them, and workspaces when no peer has them mapped.
  const std::optional<exec::Network>& network = job.resources->network;
  check_mpi(PMPI_Barrier(network ? network->comm() : job.node_comm));
  job.teams.close_boards();
  for (exec::Links& links : job.resources->links) links.clear();
  job.resources->shared_gpu.unmap_all();
  check_mpi(PMPI_Barrier(job.node_comm));
  job.resources.reset();
  job.datatypes.predefined().free_corrections();
  check_mpi(PMPI_Comm_free(&job.node_comm));
}

// MPI_Finalize deletes MPI_COMM_SELF's attributes first, from the newest, so this follows the
// application's own clean-up and can still communicate.
void shut_down_at_finalize(Job& job) {
  const auto on_delete = [](MPI_Comm, int, void* ending, void*) {
    return guarded("MPI_Finalize", MPI_COMM_SELF, [&] {
      shut_down(*static_cast<Job*>(ending));
      return MPI_SUCCESS;
    });
  };
  int keyval = MPI_KEYVAL_INVALID;
  check_mpi(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &keyval, nullptr));
  check_mpi(PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, &job));
  check_mpi(PMPI_Comm_free_keyval(&keyval));
}

void start_with_world() {
  const std::scoped_lock lock(starting_mutex);
  SettingsReading reading = read_settings(environ);
  const Settings& settings = reading.settings;
  const int rank = rank_in(MPI_COMM_WORLD);
  configure_log(settings.log, rank);
  for (const std::string& warning : reading.warnings) log(LogLevel::warn, "{}", warning);
  if (settings.enable) gpu::load_driver();
  if (settings.enable && rank == 0) check_report_path(reading);
  const auto [any_driver, has_tuning] = compare_with_world(reading, rank);
  auto tuning = has_tuning ? load_tuning(settings.tuning, MPI_COMM_WORLD) : plan::Tuning();
  if (!tuning) stop_at_start();
  log(LogLevel::info, "version " PACKAGE_VERSION " is {}",
      settings.enable ? "on" : "switched off by PMPIACCEL_ENABLE");
  if (!settings.enable || (!any_driver && settings.report.empty() && !settings.verify)) {
    passing_through = true;
    return;
  }

  if (started_job == nullptr) started_job = new_job(settings);
  Job& job = *started_job;
  job.tuning = std::move(*tuning);
  job.world_rank = rank;
  check_mpi(
      PMPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &job.node_comm));
  check_mpi(PMPI_Comm_set_errhandler(job.node_comm, MPI_ERRORS_RETURN));
  job.datatypes.check_handles_on(job.node_comm);
  shut_down_at_finalize(job);
  if (any_driver) {  // otherwise calls are only counted and verified
    job.datatypes.predefined().correct_mistakes();
    join_job(job);
  }
  // Only a late rank's own node can name it, and the wait would count towards the peers' limit.
  if (settings.timeout) return;
  if (!job.resources->node || size_of(job.node_comm) < size_of(MPI_COMM_WORLD)) note_split_log();
}

// Sessions may outlive MPI_Finalize, or begin after it. Their next call then starts a new job.
void go_on_for_sessions() {
  if (open_sessions == 0 || !std::exchange(ended_with_world, false)) return;
  job_of_ended_world = started_job.exchange(nullptr);
  passing_through = false;
}

// The MPI may forget our keys and operations with its last session, and may then be started again.
std::unique_ptr<Job> end_without_world() {
  Job* job = started_job;
  // While a session is open, MPICH 4.0 puts off MPI_Finalize's work, and so our shut-down.
  if (job == nullptr || ended_with_world || job->node_comm != MPI_COMM_NULL) return nullptr;
  job->requests.freed.finish(*job->progress);
  job->progress.reset();
  job->requests.clear();
  job->resources.reset();
  job->datatypes.predefined().free_corrections();
  return std::unique_ptr<Job>(started_job.exchange(nullptr));
}

int after_init(int code) {
  if (code != MPI_SUCCESS) {
    release_log();
    return code;
  }
  return guarded("MPI_Init", MPI_COMM_WORLD, [] {
    try {
      start_with_world();
    } catch (...) {
      for (const auto& [level, text] : release_log()) log(level, "{}", text);
      throw;
    }
    release_log_with_world();
    return MPI_SUCCESS;
  });
}

}  // namespace

int init(decltype(&PMPI_Init) next, int* argc, char*** argv) {
  insist_on_one_mpi();
  hold_log();
  int provided = 0;
  // That name is wrapped too.
  if (wants_thread_multiple()) return PMPI_Init_thread(argc, argv, MPI_THREAD_MULTIPLE, &provided);
  return after_init(next(argc, argv));
}

int init_thread(decltype(&PMPI_Init_thread) next, int* argc, char*** argv, int required,
                int* provided) {
  insist_on_one_mpi();
  hold_log();
  return after_init(
      next(argc, argv, wants_thread_multiple() ? MPI_THREAD_MULTIPLE : required, provided));
}

// MPICH stops locking before it runs the application's clean-up, which may still make calls.
int finalize(decltype(&PMPI_Finalize) next) {
  if (Job* job = started_job; job != nullptr && job->threads_may_call_mpi) {
    job->progress->stop_threads();
  }
  const int code = next();
  const std::scoped_lock lock(starting_mutex);
  go_on_for_sessions();
  return code;
}

int session_init(decltype(&PMPI_Session_init) next, MPI_Info info, MPI_Errhandler handler,
                 MPI_Session* session) {
  insist_on_one_mpi();
  const int code = next(info, handler, session);
  const std::scoped_lock lock(starting_mutex);
  if (code == MPI_SUCCESS) ++open_sessions;
  go_on_for_sessions();
  return code;
}

int session_finalize(decltype(&PMPI_Session_finalize) next, MPI_Session* session) {
  std::unique_ptr<Job> ended;  // outlives the MPI's clean-up, which may free our attributes
  if (session != nullptr && *session != MPI_SESSION_NULL) {
    const std::scoped_lock lock(starting_mutex);
    if (--open_sessions == 0 && !exec::exists(MPI_COMM_WORLD)) ended = end_without_world();
  }
  return next(session);
}

int after_new_communicator(MPI_Comm comm) {
  Job* job = started_job.load(std::memory_order_acquire);
  if (job == nullptr) return MPI_SUCCESS;
  return guarded("creating a communicator", comm, [&] {
    job->teams.adopt(comm);
    return after_freed_receives(MPI_SUCCESS);
  });
}

bool library_takes_cuda() try {
  const std::scoped_lock lock(starting_mutex);
  const bool decided = started_job != nullptr || passing_through || gpu::driver.loaded;
  if (!decided && read_settings(environ).settings.enable) gpu::load_driver();
  return gpu::driver.loaded;
} catch (const Error&) {
  return false;
}

Job* start_without_init() {
  const std::scoped_lock lock(starting_mutex);
  if (started_job != nullptr || passing_through) return started_job;
  const SettingsReading reading = read_settings(environ);
  configure_log(reading.settings.log, -1);
  // The ranks can't compare notes, and most likely have the same.
  const auto warn = [](std::string_view text) {
    if (launcher::is_first_rank()) log(LogLevel::warn, "{}", text);
  };
  std::ranges::for_each(reading.warnings, warn);
  if (!reading.error.empty()) stop_before_mpi(reading.error);
  passing_through = !reading.settings.enable;
  if (passing_through) return nullptr;

  gpu::load_driver();
  if (gpu::driver.loaded)
    warn("MPI_Init wasn't seen, so GPU buffers are staged and no report is written");
  // With or without a driver, since no rank can tell what the others have.
  Job* job = new_job(reading.settings);
  job->datatypes.predefined().correct_mistakes();
  started_job = job;  // only now, as other threads take it without the lock
  return job;
}

}  // namespace pmpiaccel::runtime
