#include "gpu/profiler.h"

#include <nvtx3/nvToolsExt.h>

namespace pmpiaccel::gpu {
namespace {

// Null without a tool.
nvtxDomainHandle_t domain() {
  static const nvtxDomainHandle_t kDomain = nvtxDomainCreateA("pmpiaccel");
  return kDomain;
}

}  // namespace

bool profiler_is_attached() { return domain() != nullptr; }

ProfilerRange::ProfilerRange(const std::string& name) {
  const nvtxEventAttributes_t attributes{.version = NVTX_VERSION,
                                         .size = sizeof attributes,
                                         .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                         .message = {.ascii = name.c_str()}};
  id_ = nvtxDomainRangeStartEx(domain(), &attributes);
}

ProfilerRange::~ProfilerRange() { nvtxDomainRangeEnd(domain(), id_); }

}  // namespace pmpiaccel::gpu
