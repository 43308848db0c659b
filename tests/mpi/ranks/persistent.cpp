// Persistent calls, started many times and in any order, and calls that the library restarts.
#include <algorithm>

#include "ranks/calls.h"
#include "ranks/completion.h"

namespace mpitest {
namespace {

const Setup kPersistent{.form = Form::persistent};

// The two are made in the same order everywhere. After that, neighbours start them in opposite
// ones.
template <class First, class Second>
void restart(First first, Second second) {
  for (int round = 0; round < 4; ++round) {
    const bool reversed = round > 0 && (round + world_rank()) % 2 == 0;
    if (!reversed) first.start();
    second.start();
    if (reversed) first.start();
    first.finish();
    second.finish();
    CHECK(first.request != MPI_REQUEST_NULL && second.request != MPI_REQUEST_NULL);
    first.reseed(2 * round + 1);
    second.reseed(2 * round + 2);
  }
  OK(MPI_Request_free(&first.request));
  OK(MPI_Request_free(&second.request));
}

// Returns whether the request has completed.
bool try_to_complete(Way way, std::array<MPI_Request, 2>& requests) {
  int done = 0;
  std::array indices{-1, -1};
  MPI_Request* const own = &requests[1];
  // clang-format off
  switch (way) {
    case Way::wait: OK(MPI_Wait(own, MPI_STATUS_IGNORE)); return true;
    case Way::waitall: OK(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE)); return true;
    case Way::test: OK(MPI_Test(own, &done, MPI_STATUS_IGNORE)); return done != 0;
    case Way::get_status: OK(MPI_Request_get_status(*own, &done, MPI_STATUS_IGNORE)); return done != 0;
    case Way::testall: OK(MPI_Testall(2, requests.data(), &done, MPI_STATUSES_IGNORE)); return done != 0;
    case Way::waitany: OK(MPI_Waitany(2, requests.data(), indices.data(), MPI_STATUS_IGNORE)); break;
    case Way::testany: OK(MPI_Testany(2, requests.data(), indices.data(), &done, MPI_STATUS_IGNORE)); break;
    case Way::waitsome: OK(MPI_Waitsome(2, requests.data(), &done, indices.data(), MPI_STATUSES_IGNORE)); break;
    case Way::testsome: OK(MPI_Testsome(2, requests.data(), &done, indices.data(), MPI_STATUSES_IGNORE)); break;
  }
  // clang-format on
  return std::ranges::count(indices, 1) == 1;
}

}  // namespace

SCENARIO(restarted_reductions) {
  restart(Reduction(3, kPersistent),
          Reduction(kMediumInts, {.form = Form::wide_persistent, .in_place = true}, MPI_DOUBLE));
}

SCENARIO(restarted_exchanges) {
  const auto with_an_idle_rank = [](int from, int to) { return from == 1 || to == 1 ? 0 : 9000; };
  restart(Exchange(with_an_idle_rank, kPersistent),
          Exchange(even(5), {.form = Form::wide_persistent, .in_place = true}));
}

// Rank 0's arguments stay the same but for its buffers, while those of its peers change.
SCENARIO(repeated_calls) {
  for (const Form form : kBlockingAndNot) {
    int seed = 0;
    for (const Memory memory : {Memory::device, Memory::pool, Memory::device, Memory::vmm}) {
      const Setup setup = all_in(memory, {.form = form, .seed = ++seed});
      Reduction(kMediumInts, setup).run();
      const std::int64_t between_others = seed % 2 == 0 ? 5 * kMediumInts : 1;
      Exchange([&](int from, int to) { return from * to == 0 ? 7 : between_others; }, setup).run();
    }
  }
}

// Each call differs from the one before in a single argument.
SCENARIO(nearly_repeated_calls) {
  for (const Op op : {Op::sum, Op::max}) Reduction(100, {}, MPI_INT, op).run();
  Reduction(100, {}, MPI_FLOAT, Op::max).run();
  Reduction(100, {.in_place = true}, MPI_FLOAT, Op::max).run();
  for (const Blocks blocks : {Blocks::packed, Blocks::scattered}) {
    Exchange(even(9), {}, MPI_INT, blocks).run();
  }
}

