// An ordinary CUDA MPI program that passes device pointers to MPI. An MPI without CUDA support
// crashes on it. With pmpiaccel, preloaded or linked, it gets the right answers.
#include <cuda_runtime_api.h>
#include <mpi.h>

#include <cstdio>
#include <vector>

namespace {

int rank = 0;
int ranks = 0;

void require(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "demo: %s\n", cudaGetErrorString(error));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

class DeviceArray {
 public:
  explicit DeviceArray(const std::vector<double>& values) : size_(values.size()) {
    require(cudaMalloc(&data_, bytes()));
    require(cudaMemcpy(data_, values.data(), bytes(), cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  void* data() const { return data_; }
  std::size_t bytes() const { return size_ * sizeof(double); }
  std::vector<double> to_host() const {
    std::vector<double> values(size_);
    require(cudaMemcpy(values.data(), data_, bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  void* data_ = nullptr;
  std::size_t size_;
};

// Compares every element on every rank, and shows the first and last on rank 0.
bool check(const char* call, const DeviceArray& result, const std::vector<double>& expected) {
  const std::vector<double> values = result.to_host();
  int right = values == expected;
  MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
  if (rank == 0)
    std::printf("%-14s %8zu bytes  %2.0f ... %-8.0f %s\n", call, result.bytes(), values.front(),
                values.back(), right ? "correct on all ranks" : "WRONG");
  return right;
}

// Element i is i + rank.
bool sum(int count, bool blocking) {
  std::vector<double> mine(count);
  std::vector<double> expected(count);
  for (int i = 0; i < count; ++i) {
    mine[i] = i + rank;
    expected[i] = ranks * (i + (ranks - 1) / 2.0);
  }
  const DeviceArray send(mine);
  const DeviceArray receive{std::vector<double>(count, -1)};
  if (blocking) {
    MPI_Allreduce(send.data(), receive.data(), count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  } else {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(send.data(), receive.data(), count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD,
                   &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  return check(blocking ? "MPI_Allreduce" : "MPI_Iallreduce", receive, expected);
}

// Transposes a matrix of blocks that has one row on each rank, and whose elements count upwards.
bool transpose(int count) {
  const int block = (count + ranks - 1) / ranks;
  std::vector<double> row;
  std::vector<double> column;
  std::vector<int> offsets;
  for (int peer = 0; peer < ranks; ++peer) {
    offsets.push_back(peer * block);
    for (int i = 0; i < block; ++i) {
      row.push_back((rank * ranks + peer) * block + i);
      column.push_back((peer * ranks + rank) * block + i);
    }
  }
  const std::vector<int> counts(ranks, block);
  const DeviceArray send(row);
  const DeviceArray receive{std::vector<double>(row.size(), -1)};
  MPI_Alltoallv(send.data(), counts.data(), offsets.data(), MPI_DOUBLE, receive.data(),
                counts.data(), offsets.data(), MPI_DOUBLE, MPI_COMM_WORLD);
  return check("MPI_Alltoallv", receive, column);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int gpus = 0;
  require(cudaGetDeviceCount(&gpus));
  require(cudaSetDevice(rank % gpus));

  bool right = true;
  // Small, medium and large messages take different routes.
  for (const int count : {128, 64 * 1024, 1024 * 1024}) {
    right &= sum(count, /*blocking=*/true);
    right &= sum(count, /*blocking=*/false);
    right &= transpose(count);
  }
  std::fflush(stdout);
  MPI_Finalize();
  return right ? 0 : 1;
}
