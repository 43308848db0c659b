// The handlers of calls that work on buffers but send nothing.
#pragma once

#include "runtime/serve.h"

namespace pmpiaccel::runtime {

template <class Next>
auto reduce_local(Next next, const void* input, void* total, MPI_Count count, MPI_Datatype type,
                  MPI_Op op) {
  return next.serve(
      {.collective = Collective::other,
       .invocation = {next.name, Mode::blocking, MPI_COMM_SELF},
       .send = one(input, count, type),
       .recv = one(total, count, type),
       .flow = Flow::local,
       .op = op,
       .result_is_read = true},
      [&](const Handed& with) { return next(with.send, with.recv, count, type, with.op); });
}

// The bytes from `position` on that `count` elements take when packed. If the buffer is too short
// for them, the MPI may refuse, do some of the work, or, as MPICH can, do all of it.
class PackedBytes {
 public:
  // `representation` is null for the MPI's own.
  PackedBytes(const char* representation, MPI_Count count, MPI_Datatype type, MPI_Count size,
              Numbers position);

  // For the shortcut, which needs to know only where they begin.
  explicit PackedBytes(Numbers position) : start_(position ? position[0] : 0), bytes_(1) {}

  Side of(const void* buffer) const { return placed(buffer, &bytes_, &start_, MPI_BYTE); }
  bool is_short() const { return is_short_; }

 private:
  MPI_Count start_ = 0;
  MPI_Count bytes_ = -1;  // for invalid arguments
  bool is_short_ = false;
};

template <class Next>
PackedBytes packed_bytes(const char* representation, MPI_Count count, MPI_Datatype type,
                         MPI_Count size, Numbers position) {
  if constexpr (Next::by_shortcut) return PackedBytes(position);
  return {representation, count, type, size, position};
}

template <class Next, class Position>
auto pack(Next next, const void* input, MPI_Count count, MPI_Datatype type, void* packed,
          MPI_Count size, Position* position, MPI_Comm comm) {
  const PackedBytes bytes = packed_bytes<Next>(nullptr, count, type, size, position);
  return next.serve({.collective = Collective::other,
                     .invocation = {next.name, Mode::blocking, comm},
                     .send = one(input, count, type),
                     .recv = bytes.of(packed),
                     .flow = Flow::local,
                     .result_is_read = bytes.is_short()},
                    [&](const Handed& with) {
                      return next(with.send, count, with.send_type, with.recv, size, position,
                                  comm);
                    });
}

template <class Next, class Position>
auto unpack(Next next, const void* packed, MPI_Count size, Position* position, void* output,
            MPI_Count count, MPI_Datatype type, MPI_Comm comm) {
  const PackedBytes bytes = packed_bytes<Next>(nullptr, count, type, size, position);
  return next.serve({.collective = Collective::other,
                     .invocation = {next.name, Mode::blocking, comm},
                     .send = bytes.of(packed),
                     .recv = one(output, count, type),
                     .flow = Flow::local,
                     .result_is_read = bytes.is_short()},
                    [&](const Handed& with) {
                      return next(with.send, size, position, with.recv, count, with.recv_type,
                                  comm);
                    });
}

template <class Next, class Position>
auto pack_external(Next next, const char* representation, const void* input, MPI_Count count,
                   MPI_Datatype type, void* packed, MPI_Count size, Position* position) {
  const PackedBytes bytes = packed_bytes<Next>(representation, count, type, size, position);
  return next.serve({.collective = Collective::other,
                     .invocation = {next.name, Mode::blocking, MPI_COMM_SELF},
                     .send = one(input, count, type),
                     .recv = bytes.of(packed),
                     .flow = Flow::local,
                     .keeps_layout = true,
                     .result_is_read = bytes.is_short()},
                    [&](const Handed& with) {
                      return next(representation, with.send, count, type, with.recv, size,
                                  position);
                    });
}

template <class Next, class Position>
auto unpack_external(Next next, const char* representation, const void* packed, MPI_Count size,
                     Position* position, void* output, MPI_Count count, MPI_Datatype type) {
  const PackedBytes bytes = packed_bytes<Next>(representation, count, type, size, position);
  return next.serve({.collective = Collective::other,
                     .invocation = {next.name, Mode::blocking, MPI_COMM_SELF},
                     .send = bytes.of(packed),
                     .recv = one(output, count, type),
                     .flow = Flow::local,
                     .keeps_layout = true,
                     .result_is_read = bytes.is_short()},
                    [&](const Handed& with) {
                      return next(representation, with.send, size, position, with.recv, count,
                                  type);
                    });
}

}  // namespace pmpiaccel::runtime
