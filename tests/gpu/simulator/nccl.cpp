// The checks and modes of the stand-in for NCCL. Each rank is a thread with a GPU of its own.
#include <thread>
#include <vector>

#include "simulator/simulated.h"

using namespace gputest;

namespace {

class Ranks {
 public:
  explicit Ranks(int count) : count_(count) {
    setenv("SIM_GPUS", std::to_string(count).c_str(), 1);
    for (ncclUniqueId& id : ids_) MUST(NCCL(ncclGetUniqueId)(&id));
  }

  void run(const std::function<void(int rank)>& body) const {
    std::vector<std::jthread> threads(count_);
    for (int rank = 0; rank < count_; ++rank) {
      threads[rank] = std::jthread([&, rank] {
        use_device(rank);
        body(rank);
        MUST(cuCtxSynchronize());
      });
    }
  }

  // One of three communicators of two ranks.
  ncclComm_t join(int which, int rank, ncclResult_t expected = ncclSuccess) const {
    ncclComm_t communicator = nullptr;
    MUST_GIVE(NCCL(ncclCommInitRank)(&communicator, 2, ids_[which], rank), expected);
    return communicator;
  }

 private:
  int count_;
  ncclUniqueId ids_[3];
};

ncclResult_t sum(CUdeviceptr memory, ncclComm_t communicator) {
  return NCCL(ncclAllReduce)(pointer(memory), pointer(memory), 1, ncclInt32, ncclSum, communicator,
                             new_stream());
}

ncclResult_t settled_state(ncclComm_t communicator) {
  ncclResult_t state = ncclInProgress;
  for (; state == ncclInProgress; std::this_thread::yield())
    MUST(NCCL(ncclCommGetAsyncError)(communicator, &state));
  return state;
}

// Rank r shares one communicator with the rank before it and one with the rank after it.
void launch_round_a_ring(int ranks, bool in_one_order) {
  const Ranks job(ranks);
  job.run([&](int rank) {
    const int before = (rank + ranks - 1) % ranks;
    std::vector<ncclComm_t> sorted;
    for (const int which : {std::min(before, rank), std::max(before, rank)}) {
      sorted.push_back(job.join(which, which == rank ? 0 : 1));
      MUST(sum(device_words(1), sorted.back()));
    }
    if (rank == 0 && !in_one_order) std::swap(sorted[0], sorted[1]);
    const CUdeviceptr memory = device_words(1);
    MUST(sum(memory, sorted[0]));
    MUST(sum(memory + 4, sorted[1]));
    MUST(cuCtxSynchronize());
    MUST_GIVE(word_at(memory) + word_at(memory + 4), 4);
  });
}

}  // namespace

TestSuite(stand_in_nccl, .timeout = 20);

Test(stand_in_nccl, one_launch_order_passes) { launch_round_a_ring(3, true); }

Test(stand_in_nccl, opposite_launch_orders_are_caught) {
  expect_death(SIGABRT, "NCCL launch order", [] { launch_round_a_ring(2, false); });
}

Test(stand_in_nccl, a_cycle_through_three_communicators_is_caught) {
  expect_death(SIGABRT, "NCCL launch order", [] { launch_round_a_ring(3, false); });
}

Test(stand_in_nccl, a_late_rank_is_not_taken_for_a_cycle) {
  const Ranks job(2);
  job.run([&](int rank) {
    ncclComm_t communicator = job.join(0, rank);
    const CUdeviceptr memory = device_words(1);
    MUST(sum(memory, communicator));
    std::this_thread::sleep_for(std::chrono::milliseconds(700 * rank));
    MUST(sum(memory, communicator));
    MUST(NCCL(ncclCommDestroy)(communicator));
    MUST_GIVE(word_at(memory), 4);
  });
  cr_assert_eq(state().nccl_communicators, 0U);
}

Test(stand_in_nccl, a_long_message_is_not_taken_for_a_cycle) {
  constexpr std::size_t kBytes = 192 << 20;
  const Ranks job(2);
  job.run([&](int rank) {
    ncclComm_t communicator = job.join(0, rank);
    const CUdeviceptr memory = device_words(rank, kBytes);
    MUST(rank == 1 ? NCCL(ncclSend)(pointer(memory), kBytes, ncclUint8, 0, communicator, nullptr)
                   : NCCL(ncclRecv)(pointer(memory), kBytes, ncclUint8, 1, communicator, nullptr));
    MUST_GIVE(word_at(memory + kBytes - 4), 1);
  });
}

Test(stand_in_nccl, a_send_and_a_receive_must_have_one_size) {
  expect_death(SIGABRT, "don't match", [] {
    const Ranks job(2);
    job.run([&](int rank) {
      void* memory = pointer(device_memory());
      ncclComm_t communicator = job.join(0, rank);
      MUST(rank == 0 ? NCCL(ncclSend)(memory, 4, ncclUint8, 1, communicator, nullptr)
                     : NCCL(ncclRecv)(memory, 5, ncclUint8, 0, communicator, nullptr));
    });
  });
}

Test(stand_in_nccl, the_nonblocking_mode_answers_in_progress) {
  setenv("NCCL_COMM_BLOCKING", "0", 1);
  const Ranks job(2);
  job.run([&](int rank) {
    const CUdeviceptr memory = device_words(rank + 1);
    ncclComm_t communicator = job.join(0, rank, ncclInProgress);
    MUST(settled_state(communicator));
    MUST(NCCL(ncclGroupStart)());
    MUST(sum(memory, communicator));
    MUST_GIVE(NCCL(ncclGroupEnd)(), ncclInProgress);
    MUST(settled_state(communicator));
    MUST(cuCtxSynchronize());
    MUST_GIVE(word_at(memory), 3);
  });
}

Test(stand_in_nccl, a_fault_spoils_its_group_and_can_be_an_asynchronous_error) {
  const Ranks job(2);
  job.run([&](int rank) {
    ncclComm_t communicator = job.join(0, rank);
    if (rank != 0) return;
    SIM_FUNCTION(sim_fail)("ncclAllReduce", 2, kSimOnce, 0);
    MUST(NCCL(ncclGroupStart)());
    MUST(sum(device_memory(), communicator));
    MUST_GIVE(sum(device_memory(), communicator), ncclSystemError);
    MUST_GIVE(NCCL(ncclGroupEnd)(), ncclSystemError);
    SIM_FUNCTION(sim_fail)("ncclCommGetAsyncError", 1, kSimOnce, ncclRemoteError);
    MUST_GIVE(settled_state(communicator), ncclRemoteError);
  });
  cr_assert_eq(state().nccl_communicators, 2U);
}

Test(stand_in_nccl, the_version_can_be_set_or_withheld) {
  int version = 0;
  setenv("SIM_NCCL_VERSION", "2708", 1);
  MUST(NCCL(ncclGetVersion)(&version));
  cr_assert_eq(version, 2708);
  setenv("SIM_NCCL_VERSION", "0", 1);
  cr_assert_eq(NCCL(ncclGetVersion)(&version), ncclSystemError);
}
