// Allocating, registering, freeing and sharing memory.
#include <cstring>

#include "driver/machine.h"
#include "driver/memory.h"

using namespace sim;

namespace {

Address allocate_here(Kind kind, std::size_t bytes) {
  const auto context = current_context();
  context->prepare_to_allocate();
  return allocate(kind, bytes, context);
}

// Freeing waits for all the work of the context that owns the memory.
void release(const Allocation& allocation) {
  if (allocation.context) await(allocation.context->all_work());
  forget(allocation);
}

bool is_mapped(Address start, std::size_t bytes) {
  const Address first_page = start / page_bytes() * page_bytes();
  return msync(reinterpret_cast<void*>(first_page), start - first_page + bytes, MS_ASYNC) == 0;
}

struct IpcHandle {
  FileTicket file;
  std::size_t bytes;
  int node;
  int gpu;
};
static_assert(sizeof(IpcHandle) <= sizeof(CUipcMemHandle));

// A handle is open once for each device of a process.
AllocationPtr earlier_import(const IpcHandle& handle, CUdevice device) {
  for (const AllocationPtr& known : all_allocations()) {
    if (known->kind == Kind::imported && known->origin.inode == handle.file.inode &&
        known->context->device == device) {
      return known;
    }
  }
  return nullptr;
}

Address open_import(const IpcHandle& handle, bool may_enable_peer) {
  const auto context = current_context();
  const int own_gpu = machine().gpu_of(context->device);
  require(handle.bytes > 0 && handle.node == machine().node);
  require(handle.gpu >= 0 && handle.gpu < machine().gpus);
  require(handle.file.process != getpid(), CUDA_ERROR_INVALID_CONTEXT);
  const bool linked = may_enable_peer && machine().link(own_gpu, handle.gpu) != Link::none;
  require(handle.gpu == own_gpu || linked, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  context->prepare_to_allocate();

  if (const AllocationPtr known = earlier_import(handle, context->device)) {
    require(known->context == context, CUDA_ERROR_ALREADY_MAPPED);
    ++known->opened;
    return known->base;
  }
  const Descriptor file = Descriptor::redeem(handle.file);
  require(file.valid());
  const CUdevice exporter = machine().device_of(handle.gpu);
  const auto imported = std::make_shared<Allocation>(
      Kind::imported, handle.bytes, exporter < 0 ? context->device : exporter, context);
  imported->origin = handle.file;
  imported->origin_gpu = handle.gpu;
  imported->place(file.number());
  require(enter(imported), CUDA_ERROR_MAP_FAILED);
  return imported->base;
}

}  // namespace

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return api(__func__, [&] {
    const std::size_t used = Charge::total(machine().gpu_of(current_context()->device));
    if (free) *free = machine().memory_bytes - used;
    if (total) *total = machine().memory_bytes;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return api(__func__, [&] { output(address) = allocate_here(Kind::device, bytes); });
}

CUresult cuMemAllocPitch(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                         unsigned /*element_bytes*/) {
  return api(__func__, [&] {
    output(pitch) = round_up(width, 512);
    output(address) = allocate_here(Kind::device, *pitch * height);
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned flags) {
  return api(__func__, [&] {
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
    output(address) = allocate_here(Kind::managed, bytes);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return api(__func__, [&] {
    if (address == 0) return;
    const AllocationPtr allocation = allocation_starting_at(address);
    const Kind kind = allocation->kind;
    require(kind == Kind::device || kind == Kind::managed || kind == Kind::pool);
    release(*allocation);
  });
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return api(__func__, [&] { output(pool) = default_pool(device); });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
  return api(__func__, [&] {
    output(address) = bytes == 0 ? 0 : allocate(Kind::pool, bytes, stream_of(stream).context);
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return api(__func__, [&] {
    if (address == 0) return;
    const AllocationPtr allocation = allocation_starting_at(address);
    require(allocation->kind == Kind::pool || allocation->kind == Kind::device);
    stream_of(stream).submit({.run = [allocation] { forget(*allocation); }});
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return api(__func__, [&] {
    output(pointer) =
        bytes == 0 ? nullptr : reinterpret_cast<void*>(allocate_here(Kind::pinned, bytes));
  });
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  return api(__func__, [&] { return cuMemHostAlloc(pointer, bytes, 0); });
}

CUresult cuMemFreeHost(void* pointer) {
  return api(__func__, [&] {
    if (!pointer) return;
    const AllocationPtr allocation = allocation_starting_at(reinterpret_cast<Address>(pointer));
    require(allocation->kind == Kind::pinned);
    release(*allocation);
  });
}

CUresult cuMemHostRegister(void* pointer, size_t bytes, unsigned flags) {
  return api(__func__, [&] {
    const auto context = current_context();
    const auto start = reinterpret_cast<Address>(pointer);
    const AllocationPtr known = allocation_at(start);
    require(bytes > 0 && is_mapped(start, bytes) && (!known || known->kind == Kind::registered));
    context->prepare_to_allocate();
    const auto range =
        std::make_shared<Allocation>(Kind::registered, bytes, context->device, context);
    range->base = start;
    range->portable = (flags & CU_MEMHOSTREGISTER_PORTABLE) != 0;
    require(enter(range), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return api(__func__, [&] {
    current_context();
    const AllocationPtr range = allocation_at(reinterpret_cast<Address>(pointer));
    require(range && range->kind == Kind::registered, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    require(range->base == reinterpret_cast<Address>(pointer));
    release(*range);
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned flags) {
  return api(__func__, [&] {
    const auto context = current_context();
    const AllocationPtr range = allocation_at(reinterpret_cast<Address>(pointer));
    require(flags == 0 && range && range->on_host() && range->reachable_from(*context));
    output(address) = reinterpret_cast<Address>(pointer);
  });
}

// Like the real call, this names the whole allocation if it is given an address inside one.
CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return api(__func__, [&] {
    current_context();
    const AllocationPtr allocation = allocation_at(address);
    require(allocation && allocation->kind == Kind::device);
    const Physical& memory = *allocation->physical;
    const IpcHandle contents{memory.file.ticket(), memory.bytes, machine().node, memory.gpu};
    output(handle) = {};
    std::memcpy(handle, &contents, sizeof contents);
  });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  return api(__func__, [&] {
    require(flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    IpcHandle contents{};
    std::memcpy(&contents, &handle, sizeof contents);
    output(address) = open_import(contents, flags != 0);
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return api(__func__, [&] {
    const auto context = current_context();
    const AllocationPtr imported = allocation_starting_at(address);
    require(imported->kind == Kind::imported);
    require(imported->context == context, CUDA_ERROR_INVALID_CONTEXT);
    if (--imported->opened == 0) release(*imported);
  });
}
