// Calls whose times and communicators the report must tell apart.
#include <thread>

#include "ranks/calls.h"

namespace mpitest {
namespace {

using namespace std::chrono_literals;

Comm copy_named(const std::string& name) {
  Comm comm = world_copy();
  OK(MPI_Comm_set_name(comm, name.c_str()));
  return comm;
}

// The argument is the number of a Form.
SCENARIO(one_rank_dawdles) {
  const Comm comm = copy_named("<b>\"rows\"\xff");
  Reduction call(3, {.form = static_cast<Form>(std::stoi(argument())), .comm = comm});
  OK(cudaDeviceSynchronize());
  OK(MPI_Barrier(MPI_COMM_WORLD));
  if (world_rank() == 0) std::this_thread::sleep_for(1s);
  call.run();
  Reduction(300).run();
}

SCENARIO(a_call_on_the_host) { Reduction(3, all_in(Memory::host)).run(); }

SCENARIO(many_names) {
  for (int i = 0; i < 70; ++i) {
    const Comm comm = copy_named(text(world_rank(), '-', i));
    Reduction(3, {.comm = comm}).run();
  }
}

}  // namespace
}  // namespace mpitest
