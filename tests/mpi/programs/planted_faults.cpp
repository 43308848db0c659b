// Preloaded in front of the library, it gives the shrinker something to find. PLANTED_FAULT says
// what.
#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace {

bool planted(std::string_view fault) {
  const char* wanted = std::getenv("PLANTED_FAULT");
  return wanted != nullptr && fault == wanted;
}

}  // namespace

int MPI_Allreduce(const void* send, void* recv, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
  static const auto next =
      reinterpret_cast<decltype(&MPI_Allreduce)>(dlsym(RTLD_NEXT, "MPI_Allreduce"));
  if (planted("hang") && comm != MPI_COMM_WORLD) {
    // If the rank has set itself a time limit, the test need not sit it out.
    if (alarm(0) > 0) ualarm(1000, 0);
    for (;;) pause();
  }
  const bool loses_the_last = planted("wrong") && count >= 8;
  return next(send, recv, loses_the_last ? count - 1 : count, type, op, comm);
}
