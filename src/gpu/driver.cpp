#include "gpu/driver.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/log.h"

namespace pmpiaccel::gpu {

constinit Driver driver;

void throw_driver_error(const char* function, CUresult result) {
  const char* name = nullptr;
  driver.error_name.unchecked(result, &name);
  throw Error(fmt::format("{} failed with {}", function, name ? name : "an unknown error"));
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
  const auto bind = [&](auto& function, int version) {
    void* address = nullptr;
    find(function.name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    function.unchecked = reinterpret_cast<decltype(function.unchecked)>(address);
    return address == nullptr ? 1 : 0;
  };
  int missing = 0;
#define PMPIACCEL_BIND(member, function, version) missing += bind(driver.member, version);
  PMPIACCEL_DRIVER_FUNCTIONS(PMPIACCEL_BIND)
  driver.loaded = missing == 0;
  PMPIACCEL_LATER_DRIVER_FUNCTIONS(PMPIACCEL_BIND)
#undef PMPIACCEL_BIND
  if (!driver.loaded) log(LogLevel::info, "libcuda.so.1 is a stub, or lacks functions of CUDA 12");
}

}  // namespace pmpiaccel::gpu
