// pmpiaccel-bench: a plain MPI program that times calls on host and GPU buffers.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>
#include <exception>

#include "tools/bench/caller.h"
#include "tools/bench/gpu.h"
#include "tools/bench/job.h"
#include "tools/bench/measure.h"
#include "tools/bench/options.h"
#include "tools/bench/output.h"

namespace bench {
namespace {

void complain(const std::exception& error) {
  std::fprintf(stderr, "pmpiaccel-bench: %s\n", error.what());
}

Callers make_callers(const Job& job, const Options& options) {
  Callers callers;
  if (options.via == Via::kNccl)
    callers.push_back(call_nccl(job));
  else
    callers.push_back(options.via == Via::kStaging ? stage_by_hand() : call_mpi());
  if (options.against_pmpi) callers.push_back(call_pmpi());
  return callers;
}

void run(const Job& job, const Options& options) {
  if (options.list_gpus || needs_cuda(options)) require_gpu(job);
  if (options.list_gpus) throw Stop(0, fmt::format("{}\n", fmt::join(gpu_names(), "\n")));

  std::vector<Shape> shapes;
  for (const Call* call : options.calls)
    for (const std::size_t size : options.sizes)
      shapes.emplace_back(*call, options.element, size, job.rank(), job.ranks());

  static FixedRooms static_rooms;
  FixedRooms stack_rooms;
  FixedRooms& rooms = options.memory == Memory::kStack ? stack_rooms : static_rooms;

  const GpusInUse gpus = needs_cuda(options) ? use_gpu(job) : GpusInUse{};
  const auto callers = make_callers(job, options);
  Callers copiers;
  copiers.push_back(copy_on_gpu());
  const auto callers_for = [&](const Shape& shape) -> const Callers& {
    return shape.call.uses_mpi() ? callers : copiers;
  };
  const Output output(job, options, gpus);
  if (options.first_call) {
    const Shape& shape = shapes.front();
    output.add_first_call(shape,
                          measure_first_call(job, options, shape, callers_for(shape), rooms, gpus));
    return;
  }
  for (const Shape& shape : shapes) {
    if (options.overlap)
      output.add_overlap(shape, measure_overlap(job, options, shape, rooms));
    else
      output.add(shape, measure_calls(job, options, shape, callers_for(shape), rooms));
  }
  if (options.pointer_query)
    output.add_pointer_query(measure_pointer_query(job, options, rooms.send));
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const bench::Job job;
  try {
    bench::run(job, bench::parse_options(argc, argv));
  } catch (const bench::Stop& stop) {
    if (job.rank() == 0 && stop.status == 0) std::fputs(stop.what(), stdout);
    if (job.rank() == 0 && stop.status != 0) bench::complain(stop);
    return stop.status;
  } catch (const std::exception& error) {
    bench::complain(error);
    job.abort(bench::kFailed);
  }
  return 0;
}
