// A 3-D FFT of a complex cube, and its inverse. Each rank has a slab of x, in which it transforms
// z and y. An MPI_Alltoallv then gives it a slab of y, in which it transforms x.
#include <array>
#include <bit>
#include <numbers>

#include "example.h"

namespace example {
namespace {

constexpr double kForward = -1;
constexpr double kBackward = 1;

// The slab [x][y][z] is sent as [peer][x][the peer's y][z]. This lists its lines of z in that
// order.
std::vector<int> packing_map(Index n) {
  std::vector<int> map;
  for (int peer = 0; peer < ranks; ++peer)
    for (Index x = 0; x < share_of(rank, n); ++x)
      for (Index y = first_of(peer, n); y < first_of(peer + 1, n); ++y)
        map.push_back(static_cast<int>(x * n + y));
  return map;
}

std::vector<int> inverse_of(const std::vector<int>& map) {
  std::vector<int> inverse(map.size());
  for (int i = 0; i < std::ssize(map); ++i) inverse[map[i]] = i;
  return inverse;
}

class Fft {
 public:
  Fft(Index n, const std::vector<Complex>& slab) : n_(n), data_(slab) {}

  const DeviceArray<Complex>& data() const { return data_; }

  // From [own x][y][z] to [x][own y][z].
  void forward() {
    transform(planes_ * n_, 1, kForward);
    transform(planes_, n_, kForward);
    reorder(packing_);
    transpose();
    transform(1, planes_ * n_, kForward);
  }

  void backward() {
    transform(1, planes_ * n_, kBackward);
    transpose();
    reorder(unpacking_);
    transform(planes_, n_, kBackward);
    transform(planes_ * n_, 1, kBackward);
    const double scale = 1 / static_cast<double>(n_ * n_ * n_);
    launch(Axpby{scale, data_.doubles(), 0, data_.doubles(), 2 * data_.size()});
  }

 private:
  void transform(Index outer, Index inner, double sign) {
    for (Index span = 1; span < n_; span *= 2) {
      launch(Butterflies{spare_.doubles(), data_.doubles(), outer, n_, inner, span, sign});
      data_.swap(spare_);
    }
  }

  void reorder(const DeviceArray<int>& lines) {
    launch(Gather{spare_.doubles(), data_.doubles(), lines.data(), lines.size(), 2 * n_});
    data_.swap(spare_);
  }

  // Two ranks send each other equally much, so one set of counts serves both sides and both ways.
  void transpose() {
    wait_for_gpu();
    MPI_Alltoallv(data_.data(), blocks_.counts.data(), blocks_.offsets.data(), MPI_C_DOUBLE_COMPLEX,
                  spare_.data(), blocks_.counts.data(), blocks_.offsets.data(),
                  MPI_C_DOUBLE_COMPLEX, MPI_COMM_WORLD);
    data_.swap(spare_);
  }

  Index n_;
  Index planes_ = share_of(rank, n_);
  Blocks blocks_{[&](int peer) { return planes_ * share_of(peer, n_) * n_; }};
  DeviceArray<int> packing_{packing_map(n_)};
  DeviceArray<int> unpacking_{inverse_of(packing_map(n_))};
  DeviceArray<Complex> data_;
  DeviceArray<Complex> spare_{data_.size()};
};

// The cube is a product f(x) g(y) h(z), so its transform is the product of theirs.
using Factors = std::array<std::vector<Complex>, 3>;

// This rank's slab across the given axis.
std::vector<Complex> slab_of(Factors factors, int axis, Index n) {
  const auto first = factors[axis].begin() + first_of(rank, n);
  factors[axis] = std::vector(first, first + share_of(rank, n));
  std::vector<Complex> slab;
  for (const Complex f : factors[0])
    for (const Complex g : factors[1])
      for (const Complex h : factors[2]) slab.push_back(f * g * h);
  return slab;
}

std::vector<Complex> transform_by_definition(const std::vector<Complex>& values) {
  const std::size_t n = values.size();
  const double turn = kForward * 2 * std::numbers::pi / static_cast<double>(n);
  std::vector<Complex> spectrum(n);
  for (std::size_t k = 0; k < n; ++k)
    for (std::size_t j = 0; j < n; ++j)
      spectrum[k] += values[j] * std::polar(1.0, turn * static_cast<double>(j * k % n));
  return spectrum;
}

bool there_and_back(Index n, int steps) {
  Factors factors;
  Factors spectra;
  for (int axis = 0; axis < 3; ++axis) {
    factors[axis] = random_values<Complex>(n, axis);
    spectra[axis] = transform_by_definition(factors[axis]);
  }
  Fft fft(n, slab_of(factors, 0, n));
  const double seconds = seconds_per_step(steps, [&] {
    fft.forward();
    fft.backward();
  });
  // The spectrum is right only if the round trips were too.
  fft.forward();
  return report("fft", seconds, error_of(fft.data(), slab_of(spectra, 1, n)));
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  return example::run(argc, argv,
                      {"the edge of the cube, a power of two", 64, 1024, example::there_and_back,
                       [](unsigned size) { return std::has_single_bit(size); }});
}
