// An NCCL from before the calls that the library needs.
#include <nccl.h>

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION(2, 10, 3);
  return ncclSuccess;
}
