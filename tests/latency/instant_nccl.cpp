// A libnccl.so.2 whose calls do nothing, for the instant driver.
extern "C" {

int ncclGetVersion(int* version) {
  *version = 22800;
  return 0;
}

int ncclCommInitRank(void** communicator) {
  *communicator = static_cast<void*>(communicator);
  return 0;
}

int ncclCommGetAsyncError(void* /*communicator*/, int* state) { return *state = 0; }

// On the supported ABIs, a function may ignore its arguments.
#define SUCCEEDS(name) \
  int name() { return 0; }
SUCCEEDS(ncclGetErrorString)
SUCCEEDS(ncclGetUniqueId)
SUCCEEDS(ncclCommAbort)
SUCCEEDS(ncclAllReduce)
SUCCEEDS(ncclReduce)
SUCCEEDS(ncclReduceScatter)
SUCCEEDS(ncclBroadcast)
SUCCEEDS(ncclAllGather)
SUCCEEDS(ncclSend)
SUCCEEDS(ncclRecv)
SUCCEEDS(ncclGroupStart)
SUCCEEDS(ncclGroupEnd)
}
