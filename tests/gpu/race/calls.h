// One rank's part in each kind of call. Each returns whether its results were right.
#pragma once

#include <functional>

#include "race/node.h"

namespace race {

// Runs between the launch and the check.
using Wait = std::function<void()>;

bool allreduce(const Turn& turn, const Wait& wait);
bool alltoallv(const Turn& turn, const Wait& wait);
// As for ranks on one GPU, the first member works on the buffers of all.
bool shared_allreduce(const Turn& turn, const Wait& wait);
bool shared_reduce_scatter(const Turn& turn, const Wait& wait);
bool shared_alltoallv(const Turn& turn, const Wait& wait);

// Launches that reached the cases which depend on launches.h's choices.
struct Coverage {
  std::atomic<unsigned> reused_slots;
  std::atomic<unsigned> two_slices_per_chunk;
  std::atomic<unsigned> several_oneshot_rounds;
  std::atomic<unsigned> wrapped_flags;
  std::atomic<unsigned> shares_by_bytes;
};
inline Coverage coverage;

// Relaxed, so that counting doesn't order the ranks.
inline void count_if(bool reached, std::atomic<unsigned>& launches) {
  if (reached) launches.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace race
