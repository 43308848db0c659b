// An NVTX tool, for NVTX_INJECTION64_PATH. It writes the library's ranges to ranges-RANK as they
// end.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <string>

namespace {

std::mutex mutex;
nvtxRangeId_t ranges = 0;

auto& open_ranges() {
  static std::map<nvtxRangeId_t, std::string> names;
  return names;
}

// The handle is the name.
nvtxDomainHandle_t create_domain(const char* name) {
  return reinterpret_cast<nvtxDomainHandle_t>(const_cast<char*>(name));
}

nvtxRangeId_t start_range(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* attributes) {
  const std::scoped_lock lock(mutex);
  open_ranges()[++ranges] =
      reinterpret_cast<char*>(domain) + std::string("/") + attributes->message.ascii;
  return ranges;
}

void end_range(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t range) {
  const std::scoped_lock lock(mutex);
  const char* rank = std::getenv("PMI_RANK");
  std::ofstream(std::string("ranges-") + (rank != nullptr ? rank : ""), std::ios::app)
      << open_ranges().extract(range).mapped() << '\n';
}

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create_domain);
  *table[NVTX_CBID_CORE2_DomainRangeStartEx] = reinterpret_cast<NvtxFunctionPointer>(start_range);
  *table[NVTX_CBID_CORE2_DomainRangeEnd] = reinterpret_cast<NvtxFunctionPointer>(end_range);
  return 1;
}
