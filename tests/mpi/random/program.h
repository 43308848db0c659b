// MPI programs as plain data. Every rank goes through the same steps, and any list of steps is a
// legal program, also with any of their fields left out. That is what lets a failure shrink.
#pragma once

#include <array>
#include <cstdint>
#include <istream>
#include <string>
#include <vector>

#include "memory_kinds.h"

namespace mpitest {

// A world rank takes the entry at its number, counting round. An empty list means the default.
template <class T>
using ByRank = std::vector<T>;

struct Step {
  // A collective's name, or one from the lists below.
  std::string call;
  // Each has communicators and requests of its own.
  int thread = 0;
  // One of the thread's slots. An empty slot, like slot 0, stands for its copy of the world.
  int comm = 0;
  int into = 1;  // the slot for a new communicator
  // Decides the data, uneven counts, and which requests a rank completes in which order.
  int seed = 0;
  std::int64_t bytes = 4;  // of a block, rounded up to whole elements
  int peer = 0;            // the root, or how many ranks further a message goes
  bool wide = false;
  bool in_place = false;
  std::string type = "MPI_INT";
  std::string op = "sum";

  ByRank<std::string> send{};     // kinds of memory; by default "device"
  ByRank<std::string> recv{};     //
  ByRank<int> layouts{};          // derived datatypes, in place of `type`
  ByRank<int> shifts{};           // of the buffers, in elements
  ByRank<int> gpus{};             // how far from the rank's own
  ByRank<int> delays{};           // before the step, in microseconds
  ByRank<int> late{};             // lets later nonblocking calls on other communicators go first
  ByRank<int> colors{};           // of a split; a negative one leaves the rank out
  ByRank<std::string> ways{};     // to complete requests; by default "wait"
  ByRank<std::string> ignores{};  // "source" or "tag", in a receive

  bool operator==(const Step&) const = default;
};

// Of one program or several.
using Steps = std::vector<Step>;

constexpr int kThreads = 3;
constexpr int kSlots = 4;
constexpr int kLayouts = 4;

// Completes and frees all, and so ends a program.
constexpr const char* kEnd = "end";
// Each rank completes some of its requests.
constexpr const char* kComplete = "complete";
// Starts all persistent requests again with new data, on each rank in another order.
constexpr const char* kRestart = "restart";
constexpr const char* kFree = "MPI_Comm_free";

inline constexpr std::array kConstructors{
    "MPI_Comm_dup",    "MPI_Comm_idup",         "MPI_Comm_split",      "MPI_Comm_split_type",
    "MPI_Cart_create", "MPI_Dist_graph_create", "MPI_Intercomm_create"};
// In each, all ranks send one message and receive one. The other half is nonblocking.
inline constexpr std::array kMessageCalls{
    "MPI_Send", "MPI_Ssend", "MPI_Isend",    "MPI_Issend",           "MPI_Send_init",
    "MPI_Recv", "MPI_Mrecv", "MPI_Sendrecv", "MPI_Sendrecv_replace", "MPI_Request_free"};
// In the order of Way.
inline constexpr std::array kWays{"wait",    "test",    "get_status", "waitall", "testall",
                                  "waitany", "testany", "waitsome",   "testsome"};

// In the job's working directory: how many steps the program under way ends after.
constexpr const char* kProgressFile = "progress";

// A line of JSON for each step, without the fields that have their defaults.
std::string to_text(const Steps& steps);
Steps read_steps(std::istream& text);

// Those that don't have their defaults.
std::vector<std::string> fields_of(const Step& step);
Step without(const Step& step, const std::string& field);

}  // namespace mpitest
