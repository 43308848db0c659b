#include "runtime/local_handlers.h"

namespace pmpiaccel::runtime {

PackedBytes::PackedBytes(const char* representation, MPI_Count count, MPI_Datatype type,
                         MPI_Count size, Numbers position) {
  Job* job = current_job();
  if (job == nullptr || !position || position[0] < 0 || count < 0) return;
  const Shape shape = job->datatypes.shape(type, MPI_COMM_SELF);
  MPI_Aint element = shape.size;
  if (!shape.valid() ||
      (representation != nullptr &&
       PMPI_Pack_external_size(representation, 1, type, &element) != MPI_SUCCESS)) {
    return;
  }
  start_ = position[0];
  bytes_ = count * element;
  is_short_ = size - start_ < bytes_;
}

}  // namespace pmpiaccel::runtime
