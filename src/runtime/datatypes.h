// Where a buffer's bytes are, for any datatype.
#pragma once

#include <mpi.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "base/hash.h"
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

  // Null unless this thread has lately asked the MPI about that type.
  static const Shape* recent(MPI_Datatype type) {
    const Recent& slot = slot_of(type);
    return slot.shape.type == type && slot.frees == frees.load() ? &slot.shape : nullptr;
  }
  Shape shape(MPI_Datatype type, MPI_Comm comm) {
    const PredefinedType* known = predefined_.find(type);
    if (known == nullptr) {
      const Shape* asked = recent(type);
      return asked != nullptr ? *asked : ask_for_shape(type, comm);
    }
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
  struct Recent {
    Shape shape;
    std::uint64_t frees;
  };
  // Of types that have our attribute. The MPI may give a freed type's handle to another.
  static inline std::atomic<std::uint64_t> frees = 1;
  static inline constinit thread_local Recent recents[8]{};

  static Recent& slot_of(MPI_Datatype type) { return recents[slot_of_handle<3>(type)]; }
  static int delete_attribute(MPI_Datatype, int, void* layout, void*);
  // With the mutex held. Empty until the layout is needed.
  std::shared_ptr<const plan::Layout>& attribute_of(MPI_Datatype type) const;

  static std::uintptr_t origin(const void* buffer, MPI_Aint displacement, const Shape& shape) {
    return reinterpret_cast<std::uintptr_t>(buffer) + displacement * shape.extent;
  }
  Shape ask_for_shape(MPI_Datatype type, MPI_Comm comm);

  gpu::Location locate_derived(const void* buffer, MPI_Aint displacement, Shape shape);

  Predefined predefined_;
  MPI_Comm quiet_ = MPI_COMM_NULL;
  int keyval_ = MPI_KEYVAL_INVALID;
  std::mutex mutex_;
};

}  // namespace pmpiaccel::runtime
