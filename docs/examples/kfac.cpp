// A step of K-FAC, which turns each layer's gradient D into the update inverse(G) D inverse(A). A
// and G are damped covariances over all ranks' batches. Here all layers share A, and there is a
// layer for each rank, which owns it: it has the gradient and inverts G. There are three ways to
// bring each G to its owner and three to share the inverses, and all nine must give the same
// update.
#include "example.h"

namespace example {
namespace {

constexpr Index kBatch = 8;
constexpr double kDamping = 0.5;

enum class Reduction { kAllreduce, kReduceScatter, kReduce };
enum class Sharing { kAllreduce, kAllgather, kBcast };
constexpr const char* kReductionNames[] = {"Allreduce", "Reduce_scatter", "Reduce"};
constexpr const char* kSharingNames[] = {"Allreduce", "Allgather", "Bcast"};

// The problem, on the CPU. Factor 0 is A, and factor 1 + l is the G of layer l.

std::vector<double> samples_of(int owner, Index n) {
  return random_values((1 + ranks) * kBatch * n, owner);
}

std::vector<double> diagonal(Index n, double value) {
  std::vector<double> matrix(n * n);
  for (Index i = 0; i < n; ++i) matrix[i * n + i] = value;
  return matrix;
}

std::vector<double> factor_on_cpu(int factor, Index n) {
  std::vector<double> matrix = diagonal(n, kDamping);
  for (int owner = 0; owner < ranks; ++owner) {
    const std::vector<double> samples = samples_of(owner, n);
    for (Index sample = 0; sample < kBatch; ++sample) {
      const double* x = &samples[(factor * kBatch + sample) * n];
      for (Index i = 0; i < n * n; ++i) matrix[i] += x[i / n] * x[i % n] / kBatch / ranks;
    }
  }
  return matrix;
}

std::vector<double> product(const std::vector<double>& a, const std::vector<double>& b, Index n) {
  std::vector<double> c(n * n);
  for (Index i = 0; i < n * n; ++i)
    for (Index k = 0; k < n; ++k) c[i] += a[i / n * n + k] * b[k * n + i % n];
  return c;
}

// The gradient is made from a chosen update, so that the check needs no inverse.
std::vector<double> update_of(int layer, Index n) { return random_values(n * n, ranks + layer); }
std::vector<double> gradient_of(int layer, Index n) {
  return product(product(factor_on_cpu(1 + layer, n), update_of(layer, n), n), factor_on_cpu(0, n),
                 n);
}

// This rank's columns of every layer's update, one after another.
std::vector<double> expected_columns(Index n) {
  std::vector<double> columns;
  for (int layer = 0; layer < ranks; ++layer) {
    const std::vector<double> update = update_of(layer, n);
    for (Index column = first_of(rank, n); column < first_of(rank + 1, n); ++column)
      for (Index row = 0; row < n; ++row) columns.push_back(update[row * n + column]);
  }
  return columns;
}

// Where each element of a packed lower triangle is in the full matrix.
std::vector<int> packing_map(Index n) {
  std::vector<int> map;
  for (Index i = 0; i < n * n; ++i)
    if (i % n <= i / n) map.push_back(static_cast<int>(i));
  return map;
}

std::vector<int> unpacking_map(Index n) {
  std::vector<int> map;
  for (Index i = 0; i < n * n; ++i) {
    const Index row = std::max(i / n, i % n);
    map.push_back(static_cast<int>(row * (row + 1) / 2 + std::min(i / n, i % n)));
  }
  return map;
}

class Kfac {
 public:
  Kfac(Index n, const std::vector<double>& gradient) : n_(n), gradient_(gradient) {}

  const DeviceArray<double>& update() const { return update_; }

  void step(Reduction reduction, Sharing sharing) {
    sum_shared_factor();
    invert(shared_);

    // The gradients are a tall matrix on a grid of ranks x 1. It moves to a grid of 1 x ranks while
    // the other factors are dealt with. As columns must be contiguous, it is transposed first.
    launch(Gemm{1, square(shared_.data()), square(gradient_.data()).transposed(), 0,
                by_layer_.data(), n_, n_, n_});
    wait_for_gpu();
    MPI_Request moved = MPI_REQUEST_NULL;
    MPI_Ialltoallv(by_layer_.data(), sent_.counts.data(), sent_.offsets.data(), MPI_DOUBLE,
                   by_column_.data(), received_.counts.data(), received_.offsets.data(), MPI_DOUBLE,
                   MPI_COMM_WORLD, &moved);

    for (int layer = 0; layer < ranks; ++layer) contribute(1 + layer, block(layer));
    reduce_to_owners(reduction);
    invert(owned_);
    share_inverses(sharing);

    MPI_Wait(&moved, MPI_STATUS_IGNORE);
    for (int layer = 0; layer < ranks; ++layer) {
      const int offset = received_.offsets[layer];
      launch(Gemm{1, square(by_column_.data() + offset), square(block(layer)), 0,
                  update_.data() + offset, share_of(rank, n_), n_, n_});
    }
  }

