#include "single_launch/ranks.h"

#include <fmt/format.h>

#include <random>
#include <stdexcept>

#include "single_launch/all_ranks.h"
#include "test_kernels.h"
#include "tools/bench/timing.h"

extern "C" const unsigned char all_ranks_image[];

namespace single_launch {
namespace {

using gputest::check;

constexpr std::uint64_t kScratchBytes = 16 << 20;  // the library's default
constexpr std::uint64_t kWorkspaceBytes = kernels::kScratchOffset + kScratchBytes;

unsigned attribute(CUdevice_attribute which, CUdevice device) {
  int value = 0;
  check(cuDeviceGetAttribute(&value, which, device), "cuDeviceGetAttribute");
  return value;
}

template <class Enqueue>
double time_on(const Gpu& gpu, Enqueue enqueue) {
  check(cuCtxSynchronize(), "cuCtxSynchronize");
  return bench::seconds_taken([&] {
    enqueue();
    check(cuStreamSynchronize(gpu.stream), "cuStreamSynchronize");
  });
}

}  // namespace

Gpu::Gpu() {
  check(cuInit(0), "cuInit");
  CUdevice device = 0;
  check(cuDeviceGet(&device, 0), "cuDeviceGet");
  CUcontext context = nullptr;
  check(cuDevicePrimaryCtxRetain(&context, device), "cuDevicePrimaryCtxRetain");
  check(cuCtxSetCurrent(context), "cuCtxSetCurrent");
  std::array<char, 256> text{};
  check(cuDeviceGetName(text.data(), text.size(), device), "cuDeviceGetName");
  name = text.data();
  multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  threads =
      std::min(attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, device), kernels::kMaxThreads);
  check(cuModuleLoadData(&module, all_ranks_image), "cuModuleLoadData");
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
}

DeviceMemory::DeviceMemory(std::size_t bytes) {
  check(cuMemAlloc(&address_, bytes), "cuMemAlloc");
  check(cuMemsetD8(address_, 0, bytes), "cuMemsetD8");
}

double time_copy(const Gpu& gpu, CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  return time_on(gpu, [&] { check(cuMemcpyDtoDAsync(to, from, bytes, gpu.stream), "copying"); });
}

Ranks::Ranks(const Gpu& gpu, unsigned ranks, std::size_t bytes)
    : gpu_(gpu),
      ranks_(ranks),
      count_(kernels::parts(bytes, sizeof(float))),
      pitch_(kernels::parts(bytes, 256) * 256),
      workspaces_(ranks * kWorkspaceBytes),
      inputs_(ranks * pitch_),
      outputs_(ranks * pitch_) {
  if (ranks > gpu.multiprocessors) throw std::runtime_error("the GPU has fewer SMs than ranks");
  void* signals = nullptr;
  check(cuMemHostAlloc(&signals, ranks * sizeof(kernels::Signals), CU_MEMHOSTALLOC_DEVICEMAP),
        "cuMemHostAlloc");
  signals_.reset(static_cast<kernels::Signals*>(signals));
  for (unsigned rank = 0; rank < ranks; ++rank) {
    signals_[rank] = {};
    peers_.push_back({workspaces_.address() + rank * kWorkspaceBytes, rank});
  }
}

kernels::Operands Ranks::operands(unsigned rank) const {
  return {inputs_.address() + rank * pitch_,
          outputs_.address() + rank * pitch_,
          count_ * sizeof(float),
          {kernels::Element::f32, kernels::Operator::sum}};
}

// Whole numbers, whose sum is exact in any order.
void Ranks::fill() {
  static std::minstd_rand random;
  expected_.assign(count_, 0);
  std::vector<float> input(count_);
  for (unsigned rank = 0; rank < ranks_; ++rank) {
    for (std::size_t i = 0; i < count_; ++i) {
      input[i] = static_cast<float>(random() % (1 << 20));
      expected_[i] += input[i];
    }
    check(cuMemcpyHtoD(operands(rank).send, input.data(), operands(rank).bytes), "uploading");
  }
}

void Ranks::verify(const std::string& kernel) const {
  std::vector<float> output(count_);
  for (unsigned rank = 0; rank < ranks_; ++rank) {
    check(cuMemcpyDtoH(output.data(), operands(rank).recv, operands(rank).bytes), "downloading");
    if (output == expected_ && signals_[rank].finished.stamp == serial_) continue;
    throw std::runtime_error(fmt::format("wrong result from {} of {} bytes on rank {} of {}",
                                         kernel, operands(rank).bytes, rank, ranks_));
  }
}

template <class MakeArgs>
Times Ranks::launch(const std::string& kernel, MakeArgs make_args) {
  // One block on each SM at most, so that all are resident.
  kernels::Group group{.ranks = ranks_,
                       .max_blocks = std::min(gpu_.multiprocessors / ranks_, kernels::kMaxBlocks),
                       .threads = gpu_.threads,
                       .scratch_bytes = kScratchBytes,
                       .epoch = ++serial_ * kernels::stamps_needed(pitch_, ranks_),
                       .all_idle = true};
  AllRanks<decltype(make_args(group))> all{};
  for (unsigned rank = 0; rank < ranks_; ++rank) {
    group.rank = group.node_rank = rank;
    all.of[rank] = make_args(group);
    all.blocks_per_rank = all.of[rank].launch.blocks;
    all.of[rank].launch = {peers_[rank].workspace, reinterpret_cast<CUdeviceptr>(&signals_[rank]),
                           serial_, all.blocks_per_rank};
  }

  CUfunction function = nullptr;
  check(cuModuleGetFunction(&function, gpu_.module, ("all_ranks_" + kernel).c_str()),
        "cuModuleGetFunction");
  const auto time_with = [&](unsigned working_ranks) {
    all.ranks = working_ranks;
    void* parameters[] = {&all};
    return time_on(gpu_, [&] {
      check(cuLaunchCooperativeKernel(function, ranks_ * all.blocks_per_rank, 1, 1, gpu_.threads, 1,
                                      1, 0, gpu_.stream, parameters),
            "cuLaunchCooperativeKernel");
    });
  };
  time_with(0);  // so that neither of the two is the first after the copies
  return {.allreduce = time_with(ranks_), .empty = time_with(0)};
}

Times Ranks::allreduce(const std::string& kernel) {
  using kernels::Group;
  const auto oneshot = [&](const Group& group) {
    auto args = oneshot_args(group, operands(group.rank), next_round_);
    std::ranges::transform(peers_, args.mailboxes, [](const kernels::Peer& peer) {
      return peer.workspace + kernels::mailbox_offset(0);
    });
    if (group.rank + 1 == ranks_) next_round_ += args.rounds;
    return args;
  };
  const auto sliced = [&](const Group& group) {
    if (kernel == "twoshot") return twoshot_args(group, operands(group.rank), peers_);
    return ring_args(group, operands(group.rank), peers_[receiver_of(group, 0)],
                     peers_[sender_of(group, 0)]);
  };
  fill();
  const Times times = kernel == "oneshot" ? launch(kernel, oneshot) : launch(kernel, sliced);
  verify(kernel);
  return times;
}

}  // namespace single_launch
