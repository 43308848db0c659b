// Finding entry points by name and version, and their per-thread forms.
#include "driver/api.h"

// After api.h, which includes cuda.h with the visibility that exports its functions.
#include <cudaTypedefs.h>

using namespace sim;

#define ENTRY(name, version, symbol)
#define STREAMED(name, version, symbol, suffix) SIM_EXPORT_PER_THREAD(symbol, suffix)
#include "driver/entry_points.def"
#undef ENTRY
#undef STREAMED

namespace {

struct EntryPoint {
  std::string_view name;
  int version;
  void* legacy;
  void* per_thread;
};

// Naming the PFN_ type has the compiler check each row's version against its signature.
template <class Pointer>
EntryPoint entry_point(std::string_view name, int version, Pointer legacy, Pointer per_thread) {
  return {name, version, reinterpret_cast<void*>(legacy), reinterpret_cast<void*>(per_thread)};
}

struct EntryPoints {
  std::vector<EntryPoint> rows{
#define ENTRY(name, version, symbol) \
  entry_point<PFN_##name##_v##version>(#name, version, symbol, symbol),
#define STREAMED(name, version, symbol, suffix) \
  entry_point<PFN_##name##_v##version>(#name, version, symbol, on_per_thread_stream<symbol>),
#include "driver/entry_points.def"
  };
};

}  // namespace

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  return early_api(__func__, [&] {
    int driver_version = 0;
    cuDriverGetVersion(&driver_version);
    require(name && version <= driver_version &&
            flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    output(function) = nullptr;
    auto outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    for (const EntryPoint& row : immortal<EntryPoints>().rows) {
      if (row.name != name || row.version > driver_version) continue;
      outcome = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
      if (row.version > version) continue;
      *function =
          flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? row.per_thread : row.legacy;
    }
    if (status) *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : outcome;
  });
}
