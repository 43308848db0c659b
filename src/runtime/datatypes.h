// Where a buffer's bytes are, for any datatype.
#pragma once

#include <mpi.h>

#include <memory>
#include <mutex>
#include <vector>

#include "gpu/pointers.h"
#include "runtime/predefined.h"

namespace pmpiaccel::runtime {

// What a call on host memory needs to know of a datatype: cheap, unlike its layout.
struct Shape {
  MPI_Datatype type;
  const PredefinedType* predefined;
  MPI_Count size;
  MPI_Count extent;
  MPI_Count lower;  // the first byte
  MPI_Count span;   // from there to the last

  // Whether the MPI would take the datatype.
  bool valid() const { return type != MPI_DATATYPE_NULL; }
};

class Datatypes {
 public:
  Datatypes();

  Predefined& predefined() { return predefined_; }
  // A communicator whose errors return, for asking the MPI whether a datatype is valid.
  void check_handles_on(MPI_Comm quiet) { quiet_ = quiet; }

  Shape shape(MPI_Datatype type, MPI_Comm comm) const {
    const PredefinedType* known = predefined_.find(type);
    if (known == nullptr) return ask_for_shape(type, comm);
    const plan::Layout& layout = known->layout;
    return {type, known, layout.size(), layout.extent(), 0, layout.upper()};
  }

  std::shared_ptr<const plan::Layout> layout(const Shape& shape);

  // Of the element at this displacement. Device memory, if any of it is.
  gpu::Location locate(const void* buffer, MPI_Aint displacement, const Shape& shape) {
    if (shape.predefined != nullptr) return gpu::locate(origin(buffer, displacement, shape));
    return locate_derived(buffer, displacement, shape);
  }
  // One for each context that the element has a part in.
  std::vector<gpu::Location> device_parts(const void* buffer, MPI_Aint displacement,
                                          const Shape& shape);

 private:
  static std::uintptr_t origin(const void* buffer, MPI_Aint displacement, const Shape& shape) {
    return reinterpret_cast<std::uintptr_t>(buffer) + displacement * shape.extent;
  }
  Shape ask_for_shape(MPI_Datatype type, MPI_Comm comm) const;

  gpu::Location locate_derived(const void* buffer, MPI_Aint displacement, Shape shape);

  Predefined predefined_;
  MPI_Comm quiet_ = MPI_COMM_NULL;
  int keyval_ = MPI_KEYVAL_INVALID;
  std::mutex mutex_;
};

}  // namespace pmpiaccel::runtime
