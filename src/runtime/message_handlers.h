// The handlers of the point-to-point calls. `last` is the request or, in a blocking receive, the
// status.
#pragma once

#include "runtime/serve.h"

namespace pmpiaccel::runtime {

// For the shortcut; false means only "look properly".
[[gnu::always_inline]] inline bool plainly_host_message(const void* buffer, MPI_Count count,
                                                        MPI_Datatype type) {
  Job* job = job_for_shortcut();
  if (job == nullptr) return false;
  if (job->datatypes.predefined().find(type) == nullptr) return count == 0;
  const auto address = reinterpret_cast<std::uintptr_t>(buffer);
  return gpu::surely_host(address) || count == 0 ||
         (last_message_on_host && gpu::driver_says_host(address));
}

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
[[gnu::noinline]] int any_send(const void* buffer, MPI_Count count, MPI_Datatype type, int target,
                               int tag, MPI_Comm comm, Next next, Last... last) {
  return serve(
      message_of<How>(next.name, unless_null(target, one(buffer, count, type)), {}, comm, last...),
      [&](const Handed& with) {
        return next(with.send, count, with.send_type, target, tag, comm, with(last)...);
      });
}

template <Mode How, class Next, class... Last>
[[gnu::always_inline]] inline int sends(Next next, const void* buffer, MPI_Count count,
                                        MPI_Datatype type, int target, int tag, MPI_Comm comm,
                                        Last... last) {
  if (plainly_host_message(buffer, count, type)) [[likely]] {
    return next(buffer, count, type, target, tag, comm, last...);
  }
  return any_send<How>(buffer, count, type, target, tag, comm, next, last...);
}

template <Mode How, class Next, class Last>
[[gnu::noinline]] int any_receive(void* buffer, MPI_Count count, MPI_Datatype type, int source,
                                  int tag, MPI_Comm comm, Last last, Next next) {
  return serve(
      message_of<How>(next.name, {}, unless_null(source, one(buffer, count, type)), comm, last),
      [&](const Handed& with) {
        return next(with.recv, count, with.recv_type, source, tag, comm, with(last));
      });
}

template <Mode How, class Next, class Last>
[[gnu::always_inline]] inline int receives(Next next, void* buffer, MPI_Count count,
                                           MPI_Datatype type, int source, int tag, MPI_Comm comm,
                                           Last last) {
  if (plainly_host_message(buffer, count, type)) [[likely]] {
    return next(buffer, count, type, source, tag, comm, last);
  }
  return any_receive<How>(buffer, count, type, source, tag, comm, last, next);
}

// A matched message doesn't tell its communicator, so our own errors go to MPI_COMM_SELF.
template <Mode How, class Next, class Last>
int receives_matched(Next next, void* buffer, MPI_Count count, MPI_Datatype type,
                     MPI_Message* message, Last last) {
  if (plainly_host_message(buffer, count, type)) return next(buffer, count, type, message, last);
  const bool from_nobody = message != nullptr && *message == MPI_MESSAGE_NO_PROC;
  const Side recv =
      unless_null(from_nobody ? MPI_PROC_NULL : MPI_ANY_SOURCE, one(buffer, count, type));
  return serve(message_of<How>(next.name, {}, recv, MPI_COMM_SELF, last), [&](const Handed& with) {
    return next(with.recv, count, with.recv_type, message, with(last));
  });
}

template <Mode How, class Next, class Last>
int swaps(Next next, const void* send, MPI_Count send_count, MPI_Datatype send_type, int target,
          int send_tag, void* recv, MPI_Count recv_count, MPI_Datatype recv_type, int source,
          int recv_tag, MPI_Comm comm, Last last) {
  if (plainly_host_message(send, send_count, send_type) &&
      plainly_host_message(recv, recv_count, recv_type)) {
    return next(send, send_count, send_type, target, send_tag, recv, recv_count, recv_type, source,
                recv_tag, comm, last);
  }
  Description call =
      message_of<How>(next.name, unless_null(target, one(send, send_count, send_type)),
                      unless_null(source, one(recv, recv_count, recv_type)), comm, last);
  call.result_is_read = How == Mode::nonblocking;  // its status may not tell what has arrived
  return serve(call, [&](const Handed& with) {
    return next(with.send, send_count, with.send_type, target, send_tag, with.recv, recv_count,
                with.recv_type, source, recv_tag, comm, with(last));
  });
}

template <Mode How, class Next, class Last>
int replaces(Next next, void* buffer, MPI_Count count, MPI_Datatype type, int target, int send_tag,
             int source, int recv_tag, MPI_Comm comm, Last last) {
  if (plainly_host_message(buffer, count, type)) {
    return next(buffer, count, type, target, send_tag, source, recv_tag, comm, last);
  }
  Description call = message_of<How>(next.name, {}, one(buffer, count, type), comm, last);
  call.result_is_read = true;
  call.sends_result = target != MPI_PROC_NULL;
  return serve(call, [&](const Handed& with) {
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
