#include "runtime/datatypes.h"

#include <algorithm>

#include "exec/mpi_error.h"
#include "exec/portable_mpi.h"
#include "runtime/flatten.h"

namespace pmpiaccel::runtime {
namespace {

using exec::check_mpi;
using Holder = std::shared_ptr<const plan::Layout>;

// Open MPI's Pack_size doesn't mind an uncommitted type.
bool mpi_accepts(MPI_Datatype type, MPI_Comm comm) {
  int bytes = 0;
#ifdef OPEN_MPI
  const char from = 0;
  char to = 0;
  return PMPI_Pack(&from, 0, type, &to, 1, &bytes, comm) == MPI_SUCCESS;
#else
  return PMPI_Pack_size(0, type, comm, &bytes) == MPI_SUCCESS;
#endif
}

}  // namespace

Datatypes::Datatypes() {
  ++frees;  // No thread may remember a type of an earlier job.
  check_mpi(PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, delete_attribute, &keyval_, nullptr));
}

int Datatypes::delete_attribute(MPI_Datatype, int, void* layout, void*) {
  delete static_cast<Holder*>(layout);
  ++frees;
  return MPI_SUCCESS;
}

Holder& Datatypes::attribute_of(MPI_Datatype type) const {
  Holder* kept = nullptr;
  int found = 0;
  check_mpi(PMPI_Type_get_attr(type, keyval_, &kept, &found));
  if (found != 0) return *kept;
  auto made = std::make_unique<Holder>();
  check_mpi(PMPI_Type_set_attr(type, keyval_, made.get()));
  return *made.release();
}

Shape Datatypes::ask_for_shape(MPI_Datatype type, MPI_Comm comm) {
  // The other queries would take an invalid type's error to MPI_COMM_WORLD's handler.
  if (quiet_ != MPI_COMM_NULL) comm = quiet_;
  if (type == MPI_DATATYPE_NULL || (exec::exists(comm) && !mpi_accepts(type, comm))) {
    return {.type = MPI_DATATYPE_NULL};
  }
  Shape shape{.type = type};
  MPI_Count lower_bound = 0;
  check_mpi(PMPI_Type_size_c(type, &shape.size));
  check_mpi(PMPI_Type_get_extent_c(type, &lower_bound, &shape.extent));
  check_mpi(PMPI_Type_get_true_extent_c(type, &shape.lower, &shape.span));
  shape.predefined = predefined_.find(fortran_equivalent(type, shape.size));
  const std::scoped_lock lock(mutex_);
  attribute_of(type);
  slot_of(type) = {shape, frees.load()};
  return shape;
}

std::shared_ptr<const plan::Layout> Datatypes::layout(const Shape& shape) {
  if (shape.predefined != nullptr) return {Holder(), &shape.predefined->layout};
  const std::scoped_lock lock(mutex_);
  Holder& kept = attribute_of(shape.type);
  if (!kept) kept = std::make_shared<plan::Layout>(flatten(shape.type));
  return kept;
}

gpu::Location Datatypes::locate_derived(const void* buffer, MPI_Aint displacement, Shape shape) {
  const std::vector<gpu::Location> found = device_parts(buffer, displacement, shape);
  return found.empty() ? gpu::Location{} : found[0];
}

std::vector<gpu::Location> Datatypes::device_parts(const void* buffer, MPI_Aint displacement,
                                                   const Shape& shape) {
  std::vector<gpu::Location> parts;
  const auto look_at = [&](std::int64_t offset) {
    const gpu::Location part = gpu::locate(origin(buffer, displacement, shape) + offset);
    const auto same = [&](const gpu::Location& other) {
      return other.context == part.context && other.ordinal == part.ordinal;
    };
    if (part.on_device() && std::ranges::none_of(parts, same)) parts.push_back(part);
  };
  // Only absolute addresses may lead into unrelated memory, but programs also subtract the address
  // of one allocation from that of another.
  if (buffer != MPI_BOTTOM) {
    look_at(shape.lower);
    if (shape.span > shape.size) look_at(shape.lower + shape.span - 1);
    return parts;
  }
  const Holder whole = layout(shape);
  for (const plan::Run& run : whole->runs()) {
    look_at(run.offset);
    if (run.repeats > 1) look_at(run.offset + (run.repeats - 1) * run.stride);
  }
  return parts;
}

}  // namespace pmpiaccel::runtime
