// What the steps of a program set going, each with its buffers and the result that it must have.
#pragma once

#include "random/program.h"
#include "ranks/collective.h"

namespace mpitest {

template <class T>
T own(const ByRank<T>& values, const T& otherwise = {}) {
  return values.empty() ? otherwise : values[world_rank() % values.size()];
}

int index_in(std::span<const char* const> names, const std::string& name);

// A communicator, with what the model must know of it. Ranks are the world's.
struct Place {
  MPI_Comm comm = MPI_COMM_NULL;
  std::vector<int> members{};  // of both groups, in the same order on all
  bool has_neighbours = false;
  std::vector<int> sources{};
  std::vector<int> targets{};
};

class Activity {
 public:
  Activity() = default;
  Activity(const Activity&) = delete;
  virtual ~Activity();

  // A blocking call also ends here.
  virtual void start() = 0;
  // Puts in new data, for another start.
  virtual void refill() = 0;
  virtual void expect_result(const MPI_Status& status) const = 0;

  MPI_Request request = MPI_REQUEST_NULL;
  bool persistent = false;
  // MPICH 4.0 mishandles its own persistent collectives in Testall and the calls for any or some.
  bool needs_plain_ways = false;
};

using Activities = std::vector<std::shared_ptr<Activity>>;

// Not yet started. Null if the communicator can't have the call.
std::shared_ptr<Activity> plan_collective(const Step& step, const Place& place);
// Makes the calls. Returns the receive and the send, which have no request if they are done with.
Activities pass_messages(const Step& step, const Place& place, int tag);

// Of the buffers of a step.
Placement placement_of(const Step& step, bool outgoing, const Pattern& pattern);
Pattern pattern_of(const Step& step, bool outgoing);
// The bytes that all ranks' patterns divide.
int unit_of(const Step& step);

}  // namespace mpitest
