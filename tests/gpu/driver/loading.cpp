// Finding the driver's functions, and what works before cuInit and after a fork.
#include <cudaTypedefs.h>

#include <cstdlib>

#include "sim.h"
#include "support/support.h"

using namespace gputest;

namespace {

void* find(const char* name, int version,
           CUdriverProcAddressQueryResult expected = CU_GET_PROC_ADDRESS_SUCCESS) {
  void* function = &function;
  CUdriverProcAddressQueryResult status{};
  MUST(cuGetProcAddress(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &status));
  MUST_GIVE(status, expected);
  return function;
}

int driver_version() {
  int version = 0;
  MUST(cuDriverGetVersion(&version));
  return version;
}

}  // namespace

TestSuite(loading, .timeout = 60);

Test(loading, the_driver_is_simulated_exactly_if_that_was_asked_for) {
  cr_assert_eq(SIM_FUNCTION(sim_state) != nullptr, std::getenv("SIM_GPUS") != nullptr);
}

Test(loading, functions_are_found_without_initialising_the_driver) {
  cr_assert_not_null(dlsym(RTLD_DEFAULT, "cuGetProcAddress_v2"));
  const auto query =
      reinterpret_cast<PFN_cuPointerGetAttributes_v7000>(find("cuPointerGetAttributes", 7000));
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* data = &type;
  MUST_GIVE(query(1, &attribute, &data, address(&type)), CUDA_ERROR_NOT_INITIALIZED);
  const char* name = nullptr;
  MUST(cuGetErrorName(CUDA_ERROR_NOT_INITIALIZED, &name));
  cr_assert_str_eq(name, "CUDA_ERROR_NOT_INITIALIZED");
}

Test(loading, a_missing_function_is_success_and_null) {
  cr_assert_null(find("cuNoSuchFunction", 12000, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND));
  cr_assert_null(find("cuCtxGetId", 11000, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT));
}

Test(loading, a_version_above_the_drivers_is_refused) {
  void* function = nullptr;
  cr_assert_eq(cuGetProcAddress("cuInit", &function, driver_version() + 1000, 0, nullptr),
               CUDA_ERROR_INVALID_VALUE);
}

Test(loading, the_version_chooses_the_signature) {
  if (driver_version() < 13000) cr_skip_test("needs a driver for CUDA 13");
  CUcontext context = use_device();
  cr_assert_neq(find("cuCtxSynchronize", 2000), find("cuCtxSynchronize", 13000));
  CUdevice device = -1;
  MUST(reinterpret_cast<PFN_cuCtxGetDevice_v2000>(find("cuCtxGetDevice", 2000))(&device));
  cr_assert_eq(device, 0);
  MUST(cuCtxSetCurrent(nullptr));
  device = -1;
  MUST(
      reinterpret_cast<PFN_cuCtxGetDevice_v13000>(find("cuCtxGetDevice", 13000))(&device, context));
  cr_assert_eq(device, 0);
}

Test(loading, a_child_can_use_cuda_only_if_it_was_forked_before_cuInit) {
  find("cuMemAlloc", 3020);
  const Child early([](const Link&) {
    use_device();
    MUST_GIVE(word_at(device_words(5)), 5);
  });
  cr_assert_eq(early.finish(), 0);

  use_device();
  const CUdeviceptr memory = device_words(7);
  const Child late([](const Link&) { MUST_GIVE(cuInit(0), CUDA_ERROR_NOT_INITIALIZED); });
  cr_assert_eq(late.finish(), 0);
  cr_assert_eq(word_at(memory), 7U);
}

Test(loading, visible_devices_are_read_at_cuInit) {
  driver_version();
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  cr_assert_eq(cuInit(0), CUDA_ERROR_NO_DEVICE);
}
