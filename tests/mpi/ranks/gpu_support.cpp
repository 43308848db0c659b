// What the library says of GPU support, what it refuses, and what it leaves to a GPU-aware MPI.
#include <dlfcn.h>

#include <fstream>
#include <utility>

#include "programs/aware_mpi.h"
#include "ranks/messages.h"
#include "ranks/simulator.h"
#include "test_kernels.h"

// Open MPI declares it in another header.
extern "C" int MPIX_Query_cuda_support();  // NOLINT(readability-redundant-declaration)

namespace mpitest {
namespace {

using namespace std::chrono_literals;

void expect_cuda_support(int expected) {
  CHECK_EQUAL(MPIX_Query_cuda_support(), expected);
#ifdef MPIX_GPU_SUPPORT_CUDA
  int supported = -1;
  OK(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported));
  CHECK_EQUAL(supported, expected);
#endif
}

PROGRAM(asks_for_cuda_support) {
  const int expected = std::stoi(argument());
  if (expected != 0) expect_cuda_support(1);
  OK(MPI_Init(nullptr, nullptr));
  expect_cuda_support(expected);
#ifdef MPIX_GPU_SUPPORT_HIP
  int supported = -1;
  OK(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &supported));
  CHECK_EQUAL(supported, 0);
#endif
  CHECK_EQUAL(observed().initialized, 0);
  OK(MPI_Finalize());
}

int handled = 0;

template <class Handle>
// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the type.
void count_error(Handle* /*handle*/, int* code, ...) {
  CHECK_EQUAL(class_of(*code), MPI_ERR_BUFFER);
  ++handled;
}

// The suite looks for a message about each.
void expect_refusal(const char* call, int code, int calls_of_handler) {
  CHECK_EQUAL(class_of(code), MPI_ERR_BUFFER, call);
  CHECK_EQUAL(std::exchange(handled, 0), calls_of_handler, call);
  std::ofstream("refused", std::ios::app) << call << '\n';
}