SCENARIO(restarted_across_nodes) {
  Setup setup = kPersistent;
  if (argument() == "in_rank_order") setup.data = Data::in_rank_order;
  const auto repeat = [](auto call) {
    for (int round = 1; round < 4; ++round) {
      call.start();
      call.finish();
      call.reseed(round);
    }
    call.run();
  };
  for (const std::int64_t count : {std::int64_t{3}, std::int64_t{9000}, 5 * kMediumInts}) {
    repeat(Reduction(count, setup, MPI_FLOAT));
  }
  repeat(Exchange(even(100), kPersistent));
}

// A rank with device memory makes them first, so the one with host memory follows it.
SCENARIO(restarted_with_a_host_rank) {
  const Setup setup = all_in(world_rank() == 1 ? Memory::host : Memory::device,
                             {.form = Form::persistent, .data = Data::mixed});
  Reduction reduction(kMediumInts, setup);
  Exchange exchange(even(100), setup);
  for (int round = 1; round < 4; ++round) {
    if (world_rank() == 1) hear_from(0);
    reduction.start();
    exchange.start();
    if (world_rank() == 0) tell(1);
    reduction.finish();
    exchange.finish();
    reduction.reseed(round);
    exchange.reseed(round);
  }
  reduction.run();
  exchange.run();
}

// Started together with one of the MPI's own.
SCENARIO(persistent_requests_in_every_way) {
  Reduction reduction(100, kPersistent);
  reduction.start();
  reduction.finish();
  std::array requests{MPI_REQUEST_NULL, reduction.request};
  OK(MPI_Send_init(nullptr, 0, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_WORLD, requests.data()));
  for (int way = 0; way <= static_cast<int>(Way::testsome); ++way) {
    reduction.reseed(way + 1);
    note(Call::allreduce_init, Data::plain, MPI_COMM_WORLD, 100 * sizeof(int));
    OK(MPI_Startall(2, requests.data()));
    while (!try_to_complete(static_cast<Way>(way), requests)) nap(std::chrono::microseconds(50));
    CHECK_EQUAL(requests[1], reduction.request);
    reduction.expect_result();
    OK(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE));

    // Now both are inactive.
    int index = 0;
    OK(MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE));
    CHECK_EQUAL(index, MPI_UNDEFINED);
  }
  for (MPI_Request& request : requests) OK(MPI_Request_free(&request));
}

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
SCENARIO(statuses_of_several_requests) {
  const std::function<int(MPI_Request*)> questions[] = {
      [done = 0](MPI_Request* two) mutable {
        OK(MPI_Request_get_status_all(2, two, &done, MPI_STATUSES_IGNORE));
        return done;
      },
      [done = 0, index = 0](MPI_Request* two) mutable {
        OK(MPI_Request_get_status_any(2, two, &index, &done, MPI_STATUS_IGNORE));
        return done != 0 && index == 1;
      },
      [done = 0, indices = std::array<int, 2>{}](MPI_Request* two) mutable {
        OK(MPI_Request_get_status_some(2, two, &done, indices.data(), MPI_STATUSES_IGNORE));
        return done == 1 && indices[0] == 1;
      }};
  for (const auto& is_done : questions) {
    for (const Form form : {Form::nonblocking, Form::persistent}) {
      Reduction reduction(100, {.form = form});
      reduction.start();
      std::array requests{MPI_REQUEST_NULL, reduction.request};
      while (is_done(requests.data()) == 0) nap(std::chrono::microseconds(50));
      reduction.expect_result();
      reduction.finish();
      if (form == Form::persistent) OK(MPI_Request_free(&reduction.request));
    }
  }
}
#endif

SCENARIO(misused_persistent_requests) {
  Reduction reduction(10, kPersistent);
  ErrorLog errors({MPI_COMM_WORLD});
  reduction.start();
  for (const auto misuse : {MPI_Start, MPI_Request_free, MPI_Cancel}) {
    CHECK_EQUAL(class_of(misuse(&reduction.request)), MPI_ERR_REQUEST);
    errors.expect(1, MPI_ERR_REQUEST);
  }
  reduction.finish();
  reduction.run();
}

}  // namespace mpitest
