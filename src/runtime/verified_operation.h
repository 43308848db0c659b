// A collective call under PMPIACCEL_VERIFY. It makes the call as it would be made otherwise, and
// beside it nonblocking calls of the MPI's, on host copies, that show whether it was right.
#pragma once

#include "plan/copies.h"
#include "runtime/operation.h"
#include "runtime/testimony.h"

namespace pmpiaccel::runtime {

class VerifiedOperation final : public Operation {
 public:
  // Makes the call, and gives any request to the place in its arguments. Used until the first start
  // has returned; for a persistent call, only by the constructor.
  using Plainly = FunctionRef<int()>;

  VerifiedOperation(Job& job, Team& team, CallArguments&& arguments, const Description& call,
                    const Buffers& buffers, Plainly plainly);
  ~VerifiedOperation() override;

  // Only the results of calls with GPU routes are compared: the MPI works out the others itself.
  static bool compares(const Description& call, const Team& team) {
    return call.collective != Collective::other && !team.inter;
  }

  void start(const std::shared_ptr<Operation>& self) override;

 private:
  // What the MPI works on.
  struct Shadow {
    std::vector<Testimony> told;
    std::vector<Testimony> heard;
    std::vector<std::byte> expected;
    std::vector<double> magnitudes;
    std::vector<MPI_Request> requests;  // the first is for the testimonies
  };

  exec::Task run();
  exec::Task finish_shadow(std::size_t requests);
  [[noreturn]] void give_up();
  void start_testimonies();
  void start_reference();
  void sum_up(void* values, std::int64_t count, std::int64_t extent, MPI_Datatype type, MPI_Op op);
  void make_call();
  void check_agreement() const;
  void compare_reduction() const;
  void compare_exchange() const;
  std::uint64_t hash_of_block(const plan::PlainBlocks::Side& side, int peer) const;

  Plainly plainly_;
  MPI_Request* place_of_request_;
  Testimony own_;
  Testimony::Type received_type_;
  Reducer reducer_{MPI_OP_NULL};
  bool exchanges_ = false;
  plan::HostCopies copies_;
  MPI_Comm shadow_comm_;
  MPI_Request request_ = MPI_REQUEST_NULL;  // of the call itself

  // Of one start.
  std::unique_ptr<Shadow> shadow_;
  bool made_ = false;
  bool under_way_ = false;  // stays set if the call is given up
};

}  // namespace pmpiaccel::runtime
