// Questions about addresses.
#include "driver/memory.h"

using namespace sim;

namespace {

template <class T>
void put(void* data, T value) {
  output(static_cast<T*>(data)) = value;
}

struct Facts {
  CUcontext context = nullptr;
  unsigned type = 0;
  Address device_pointer = 0;
  Address host_pointer = 0;
  unsigned long long buffer_id = 0;
  int ordinal = CU_DEVICE_INVALID;
  Address range_start = 0;
  std::size_t range_bytes = 0;
  CUmemoryPool pool = nullptr;
  bool managed = false;
  bool exportable = false;
};

Facts facts_of(Address address) {
  const AllocationPtr known = allocation_at(address);
  if (!known) return {};
  // The range of VMM memory is its whole reservation, mapped or not.
  const bool vmm = known->kind == Kind::vmm;
  return {.context = known->context ? known->context->handle : nullptr,
          .type = known->on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
          .device_pointer = address,
          .host_pointer = known->host_can_touch() ? address : 0,
          .buffer_id = known->id,
          .ordinal = known->device,
          .range_start = vmm ? known->reservation->start : known->base,
          .range_bytes = vmm ? known->reservation->bytes : known->bytes,
          .pool = known->kind == Kind::pool ? default_pool(known->device) : nullptr,
          .managed = known->kind == Kind::managed,
          .exportable = known->kind == Kind::device};
}

// The header gives no width for its booleans. They take four bytes here, so that a caller with a
// narrower variable is found out.
void answer(const Facts& facts, CUpointer_attribute attribute, void* data) {
  // clang-format off
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: put(data, facts.context); break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: put(data, facts.type); break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: put(data, facts.device_pointer); break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: put(data, facts.host_pointer); break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: put(data, facts.buffer_id); break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: put(data, facts.ordinal); break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: put(data, facts.range_start); break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: put(data, facts.range_bytes); break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: put(data, facts.pool); break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: put<unsigned>(data, facts.managed); break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: put<unsigned>(data, facts.exportable); break;
    case CU_POINTER_ATTRIBUTE_MAPPED: put<unsigned>(data, facts.type != 0); break;
    default: throw Refusal{CUDA_ERROR_INVALID_VALUE};
  }
  // clang-format on
}

}  // namespace

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data,
                                CUdeviceptr address) {
  return api(__func__, [&] {
    require(count > 0 && attributes && data);
    const Facts facts = facts_of(address);
    for (unsigned i = 0; i < count; ++i) answer(facts, attributes[i], data[i]);
  });
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  return api(__func__, [&] {
    const Facts facts = facts_of(address);
    if (facts.type == 0) return CUDA_ERROR_INVALID_VALUE;
    answer(facts, attribute, data);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  return api(__func__, [&] {
    current_context();
    const AllocationPtr known = allocation_at(address);
    require(known != nullptr, CUDA_ERROR_NOT_FOUND);
    if (base) *base = known->base;
    if (bytes) *bytes = known->bytes;
  });
}
