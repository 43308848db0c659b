// The calls whose names end in _c. An MPI that has none gets the same tests with its plain calls.
#pragma once

#include <mpi.h>

namespace mpitest {

#if MPI_VERSION >= 4
#define WIDE(function) function##_c
using WideCount = MPI_Count;
using WideAddress = MPI_Count;  // in a datatype's constructor, or in external packing
#else
#define WIDE(function) function
using WideCount = int;
using WideAddress = MPI_Aint;
#endif

constexpr bool kHasWideCalls = sizeof(WideCount) > sizeof(int);

}  // namespace mpitest
