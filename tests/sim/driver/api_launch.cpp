// Modules and launches. The image is only checked: the code that runs is that of kernels.def.
#include <cstring>

#include "driver/hooks.h"
#include "driver/machine.h"
#include "driver/memory.h"
#include "kernel/grid.h"

using namespace sim;

namespace {

bool is_image(const char* image) {
  return std::strncmp(image, "\x50\xED\x55\xBA", 4) == 0 || std::strncmp(image, "\177ELF", 4) == 0;
}

// Loading code waits for the context's kernels.
void load(Function& function) {
  if (function.loaded) return;
  function.module->context->await_kernels();
  function.loaded = true;
}

void* translate(Context& context, const Kernel& kernel, Address address) {
  if (address == 0) return nullptr;
  AllocationPtr known = allocation_at(address);
  // An empty piece may start at the end of its buffer.
  if (!known) known = allocation_at(address - 1);
  if (!known || !known->reachable_from(context)) {
    die("kernel %s was given %#lx, which its context can't reach", kernel.name, address);
  }
  return known->view(address);
}

void launch(CUfunction handle, uint3 blocks, uint3 threads, unsigned shared_bytes,
            CUstream stream_handle, void** parameters) {
  const auto context = current_context();
  const auto function = functions().at(handle);
  const Stream stream = stream_of(stream_handle);
  require(function->module->context == context && stream.context == context,
          CUDA_ERROR_INVALID_HANDLE);
  const Grid grid{blocks, threads, machine().multiprocessors, machine().seed + next_id()};
  require(volume(blocks) > 0 && volume(threads) > 0);
  require(volume(threads) <= machine().max_threads);
  require(shared_bytes == 0, CUDA_ERROR_NOT_SUPPORTED);
  require(parameters && parameters[0]);
  load(*function);
  const Kernel& kernel = function->kernel;
  const auto* first = static_cast<const unsigned char*>(parameters[0]);
  stream.launch([=, &kernel, argument = std::vector(first, first + kernel.argument_bytes)] {
    run_grid(
        grid, [&] { kernel.run(argument.data()); },
        [&](Address address) { return translate(*context, kernel, address); });
  });
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return api(__func__, [&] {
    const auto context = current_context();
    require(image != nullptr);
    require(is_image(static_cast<const char*>(image)), CUDA_ERROR_INVALID_IMAGE);
    context->prepare_to_allocate();
    output(module) = modules().add(std::make_shared<Module>(Module{context}));
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return api(__func__, [&] {
    current_context();
    const auto module = modules().take(handle);
    module->context->await_kernels();
    functions().erase_if([&](const Function& function) { return function.module == module; });
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return api(__func__, [&] {
    const auto module = modules().at(handle);
    require(name != nullptr);
    const Kernel* kernel = find_kernel(name);
    require(kernel != nullptr, CUDA_ERROR_NOT_FOUND);
    output(function) =
        functions().add(std::make_shared<Function>(module, *kernel, machine().loads_eagerly));
  });
}

CUresult cuFuncLoad(CUfunction function) {
  return api(__func__, [&] { load(*functions().at(function)); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return api(__func__, [&] {
    require(!extra, CUDA_ERROR_NOT_SUPPORTED);
    launch(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream,
           parameters);
  });
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream,
                                   void** parameters) {
  return api(__func__, [&] {
    const uint3 blocks{grid_x, grid_y, grid_z};
    require(volume(blocks) <= machine().multiprocessors, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
    launch(function, blocks, {block_x, block_y, block_z}, shared_bytes, stream, parameters);
  });
}

CUresult sim::launch_native(CUstream handle, std::function<void()> kernel) {
  return api(__func__, [&] {
    const Stream stream = stream_of(handle);
    require(stream.context == current_context(), CUDA_ERROR_INVALID_HANDLE);
    stream.launch(std::move(kernel));
  });
}

unsigned char* sim::view_of(const void* pointer, std::size_t bytes) {
  unsigned char* view = nullptr;
  api(__func__, [&] {
    const auto address = reinterpret_cast<Address>(pointer);
    const AllocationPtr known = allocation_holding(address, bytes);
    if (known && known->reachable_from(*current_context())) view = known->view(address);
  });
  return view;
}

CUresult sim::await_running_kernels() {
  return api(__func__, [] { current_context()->await_kernels(); });
}
