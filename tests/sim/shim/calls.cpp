// Counts and faults by call name, and the functions of sim.h.
#include <pthread.h>

#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <map>
#include <mutex>

#include "shim/shim.h"

namespace sim {

struct Call {
  std::string name;
  std::atomic<std::uint64_t> made;
  std::atomic<std::uint64_t> failed;
  std::atomic<std::uint64_t> first_failure;
  std::atomic<std::uint64_t> last_failure;
  std::atomic<int> error;
  std::uint64_t starts_faults = 0;  // the number of the call that SIM_FAIL counts from

  void plan_fault(std::uint64_t nth, SimRepeat repeat, int code) {
    last_failure = 0;
    error = code;
    first_failure = made + nth;
    if (repeat == kSimOnce) last_failure = first_failure.load();
    if (repeat == kSimAlways) last_failure = std::numeric_limits<std::uint64_t>::max();
  }
};

namespace {

class Calls {
 public:
  Calls() {
    const std::string after = text_setting("SIM_FAIL_AFTER");
    if (const std::size_t colon = after.find(':'); colon != std::string::npos) {
      named(after.substr(0, colon)).starts_faults = std::strtoull(&after[colon + 1], nullptr, 10);
    } else {
      plan_faults();
    }
    // A forked child goes on counting, so it must not inherit a held lock.
    const auto unlock = [] { immortal<Calls>().mutex_.unlock(); };
    pthread_atfork([] { immortal<Calls>().mutex_.lock(); }, unlock, unlock);
  }

  void plan_faults() {
    for (const std::string& fault : split_at_commas(text_setting("SIM_FAIL"))) plan(fault);
  }

  Call& named(std::string_view name) {
    const std::lock_guard lock(mutex_);
    Call& call = calls_[std::string(name)];
    if (call.name.empty()) call.name = name;
    return call;
  }

  std::uint64_t sum(std::string_view pattern, std::atomic<std::uint64_t> Call::* count) {
    const std::lock_guard lock(mutex_);
    std::uint64_t total = 0;
    for (const auto& [name, call] : calls_)
      total += matches(name, pattern) ? (call.*count).load() : 0;
    return total;
  }

 private:
  static bool matches(std::string_view name, std::string_view pattern) {
    if (!pattern.ends_with('*')) return name == pattern;
    pattern.remove_suffix(1);
    return name.starts_with(pattern) && !(pattern == "cu" && name.starts_with("cuda"));
  }

  // CALL[@RANK][:NTH[+]][=ERROR]
  void plan(std::string fault) {
    char* rest = fault.data() + std::strcspn(fault.c_str(), "@:=");
    const std::string name(fault.data(), rest);
    const auto number_after = [&rest](char mark, long otherwise) {
      return rest[0] == mark && std::isdigit(rest[1]) ? std::strtol(rest + 1, &rest, 10)
                                                      : otherwise;
    };
    const long rank = number_after('@', job_rank());
    const bool numbered = *rest == ':';
    const long nth = number_after(':', 1);
    const bool onward = numbered && *rest == '+';
    if (onward) ++rest;
    const auto error = static_cast<int>(number_after('=', 0));
    if (*rest || name.empty() || nth == 0) {
      die("SIM_FAIL has \"%s\", which is not CALL[@RANK][:NTH[+]][=ERROR]", fault.c_str());
    }
    if (rank != job_rank()) return;
    named(name).plan_fault(nth, numbered && !onward ? kSimOnce : kSimAlways, error);
  }

  std::mutex mutex_;
  std::map<std::string, Call> calls_;
};

void trace(const Call& call, bool fails) {
  static std::FILE* const file = [] {
    const std::string start = text_setting("SIM_TRACE");
    return start.empty() ? nullptr : std::fopen((start + std::to_string(job_rank())).c_str(), "ae");
  }();
  if (file == nullptr) return;
  std::fprintf(file, "%s%s\n", call.name.c_str(), fails ? " failed" : "");
  std::fflush(file);
}

SimState totals;
std::mutex totals_mutex;
std::atomic<void (*)(SimState&)> driver_survey;
thread_local bool inside_stand_in = false;

}  // namespace

Call& call_named(std::string_view symbol) {
  return immortal<Calls>().named(symbol.substr(0, symbol.find("_v")));
}

Inside::Inside() : outermost_(!inside_stand_in) { inside_stand_in = true; }
Inside::~Inside() { inside_stand_in = !outermost_; }

int Inside::enter(Call& call, int usual_error) const {
  if (!outermost_) return 0;
  const std::uint64_t number = ++call.made;
  const bool fails = number >= call.first_failure && number <= call.last_failure;
  trace(call, fails);
  if (number == call.starts_faults) immortal<Calls>().plan_faults();
  if (!fails) return 0;
  ++call.failed;
  return call.error != 0 ? call.error.load() : usual_error;
}

bool& default_stream_is_per_thread() {
  static thread_local bool per_thread = false;
  return per_thread;
}

void tally(std::uint64_t SimState::* field, std::int64_t change) {
  const std::lock_guard lock(totals_mutex);
  totals.*field += change;
}

void set_survey(void (*survey)(SimState&)) { driver_survey = survey; }

}  // namespace sim

void sim_state(SimState* state) {
  {
    const std::lock_guard lock(sim::totals_mutex);
    *state = sim::totals;
  }
  if (const auto survey = sim::driver_survey.load()) survey(*state);
}

uint64_t sim_calls(const char* call) {
  return sim::immortal<sim::Calls>().sum(call, &sim::Call::made);
}

uint64_t sim_faults(const char* call) {
  return sim::immortal<sim::Calls>().sum(call, &sim::Call::failed);
}

void sim_fail(const char* call, uint64_t nth, SimRepeat repeat, int error) {
  sim::call_named(call).plan_fault(nth, repeat, error);
}
