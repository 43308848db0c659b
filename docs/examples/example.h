// What the C++ examples share: starting up, device arrays, launching kernels, timing and checking.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels.h"

namespace example {

inline int rank = 0;
inline int ranks = 0;
inline CUmodule kernels = nullptr;
inline int most_blocks = 0;
inline int block_threads = 0;

// For the results of the runtime's calls and the driver's alike.
inline void require(int error) {
  if (error != 0) throw std::runtime_error("CUDA error " + std::to_string(error));
}

// MPI knows nothing of streams, so kernels must have finished before it is given their buffers.
inline void wait_for_gpu() { require(cudaDeviceSynchronize()); }

template <class Kernel>
void launch(Kernel arguments) {
  static CUfunction function = nullptr;
  if (function == nullptr) require(cuModuleGetFunction(&function, kernels, Kernel::kName));
  const Index blocks = std::min<Index>(arguments.work() / block_threads + 1, most_blocks);
  void* parameter = &arguments;
  require(cuLaunchKernel(function, static_cast<unsigned>(blocks), 1, 1, block_threads, 1, 1, 0,
                         nullptr, &parameter, nullptr));
}

template <class T>
class DeviceArray {
 public:
  // Of zeros.
  explicit DeviceArray(Index size) : size_(size) {
    require(cudaMalloc(&data_, std::max(bytes(), sizeof(T))));
    clear();
  }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(std::ssize(values)) {
    require(cudaMemcpy(data_, values.data(), bytes(), cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  T* data() const { return static_cast<T*>(data_); }
  double* doubles() const { return static_cast<double*>(data_); }
  Index size() const { return size_; }
  int count() const { return static_cast<int>(size_); }

  void clear() { require(cudaMemset(data_, 0, bytes())); }
  void swap(DeviceArray& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }
  std::vector<T> to_host() const {
    std::vector<T> values(size_);
    require(cudaMemcpy(values.data(), data_, bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  std::size_t bytes() const { return size_ * sizeof(T); }

  void* data_ = nullptr;
  Index size_;
};

using Complex = std::complex<double>;

// Real or complex, with parts between -1 and 1. A seed gives the same values on every rank.
template <class T = double>
std::vector<T> random_values(Index count, int seed) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<T> values(count);
  std::generate_n(reinterpret_cast<double*>(values.data()),
                  count * (std::is_same_v<T, Complex> ? 2 : 1), [&] { return uniform(engine); });
  return values;
}

// Where a part begins, when `total` things are divided as evenly as can be.
inline Index start_of(int part, int parts, Index total) { return total * part / parts; }

// The same among the ranks: where one's share begins, and how many things it has.
inline Index first_of(int owner, Index total) { return start_of(owner, ranks, total); }
inline Index share_of(int owner, Index total) {
  return first_of(owner + 1, total) - first_of(owner, total);
}

// One side of an MPI_Alltoallv, with the peers' blocks in a row.
struct Blocks {
  template <class CountFor>
  explicit Blocks(CountFor count_for) {
    for (int peer = 0; peer < ranks; ++peer) {
      counts.push_back(static_cast<int>(count_for(peer)));
      offsets.push_back(total);
      total += counts.back();
    }
  }

  std::vector<int> counts;
  std::vector<int> offsets;
  int total = 0;
};

// The mean. The first two steps set things up, so they count only if there are no more.
template <class Step>
double seconds_per_step(int steps, Step step) {
  const int untimed = steps > 2 ? 2 : 0;
  for (int done = 0; done < untimed; ++done) step();
  wait_for_gpu();
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (int done = untimed; done < steps; ++done) step();
  wait_for_gpu();
  return (MPI_Wtime() - start) / (steps - untimed);
}

// The largest difference, against the largest expected value.
template <class T>
double error_of(const DeviceArray<T>& result, const std::vector<T>& expected) {
  const std::vector<T> values = result.to_host();
  double difference = 0;
  double scale = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double here = std::abs(values[i] - expected.at(i));
    difference = std::isnan(here) ? HUGE_VAL : std::max(difference, here);
    scale = std::max(scale, std::abs(expected[i]));
  }
  return difference == 0 ? 0 : difference / scale;
}

// Prints the worst time and error of any rank, and says whether the error is only rounding.
inline bool report(const std::string& name, double seconds, double error) {
  double worst[] = {seconds, error};
  MPI_Allreduce(MPI_IN_PLACE, worst, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  const bool right = worst[1] < 1e-9;
  if (rank == 0)
    std::printf("%s: %.3f ms per step, error %.1e, %s\n", name.c_str(), worst[0] * 1e3, worst[1],
                right ? "correct" : "WRONG");
  return right;
}

// Takes a GPU, and loads the kernels from the file beside the program.
inline void start_gpu() {
  int gpus = 0;
  require(cudaGetDeviceCount(&gpus));
  require(cudaSetDevice(rank % gpus));
  require(cudaDeviceGetAttribute(&most_blocks, cudaDevAttrMultiProcessorCount, rank % gpus));
  require(cudaDeviceGetAttribute(&block_threads, cudaDevAttrMaxThreadsPerBlock, rank % gpus));
  block_threads = std::min(block_threads, 256);
  const auto path = std::filesystem::canonical("/proc/self/exe").replace_filename("kernels.fatbin");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("can't read " + path.string());
  const std::string image(std::istreambuf_iterator<char>(file), {});
  require(cuModuleLoadData(&kernels, image.data()));
}

struct Program {
  const char* size_means;
  int usual_size;
  int largest_size;
  bool (*run)(Index size, int steps);  // says whether the results were right
  bool (*takes)(unsigned size) = [](unsigned /*size*/) { return true; };
};

// The whole of main().
inline int run(int argc, char** argv, const Program& program) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const auto number = [&](int place, int usual, int largest) {
    if (place >= argc) return usual;
    char* end = nullptr;
    const long value = std::strtol(argv[place], &end, 10);
    return *end == '\0' && value > 0 && value <= largest ? static_cast<int>(value) : 0;
  };
  const int size = number(1, program.usual_size, program.largest_size);
  const int steps = number(2, 10, 1000000);
  int status = 2;
  try {
    if (argc <= 3 && size > 0 && steps > 0 && program.takes(size)) {
      start_gpu();
      status = program.run(size, steps) ? 0 : 1;
    } else if (rank == 0) {
      std::fprintf(stderr, "Usage: %s [SIZE [STEPS]]\nSIZE is %s, from 1 to %d.\n", argv[0],
                   program.size_means, program.largest_size);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  std::fflush(stdout);
  MPI_Finalize();
  return status;
}

}  // namespace example
