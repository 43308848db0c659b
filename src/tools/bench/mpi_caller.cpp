#include <memory>

#include "tools/bench/buffer.h"
#include "tools/bench/caller.h"
#include "tools/bench/gpu.h"

namespace bench {
namespace {

// MPI_ and PMPI_ calls run the same instructions here, so that only the callee differs.
struct Functions {
  decltype(&MPI_Allreduce) allreduce;
  decltype(&MPI_Iallreduce) iallreduce;
  decltype(&MPI_Wait) wait;
  decltype(&MPI_Alltoallv) alltoallv;
  decltype(&MPI_Send) send;
  decltype(&MPI_Recv) receive;
};

MPI_Datatype mpi_type(Element element) {
  if (element == Element::kFloat) return MPI_FLOAT;
  return element == Element::kDouble ? MPI_DOUBLE : MPI_INT;
}

// Errors are fatal on MPI_COMM_WORLD, so no result code needs a check.
class MpiCaller : public Caller {
 public:
  explicit MpiCaller(const Functions& functions) : mpi_(functions) {}

  void call(const Shape& shape, const std::byte* send, std::byte* receive) override {
    MPI_Datatype type = mpi_type(shape.element);
    if (shape.call == Call::kAllreduce) {
      mpi_.allreduce(send, receive, shape.send.counts[0], type, MPI_SUM, MPI_COMM_WORLD);
    } else if (shape.call == Call::kIallreduce) {
      MPI_Request request = MPI_REQUEST_NULL;
      mpi_.iallreduce(send, receive, shape.send.counts[0], type, MPI_SUM, MPI_COMM_WORLD, &request);
      mpi_.wait(&request, MPI_STATUS_IGNORE);
    } else if (shape.call != Call::kPingPong) {
      mpi_.alltoallv(send, shape.send.counts.data(), shape.send.offsets.data(), type, receive,
                     shape.receive.counts.data(), shape.receive.offsets.data(), type,
                     MPI_COMM_WORLD);
    } else if (shape.rank < 2) {
      const int peer = 1 - shape.rank;
      const int count = shape.send.counts[peer];
      if (shape.rank == 0) mpi_.send(send, count, type, peer, 0, MPI_COMM_WORLD);
      mpi_.receive(receive, count, type, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      if (shape.rank == 1) mpi_.send(send, count, type, peer, 0, MPI_COMM_WORLD);
    }
  }

 private:
  Functions mpi_;
};

class StagingCaller : public Caller {
 public:
  void prepare(const Shape& shape) override {
    send_.reset();
    receive_.reset();
    send_ = std::make_unique<Buffer>(Memory::kPinned, shape.send.bytes);
    receive_ = std::make_unique<Buffer>(Memory::kPinned, shape.receive.bytes);
  }

  void call(const Shape& shape, const std::byte* send, std::byte* receive) override {
    copy_from_gpu(send_->data(), send, shape.send.bytes);
    mpi_->call(shape, send_->data(), receive_->data());
    copy_to_gpu(receive, receive_->data(), shape.receive.bytes);
  }

 private:
  std::unique_ptr<Caller> mpi_ = call_mpi();
  std::unique_ptr<Buffer> send_;
  std::unique_ptr<Buffer> receive_;
};

}  // namespace

std::unique_ptr<Caller> call_mpi() {
  return std::make_unique<MpiCaller>(
      Functions{MPI_Allreduce, MPI_Iallreduce, MPI_Wait, MPI_Alltoallv, MPI_Send, MPI_Recv});
}

std::unique_ptr<Caller> call_pmpi() {
  return std::make_unique<MpiCaller>(
      Functions{PMPI_Allreduce, PMPI_Iallreduce, PMPI_Wait, PMPI_Alltoallv, PMPI_Send, PMPI_Recv});
}

std::unique_ptr<Caller> stage_by_hand() { return std::make_unique<StagingCaller>(); }

}  // namespace bench
