// The order between a call and the application's work in streams.
#include <atomic>

#include "ranks/calls.h"
#include "ranks/simulator.h"
#include "test_kernels.h"

namespace mpitest {
namespace {

using namespace std::chrono_literals;
using gputest::TestKernels;

constexpr int kCount = 600;

class NonblockingStream {
 public:
  NonblockingStream() { OK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking)); }
  NonblockingStream(const NonblockingStream&) = delete;
  ~NonblockingStream() { OK(cudaStreamDestroy(stream_)); }
  operator cudaStream_t() const { return stream_; }

 private:
  cudaStream_t stream_ = nullptr;
};

// Keeps a stream busy while it lives.
class Hold {
 public:
  Hold(const TestKernels& kernels, cudaStream_t stream) { kernels.hold(flag_.data(), stream); }
  Hold(const Hold&) = delete;
  ~Hold() {
    release();
    OK(cudaDeviceSynchronize());
  }

  void release() const { std::atomic_ref(*flag_.data()).store(1); }

 private:
  Array<unsigned> flag_{1, {0}, {Memory::pinned}};
};

using Operation = std::function<void(const int* send, int* recv)>;

// Late kernels in `stream` write the send buffer, and read and then write the receive buffer.
void behind_late_kernels(cudaStream_t stream, const Operation& operation,
                         const std::vector<int>& expected) {
  const TestKernels kernels;
  const Array<int> send(kCount, {0});
  const Array<int> recv(kCount, {-1});
  const Array<int> seen(kCount);
  OK(cudaDeviceSynchronize());
  kernels.fill(send.data(), kCount, world_rank() + 1, stream, 50ms);
  kernels.copy(seen.data(), recv.data(), kCount * sizeof(int), stream);
  kernels.fill(recv.data(), kCount, -2, stream);
  operation(send.data(), recv.data());
  OK(cudaDeviceSynchronize());
  recv.expect(expected);
  seen.expect({-1}, "what the earlier kernel read");
}

void reduce_behind_late_kernels(cudaStream_t stream) {
  behind_late_kernels(stream,
                      [](const int* send, int* recv) {
                        allreduce(Data::plain, send, recv, kCount, MPI_INT, MPI_SUM);
                      },
                      {rank_total()});
  behind_late_kernels(stream,
                      [](const int* send, int* recv) {
                        wait_for(iallreduce(Data::plain, send, recv, kCount, MPI_INT, MPI_SUM));
                      },
                      {rank_total()});
}

// The first call may load kernels or allocate, which waits for a held stream.
void reduce_beside_a_held(cudaStream_t stream) {
  const TestKernels kernels;
  for (const Form form : kBlockingAndNot) {
    Reduction first(kCount, {.form = form});
    Reduction reduction(kCount, {.form = form, .seed = 1});
    // The call may be set to wait for no stream.
    OK(cudaDeviceSynchronize());
    first.run();
    {
      const Hold hold(kernels, stream);
      reduction.start();
      wait_for(reduction.request);
    }
    reduction.expect_result();
  }
}

}  // namespace

SCENARIO(after_the_default_stream) {
  // The first call's set-up could hide a missing wait.
  Reduction(1).run();
  reduce_behind_late_kernels(cudaStreamLegacy);
}

SCENARIO(exchange_after_the_default_stream) {
  Exchange(even(1)).run();
  const int each = kCount / world_size();
  const std::vector counts(world_size(), each);
  std::vector<int> places;
  std::vector<int> expected;
  for (int rank = 0; rank < world_size(); ++rank) {
    places.push_back(rank * each);
    expected.insert(expected.end(), each, rank + 1);
  }
  behind_late_kernels(
      cudaStreamLegacy,
      [&](const int* send, int* recv) {
        alltoallv(Data::plain, send, counts.data(), places.data(), MPI_INT, recv, counts.data(),
                  places.data(), MPI_INT);
      },
      expected);
}

SCENARIO(after_every_stream) {
  Reduction(1).run();
  const NonblockingStream stream;
  reduce_behind_late_kernels(stream);
  reduce_behind_late_kernels(cudaStreamPerThread);
}

SCENARIO(context_was_synchronized) { CHECK(calls_of("cuCtxSynchronize") > 0); }

// These return before they are done.
SCENARIO(after_memset_and_memcpy) {
  const Array<int> send(kCount);
  const Array<int> recv(kCount);
  for (int round = 1; round <= 10; ++round) {
    OK(cudaMemset(send.data(), round, kCount * sizeof(int)));
    allreduce(Data::plain, send.data(), recv.data(), kCount, MPI_INT, MPI_SUM);
    recv.expect({0x01010101 * round * world_size()});
    const std::vector pageable(kCount, round + world_rank() + 1);
    OK(cudaMemcpy(send.data(), pageable.data(), kCount * sizeof(int), cudaMemcpyHostToDevice));
    allreduce(Data::plain, send.data(), recv.data(), kCount, MPI_INT, MPI_SUM);
    recv.expect({round * world_size() + rank_total()});
  }
}

SCENARIO(start_returns_while_the_default_stream_is_busy) {
  const TestKernels kernels;
  const Array<int> values(kCount, {0});
  OK(cudaDeviceSynchronize());
  const Hold hold(kernels, cudaStreamLegacy);
  kernels.fill(values.data(), kCount, world_rank() + 1);
  MPI_Request request =
      iallreduce(Data::plain, MPI_IN_PLACE, values.data(), kCount, MPI_INT, MPI_SUM);
  nap(10ms);
  int done = 1;
  OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
  CHECK_EQUAL(done, 0);
  hold.release();
  wait_for(request);
  values.expect({rank_total()});
}

SCENARIO(beside_another_stream) { reduce_beside_a_held(NonblockingStream()); }
SCENARIO(beside_the_default_stream) { reduce_beside_a_held(cudaStreamLegacy); }

SCENARIO(result_is_visible_to_every_stream) {
  const int count = rounds(300'000, 1 << 20);
  const TestKernels kernels;
  const NonblockingStream stream;
  std::vector<double> own(kPeriod);
  std::vector<double> sums(kPeriod);
  for (int i = 0; i < kPeriod; ++i) {
    own[i] = i + world_rank() + 1;
    sums[i] = i * world_size() + rank_total();
  }
  const Array<double> send(count, own);
  const Array<double> expected(count, sums);
  const Array<std::uint64_t> differences(1, {0});
  Array<double> recv(count);
  for (int round = 0; round < rounds(6, 100); ++round) {
    recv.store({});
    if (round % 2 == 0) {
      allreduce(Data::plain, send.data(), recv.data(), count, MPI_DOUBLE, MPI_SUM);
    } else {
      wait_for(iallreduce(Data::plain, send.data(), recv.data(), count, MPI_DOUBLE, MPI_SUM));
    }
    // The end arrives last, so it is looked at first.
    for (const int first : {count - 1000, 0}) {
      kernels.compare(recv.data() + first, expected.data() + first,
                      (count - first) * sizeof(double), differences.data(), stream);
    }
    OK(cudaStreamSynchronize(stream));
    differences.expect({0}, "the count of wrong bytes");
  }
}

}  // namespace mpitest