#define REFUSED(call, ...) expect_refusal(#call, call(__VA_ARGS__), 1)
#define REFUSED_ON_COMM(comm, call, ...)         \
  {                                              \
    ErrorLog log({comm});                        \
    expect_refusal(#call, call(__VA_ARGS__), 0); \
    log.expect(1, MPI_ERR_BUFFER);               \
  }

// Four ints on each rank, in an open epoch.
class Window {
 public:
  Window() {
    OK(MPI_Win_allocate(4 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &memory_,
                        &window_));
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    OK(MPI_Win_create_errhandler(count_error<MPI_Win>, &handler));
    OK(MPI_Win_set_errhandler(window_, handler));
    OK(MPI_Errhandler_free(&handler));
    OK(MPI_Win_fence(0, window_));
  }
  Window(const Window&) = delete;
  ~Window() {
    OK(MPI_Win_fence(0, window_));
    OK(MPI_Win_free(&window_));
  }
  operator MPI_Win() const { return window_; }
  const int* memory() const { return memory_; }

 private:
  int* memory_ = nullptr;
  MPI_Win window_ = MPI_WIN_NULL;
};

SCENARIO(one_sided_calls_refuse) {
  const Window window;
  for (const Memory memory : {Memory::device, Memory::pool, Memory::vmm}) {
    const Array<int> array(4, {1}, {memory});
    OK(cudaDeviceSynchronize());
    int* device = array.data();
    int host[4] = {};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win made = MPI_WIN_NULL;
    REFUSED_ON_COMM(MPI_COMM_WORLD, MPI_Win_create, device, 16, 4, MPI_INFO_NULL, MPI_COMM_WORLD,
                    &made)
    OK(MPI_Win_free(&made));
    REFUSED(MPI_Win_attach, window, device, 16);
    REFUSED(MPI_Put, device, 4, MPI_INT, 0, 0, 4, MPI_INT, window);
    REFUSED(MPI_Rget, device, 4, MPI_INT, 0, 0, 4, MPI_INT, window, &request);
    REFUSED(MPI_Accumulate, device, 4, MPI_INT, 0, 0, 4, MPI_INT, MPI_SUM, window);
    REFUSED(MPI_Get_accumulate, device, 4, MPI_INT, host, 4, MPI_INT, 0, 0, 4, MPI_INT, MPI_SUM,
            window);
    REFUSED(MPI_Rget_accumulate, host, 4, MPI_INT, device, 4, MPI_INT, 0, 0, 4, MPI_INT, MPI_SUM,
            window, &request);
    REFUSED(MPI_Fetch_and_op, host, device, MPI_INT, 0, 0, MPI_SUM, window);
    REFUSED(MPI_Compare_and_swap, host, device, host + 1, MPI_INT, 0, 0, window);
    OK(MPI_Fetch_and_op(device, host, MPI_INT, 0, 0, MPI_NO_OP, window));
    OK(MPI_Put(device, 0, MPI_INT, 0, 0, 0, MPI_INT, window));
  }
  const Array<int> managed(4, {8}, {Memory::managed});
  OK(cudaDeviceSynchronize());
  OK(MPI_Put(managed.data(), 4, MPI_INT, 0, 0, 4, MPI_INT, window));
  OK(MPI_Win_fence(0, window));
  CHECK_EQUAL(window.memory()[3], 8);
}

SCENARIO(file_calls_refuse) {
  MPI_File file = MPI_FILE_NULL;
  OK(MPI_File_open(MPI_COMM_SELF, text("data-", world_rank()).c_str(),
                   MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  OK(MPI_File_create_errhandler(count_error<MPI_File>, &handler));
  OK(MPI_File_set_errhandler(file, handler));
  OK(MPI_Errhandler_free(&handler));

  const Array<int> device(4, {1});
  MPI_Request request = MPI_REQUEST_NULL;
  REFUSED(MPI_File_write, file, device.data(), 4, MPI_INT, MPI_STATUS_IGNORE);
  REFUSED(MPI_File_read_at_all, file, 0, device.data(), 4, MPI_INT, MPI_STATUS_IGNORE);
  REFUSED(MPI_File_iwrite_shared, file, device.data(), 4, MPI_INT, &request);
  REFUSED(MPI_File_read_all_begin, file, device.data(), 4, MPI_INT);
  OK(MPI_File_read_all_end(file, device.data(), MPI_STATUS_IGNORE));

  // Only the datatype leads to the device.
  MPI_Aint address = 0;
  MPI_Datatype absolute = MPI_DATATYPE_NULL;
  OK(MPI_Get_address(device.data(), &address));
  OK(MPI_Type_create_hindexed_block(1, 4, &address, MPI_INT, &absolute));
  OK(MPI_Type_commit(&absolute));
  REFUSED(MPI_File_write_at, file, 0, MPI_BOTTOM, 1, absolute, MPI_STATUS_IGNORE);
  OK(MPI_Type_free(&absolute));

  const Array<int> managed(4, {8}, {Memory::managed});
  const Array<int> pinned(4, {0}, {Memory::pinned});
  OK(cudaDeviceSynchronize());
  OK(MPI_File_write_at(file, 0, managed.data(), 4, MPI_INT, MPI_STATUS_IGNORE));
  OK(MPI_File_read_at(file, 0, pinned.data(), 4, MPI_INT, MPI_STATUS_IGNORE));
  pinned.expect({8});
  OK(MPI_File_close(&file));
}

// For two ranks, of which the first has host memory.
SCENARIO(peers_of_a_refused_rank_go_on) {
  const bool refused = world_rank() == 1;
  const Array<int> values(4, {7}, {refused ? Memory::device : Memory::host});
  const auto expect = [&](const char* call, int code) {
    refused ? expect_refusal(call, code, 0) : OK(code);
  };
  MPI_File file = MPI_FILE_NULL;
  OK(MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
  const MPI_Offset place = MPI_Offset{16} * world_rank();
  expect("MPI_File_write_at_all",
         MPI_File_write_at_all(file, place, values.data(), 4, MPI_INT, MPI_STATUS_IGNORE));
  MPI_Request request = MPI_REQUEST_NULL;
  expect("MPI_File_iread_at_all",
         MPI_File_iread_at_all(file, place, values.data(), 4, MPI_INT, &request));
  if (!refused) wait_for(request);
  values.expect({7});
  MPI_Offset bytes = 0;
  OK(MPI_File_get_size(file, &bytes));
  if (!refused) CHECK_EQUAL(bytes, 16);
  OK(MPI_File_close(&file));

  const Comm comm = world_copy();
  OK(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
  MPI_Win window = MPI_WIN_NULL;
  expect("MPI_Win_create", MPI_Win_create(values.data(), 16, 4, MPI_INFO_NULL, comm, &window));
  OK(MPI_Win_free(&window));
}

SCENARIO(partitioned_and_buffered_calls_refuse) {
  const Array<int> device(1000, {1});
  MPI_Request request = MPI_REQUEST_NULL;
  const Comm comm = world_copy();
  REFUSED_ON_COMM(comm, MPI_Psend_init, device.data(), 2, 4, MPI_INT, 0, kTag, comm, MPI_INFO_NULL,
                  &request)
  REFUSED_ON_COMM(comm, MPI_Precv_init, device.data(), 2, 4, MPI_INT, 0, kTag, comm, MPI_INFO_NULL,
                  &request)
  REFUSED_ON_COMM(MPI_COMM_SELF, MPI_Buffer_attach, device.data(), 4000)
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
  REFUSED_ON_COMM(comm, MPI_Comm_attach_buffer, comm, device.data(), 4000)
#endif
}

const void* watched = nullptr;
std::string given;  // the calls in which the MPI got that buffer, with a * if the stream was busy

bool watch(const char* call, const void* buffer) {
  if (buffer != watched) return false;
  given += text(call, cudaStreamQuery(cudaStreamLegacy) == cudaSuccess ? " " : "* ");
  return true;
}

SCENARIO(on_an_aware_mpi) {
  const gputest::TestKernels kernels;
  const Array<int> array(4, {1});
  int* device = array.data();
  watched = device;
  reinterpret_cast<decltype(&aware_mpi_watch)>(dlsym(RTLD_DEFAULT, "aware_mpi_watch"))(watch);
  const auto keep_busy = [&] { kernels.fill(device, 4, 1, nullptr, 50ms); };

  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status{};
  keep_busy();
  OK(MPI_Irecv(device, 4, MPI_INT, MPI_ANY_SOURCE, kTag, MPI_COMM_WORLD, &request));
  keep_busy();
  OK(MPI_Send(device, 4, MPI_INT, other_rank(), kTag, MPI_COMM_WORLD));
  OK(MPI_Wait(&request, &status));
  expect_status(status, kTag, 0);

  OK(MPI_Send_init(device, 4, MPI_INT, other_rank(), kTag, MPI_COMM_WORLD, &request));
  keep_busy();
  OK(MPI_Start(&request));
  OK(cudaStreamQuery(cudaStreamLegacy));
  OK(MPI_Recv(nullptr, 0, MPI_INT, other_rank(), kTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  OK(MPI_Request_free(&request));

  keep_busy();
  OK(MPI_Scan(MPI_IN_PLACE, device, 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
  CHECK(std::exchange(given, "") == "Irecv Send Send_init Scan ");

  // These would crash if the buffer reached the MPI.
  STAGED(MPI_Iscan, MPI_IN_PLACE, device, 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  wait_for(request);
  allreduce(Data::plain, MPI_IN_PLACE, device, 4, MPI_INT, MPI_SUM);
  array.expect({3});

  const Window window;
#ifdef MPICH
  OK(MPI_Put(device, 4, MPI_INT, 0, 0, 4, MPI_INT, window));
  CHECK(given == "Put ", given);
#else
  REFUSED(MPI_Put, device, 4, MPI_INT, 0, 0, 4, MPI_INT, window);
#endif
}

}  // namespace
}  // namespace mpitest
