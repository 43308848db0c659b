// The very MPI call that a rank with host buffers makes, on stand-ins for those in device memory.
// If the MPI takes device memory in this call, it gets the buffers themselves, in stream order.
#pragma once

#include "runtime/operation.h"

namespace pmpiaccel::runtime {

struct Staging {
  plan::Reason reason;
  bool mpi_takes_it;
  const Handed& handed;
  // Used until the first start has returned; for a persistent call, only by the constructor.
  exec::Forward forward;
};

class StagedOperation : public Operation {
 public:
  StagedOperation(Job& job, Team* team, CallArguments&& arguments, const Staging& staging);

  void start(const std::shared_ptr<Operation>& self) final;

 protected:
  virtual exec::Task run();

  plan::Choice choice_;

 private:
  void prepare(CallArguments& arguments, const Staging& staging);
};

}  // namespace pmpiaccel::runtime
