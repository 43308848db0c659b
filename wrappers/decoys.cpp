#include "decoys.h"

#ifdef OPEN_MPI
#include <algorithm>
#include <cstdlib>

#include "runtime/handlers.h"

namespace pmpiaccel {
namespace {

struct Decoy {
  explicit Decoy(TypeArrays type_arrays) : arrays(type_arrays) {}
  Decoy(const Decoy&) = delete;
  Decoy& operator=(const Decoy&) = delete;
  ~Decoy() {
    for (const MPI_Datatype* array : arrays) {
      if (std::ranges::count(words, array) > 0) std::free(const_cast<MPI_Datatype*>(array));
    }
  }

  // Zeroes make it an incomplete request. It is several times the size of Open MPI 5.0's.
  std::array<const void*, 128> words{};
  TypeArrays arrays;
};

constinit thread_local struct {
  MPI_Request decoy;
  MPI_Request real;
} last{};

}  // namespace

void swap_for_decoy(MPI_Request& request, TypeArrays arrays) {
  runtime::Job* job = runtime::started_job.load(std::memory_order_acquire);
  if (job == nullptr || !job->requests.may_be_ours(request)) return;
  const auto decoy = std::make_shared<Decoy>(arrays);
  if (!job->requests.attach(request, decoy)) return;
  last = {reinterpret_cast<MPI_Request>(decoy->words.data()), request};
  request = last.decoy;
}

MPI_Request real_request(MPI_Request request) {
  return request != nullptr && request == last.decoy ? std::exchange(last, {}).real : request;
}

}  // namespace pmpiaccel
#endif
