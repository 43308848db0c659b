// What the stand-ins share: settings, counts and faults. They live in the preloaded shim, so that a
// test can reach them before any stand-in is loaded.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim.h"

namespace sim {

// Nothing in the simulator is destroyed at exit: its threads, and atexit handlers, still need it.
template <class T>
T& immortal() {
  static T& instance = *new T;
  return instance;
}

#pragma GCC visibility push(default)

void warn(const char* format, ...) __attribute__((format(printf, 1, 2)));
// For what would hang, corrupt memory or crash on real hardware.
[[noreturn]] void die(const char* format, ...) __attribute__((format(printf, 1, 2)));

// An empty variable counts as unset.
std::string text_setting(const char* name, const char* otherwise = "");
std::uint64_t number_setting(const char* name, std::uint64_t otherwise);
std::vector<std::string> split_at_commas(const std::string& text);
int job_rank();

void tally(std::uint64_t SimState::* field, std::int64_t change);
// Has sim_state call `survey`, which adds the driver's live resources.
void set_survey(void (*survey)(SimState&));

struct Call;
Call& call_named(std::string_view symbol);

// Marks the calling thread as inside a stand-in, where calls are neither counted nor failed.
class Inside {
 public:
  Inside();
  ~Inside();
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;

  // Counts the call. Returns the error that it must give, or 0.
  int enter(Call& call, int usual_error) const;

 private:
  bool outermost_;
};

// Whether stream 0 means the calling thread's own stream, as it does in _ptsz and _ptds calls.
bool& default_stream_is_per_thread();

#pragma GCC visibility pop

// The frame of every entry point. Each `Body` is a type of its own, and so has its own `call`.
template <class Result, class Body>
Result counted(const char* symbol, Result usual_error, Body body) {
  static Call& call = call_named(symbol);
  const Inside inside;
  const int error = inside.enter(call, usual_error);
  return error != 0 ? static_cast<Result>(error) : body();
}

template <auto Function, class Result, class... Arguments>
Result on_per_thread_stream(Arguments... arguments) {
  default_stream_is_per_thread() = true;
  const Result result = Function(arguments...);
  default_stream_is_per_thread() = false;
  return result;
}

}  // namespace sim

// Exports `symbol` again, with `suffix` and with the per-thread default stream.
#define SIM_EXPORT_PER_THREAD(symbol, suffix)                                                      \
  extern "C" decltype(&(symbol)) resolve_##symbol() { return &sim::on_per_thread_stream<symbol>; } \
  extern "C" __attribute__((visibility("default"),                                                 \
                            ifunc("resolve_" #symbol))) decltype(symbol) symbol##suffix;
