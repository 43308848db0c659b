// The handlers of the point-to-point calls. `last` is the request or, in a blocking receive, the
// status.
#pragma once

#include "runtime/description.h"
#include "runtime/freed_messages.h"

namespace pmpiaccel::runtime {

inline Side unless_null(int peer, Side side) {
  if (peer == MPI_PROC_NULL) side.form = Side::Form::unused;
  return side;
}

template <Mode How, class... Last>
Description message_of(const char* name, const Side& send, const Side& recv, MPI_Comm comm,
                       Last... last) {
  Description call{Collective::other, {name, How, comm}, send, recv, Flow::message};
  if constexpr (How == Mode::blocking) {
    ((call.status = last), ...);
  } else {
    ((call.invocation.request = last), ...);
  }
  return call;
}

template <Mode How, class Next, class... Last>
auto sends(Next next, const void* buffer, MPI_Count count, MPI_Datatype type, int target, int tag,
           MPI_Comm comm, Last... last) {
  return next.serve(
      message_of<How>(next.name, unless_null(target, one(buffer, count, type)), {}, comm, last...),
      [&](const Handed& with) {
        return next(with.send, count, with.send_type, target, tag, comm, with(last)...);
      });
}

template <Mode How, class Next, class Last>
auto receives(Next next, void* buffer, MPI_Count count, MPI_Datatype type, int source, int tag,
              MPI_Comm comm, Last last) {
  return next.serve(
      message_of<How>(next.name, {}, unless_null(source, one(buffer, count, type)), comm, last),
      [&](const Handed& with) {
        return next(with.recv, count, with.recv_type, source, tag, comm, with(last));
      });
}

// A matched message doesn't tell its communicator, so our own errors go to MPI_COMM_SELF.
template <Mode How, class Next, class Last>
auto receives_matched(Next next, void* buffer, MPI_Count count, MPI_Datatype type,
                      MPI_Message* message, Last last) {
  const bool from_nobody = message != nullptr && *message == MPI_MESSAGE_NO_PROC;
  const Side recv =
      unless_null(from_nobody ? MPI_PROC_NULL : MPI_ANY_SOURCE, one(buffer, count, type));
  return next.serve(message_of<How>(next.name, {}, recv, MPI_COMM_SELF, last),
                    [&](const Handed& with) {
                      return next(with.recv, count, with.recv_type, message, with(last));
                    });
}

template <Mode How, class Next, class Last>
auto swaps(Next next, const void* send, MPI_Count send_count, MPI_Datatype send_type, int target,
           int send_tag, void* recv, MPI_Count recv_count, MPI_Datatype recv_type, int source,
           int recv_tag, MPI_Comm comm, Last last) {
  Description call =
      message_of<How>(next.name, unless_null(target, one(send, send_count, send_type)),
                      unless_null(source, one(recv, recv_count, recv_type)), comm, last);
  call.result_is_read = How == Mode::nonblocking;  // its status may not tell what has arrived
  return next.serve(call, [&](const Handed& with) {
    return next(with.send, send_count, with.send_type, target, send_tag, with.recv, recv_count,
                with.recv_type, source, recv_tag, comm, with(last));
  });
}

template <Mode How, class Next, class Last>
auto replaces(Next next, void* buffer, MPI_Count count, MPI_Datatype type, int target, int send_tag,
              int source, int recv_tag, MPI_Comm comm, Last last) {
  Description call = message_of<How>(next.name, {}, one(buffer, count, type), comm, last);
  call.result_is_read = true;
  call.sends_result = target != MPI_PROC_NULL;
  return next.serve(call, [&](const Handed& with) {
    return next(with.recv, count, with.recv_type, target, send_tag, source, recv_tag, comm,
                with(last));
  });
}

// For a call without buffers, which is wrapped only because it may show that a receive is complete.
template <class Next, class... Arguments>
int revealing(Next next, Arguments... arguments) {
  return after_freed_receives(next(arguments...));
}

}  // namespace pmpiaccel::runtime
