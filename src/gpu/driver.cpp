#include "gpu/driver.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/log.h"

namespace pmpiaccel::gpu {

constinit Driver driver;

void throw_driver_error(const char* function, CUresult result) {
  const char* name = nullptr;
  if (driver.error_name.unchecked != nullptr) driver.error_name.unchecked(result, &name);
  throw Error(
      fmt::format("{} failed with {}", function, name ? name : fmt::format("error {}", +result)));
}

void load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    log(LogLevel::info, "no CUDA driver: {}", dlerror());
    return;
  }
  const auto find =
      reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
  if (find == nullptr) {
    log(LogLevel::warn, "the CUDA driver is older than 12.0, so GPU buffers are not handled");
    return;
  }
  // A missing function gives success and null.
  CUresult failure = CUDA_SUCCESS;
  bool found_any = false;
  const auto bind = [&](auto& function, int version) {
    void* address = nullptr;
    const CUresult result =
        find(function.name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    // A driver that is too old refuses the version.
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_INVALID_VALUE) failure = result;
    found_any |= address != nullptr;
    function.unchecked = reinterpret_cast<decltype(function.unchecked)>(address);
    return address == nullptr ? 1 : 0;
  };
  int missing = 0;
#define PMPIACCEL_BIND(member, function, version) missing += bind(driver.member, version);
  PMPIACCEL_DRIVER_FUNCTIONS(PMPIACCEL_BIND)
  // The program may get device memory from this driver, and the MPI would crash on it.
  if (found_any && failure != CUDA_SUCCESS) throw_driver_error("cuGetProcAddress", failure);
  driver.loaded = missing == 0;
  PMPIACCEL_LATER_DRIVER_FUNCTIONS(PMPIACCEL_BIND)
#undef PMPIACCEL_BIND
  if (!driver.loaded) log(LogLevel::info, "libcuda.so.1 is a stub, or lacks functions of CUDA 12");
}

}  // namespace pmpiaccel::gpu
