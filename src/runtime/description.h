// A call's arguments as its handler finds them, in one form for all calls.
#pragma once

#include <mpi.h>

#include "base/names.h"
#include "exec/operands.h"

namespace pmpiaccel::runtime {

using exec::Handed;
using exec::Mode;

// The part of the arguments that all calls have.
struct Invocation {
  const char* name;
  Mode mode;
  MPI_Comm comm;
  MPI_Request* request = nullptr;
  MPI_Info info = MPI_INFO_NULL;
};

// A call's last arguments say which form it is.
constexpr Invocation invocation_of(const char* name, MPI_Comm comm) {
  return {name, Mode::blocking, comm};
}
constexpr Invocation invocation_of(const char* name, MPI_Comm comm, MPI_Request* request) {
  return {name, Mode::nonblocking, comm, request};
}
constexpr Invocation invocation_of(const char* name, MPI_Comm comm, MPI_Info info,
                                   MPI_Request* request) {
  return {name, Mode::persistent, comm, request, info};
}

// One of the application's arrays of counts or displacements, of either width.
class Numbers {
 public:
  Numbers() = default;
  template <class Integer>
  Numbers(const Integer* values) : values_(values), wide_(sizeof(Integer) == sizeof(MPI_Count)) {}

  explicit operator bool() const { return values_ != nullptr; }
  bool operator==(const Numbers&) const = default;
  MPI_Count operator[](int index) const {
    return wide_ ? static_cast<const MPI_Count*>(values_)[index]
                 : static_cast<const int*>(values_)[index];
  }

 private:
  const void* values_ = nullptr;
  bool wide_ = false;
};

// The sending or the receiving half of the arguments.
struct Side {
  enum class Form : std::uint8_t {
    unused,
    one,        // `count` elements
    each,       // that many for each peer, one block after another
    placed,     // `counts` at `displacements`
    typed,      // the same, with `types`, and displacements in bytes
    all_parts,  // one block that has the parts of all ranks: `count` each, or `counts`
    own_part,   // this rank's part of those
  };

  Form form = Form::unused;
  const void* buffer = nullptr;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Count count = 0;
  Numbers counts;
  Numbers displacements;
  const MPI_Datatype* types = nullptr;
};

inline Side one(const void* buffer, MPI_Count count, MPI_Datatype type) {
  return {Side::Form::one, buffer, type, count};
}
inline Side each(const void* buffer, MPI_Count count, MPI_Datatype type) {
  return {Side::Form::each, buffer, type, count};
}
inline Side placed(const void* buffer, Numbers counts, Numbers displacements, MPI_Datatype type) {
  return {Side::Form::placed, buffer, type, 0, counts, displacements};
}
inline Side typed(const void* buffer, Numbers counts, Numbers displacements,
                  const MPI_Datatype* types) {
  return {Side::Form::typed, buffer, MPI_DATATYPE_NULL, 0, counts, displacements, types};
}

// Who sends to whom.
enum class Flow : std::uint8_t {
  among_all,
  to_root,
  from_root,
  to_later_ranks,
  among_neighbours,
  message,  // to one rank, from one, or both
  local
};

struct Description {
  bool is_collective() const { return flow != Flow::message && flow != Flow::local; }

  Collective collective;
  Invocation invocation;
  Side send;
  Side recv;
  Flow flow = Flow::among_all;
  int root = 0;
  std::optional<MPI_Op> op{};
  bool keeps_layout = false;    // the MPI must see the very datatypes
  bool result_is_read = false;  // or may be left as it was
  bool sends_result = false;    // the receive buffer is sent before it is replaced
  MPI_Status* status = MPI_STATUS_IGNORE;
};

inline Handed own_arguments(const Description& call) {
  return {.send = const_cast<void*>(call.send.buffer),
          .send_type = call.send.type,
          .recv = const_cast<void*>(call.recv.buffer),
          .recv_type = call.recv.type,
          .op = call.op.value_or(MPI_OP_NULL),
          .request = call.invocation.request,
          .status = call.status};
}

}  // namespace pmpiaccel::runtime