 private:
  Matrix square(const double* data) const { return {data, n_}; }
  double* block(int layer) const { return blocks_.data() + layer * n_ * n_; }
  void copy_block(double* to, const double* from) const { launch(Axpby{1, from, 0, to, n_ * n_}); }

  // This rank's term of a factor.
  void contribute(int factor, double* to) const {
    const Matrix samples = square(samples_.data() + factor * kBatch * n_);
    copy_block(to, damping_.data());
    launch(Gemm{1.0 / kBatch / ranks, samples.transposed(), samples, 1, to, n_, n_, kBatch});
  }

  // A is symmetric, so only half of it travels.
  void sum_shared_factor() {
    contribute(0, shared_.data());
    launch(Gather{triangle_.data(), shared_.data(), packing_.data(), packing_.size()});
    wait_for_gpu();
    MPI_Allreduce(MPI_IN_PLACE, triangle_.data(), triangle_.count(), MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
    launch(Gather{shared_.data(), triangle_.data(), unpacking_.data(), unpacking_.size()});
  }

  void invert(DeviceArray<double>& matrix) {
    for (Index pivot = 0; pivot < n_; ++pivot) {
      launch(Eliminate{spare_.data(), matrix.data(), n_, pivot});
      matrix.swap(spare_);
    }
  }

  void sum_all_blocks() const {
    MPI_Allreduce(MPI_IN_PLACE, blocks_.data(), blocks_.count(), MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
  }

  void reduce_to_owners(Reduction reduction) {
    wait_for_gpu();
    if (reduction == Reduction::kAllreduce) {
      sum_all_blocks();
      copy_block(owned_.data(), block(rank));
    } else if (reduction == Reduction::kReduceScatter) {
      const std::vector<int> counts(ranks, owned_.count());
      MPI_Reduce_scatter(blocks_.data(), owned_.data(), counts.data(), MPI_DOUBLE, MPI_SUM,
                         MPI_COMM_WORLD);
    } else {
      for (int layer = 0; layer < ranks; ++layer)
        MPI_Reduce(block(layer), owned_.data(), owned_.count(), MPI_DOUBLE, MPI_SUM, layer,
                   MPI_COMM_WORLD);
    }
  }

  void share_inverses(Sharing sharing) {
    blocks_.clear();
    copy_block(block(rank), owned_.data());
    wait_for_gpu();
    if (sharing == Sharing::kAllreduce) {
      sum_all_blocks();
    } else if (sharing == Sharing::kAllgather) {
      MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, blocks_.data(), owned_.count(), MPI_DOUBLE,
                    MPI_COMM_WORLD);
    } else {
      for (int layer = 0; layer < ranks; ++layer)
        MPI_Bcast(block(layer), owned_.count(), MPI_DOUBLE, layer, MPI_COMM_WORLD);
    }
  }

  Index n_;
  Blocks sent_{[&](int peer) { return share_of(peer, n_) * n_; }};
  Blocks received_{[&](int /*peer*/) { return share_of(rank, n_) * n_; }};
  DeviceArray<int> packing_{packing_map(n_)};
  DeviceArray<int> unpacking_{unpacking_map(n_)};
  DeviceArray<double> gradient_;
  DeviceArray<double> samples_{samples_of(rank, n_)};
  DeviceArray<double> damping_{diagonal(n_, kDamping / ranks)};
  DeviceArray<double> triangle_{packing_.size()};
  DeviceArray<double> shared_{n_ * n_};          // A, then its inverse
  DeviceArray<double> owned_{n_ * n_};           // this rank's G, then its inverse
  DeviceArray<double> blocks_{ranks * n_ * n_};  // this rank's term of every G, then the inverses
  DeviceArray<double> spare_{n_ * n_};
  DeviceArray<double> by_layer_{sent_.total};
  DeviceArray<double> by_column_{received_.total};
  DeviceArray<double> update_{received_.total};
};

bool try_all_modes(Index n, int steps) {
  const std::vector<double> gradient = gradient_of(rank, n);
  const std::vector<double> expected = expected_columns(n);
  bool right = true;
  for (const auto reduction :
       {Reduction::kAllreduce, Reduction::kReduceScatter, Reduction::kReduce}) {
    for (const auto sharing : {Sharing::kAllreduce, Sharing::kAllgather, Sharing::kBcast}) {
      Kfac kfac(n, gradient);
      const double seconds = seconds_per_step(steps, [&] { kfac.step(reduction, sharing); });
      right &= report(std::string("kfac by ") + kReductionNames[static_cast<int>(reduction)] +
                          " and " + kSharingNames[static_cast<int>(sharing)],
                      seconds, error_of(kfac.update(), expected));
    }
  }
  return right;
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  return example::run(argc, argv, {"the order of a factor", 64, 1024, example::try_all_modes});
}
