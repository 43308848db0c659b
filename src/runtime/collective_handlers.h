// The handlers of the collectives. Each says what its arguments mean, and how to make the MPI's own
// call. `rest` is the communicator and, for the other forms, the info and the request.
#pragma once

#include "runtime/description.h"

namespace pmpiaccel::runtime {

template <Collective Kind, class Next, class... Rest>
auto reduction(Next next, const void* send, void* recv, MPI_Count count, MPI_Datatype type,
               MPI_Op op, Rest... rest) {
  return next.serve({.collective = Kind,
                     .invocation = invocation_of(next.name, rest...),
                     .send = one(send, count, type),
                     .recv = one(recv, count, type),
                     .op = op},
                    [&](const Handed& with) {
                      return next(with.send, with.recv, count, type, with.op, with(rest)...);
                    });
}

// It leaves the first rank's result as it was. That rank need not even have a receive buffer.
template <class Next, class... Rest>
auto exscan(Next next, const void* send, void* recv, MPI_Count count, MPI_Datatype type, MPI_Op op,
            Rest... rest) {
  return next.serve({Collective::other, invocation_of(next.name, rest...), one(send, count, type),
                     one(recv, count, type), Flow::to_later_ranks, 0, op},
                    [&](const Handed& with) {
                      return next(with.send, with.recv, count, type, with.op, with(rest)...);
                    });
}

template <class Next, class... Rest>
auto reduce(Next next, const void* send, void* recv, MPI_Count count, MPI_Datatype type, MPI_Op op,
            int root, Rest... rest) {
  return next.serve({Collective::reduce, invocation_of(next.name, rest...), one(send, count, type),
                     one(recv, count, type), Flow::to_root, root, op},
                    [&](const Handed& with) {
                      return next(with.send, with.recv, count, type, with.op, root, with(rest)...);
                    });
}

// `parts` is one count for all ranks, or an array.
template <class Next, class Parts, class... Rest>
auto reduce_scatter(Next next, const void* send, void* recv, Parts parts, MPI_Datatype type,
                    MPI_Op op, Rest... rest) {
  Description call{Collective::reduce_scatter,
                   invocation_of(next.name, rest...),
                   {Side::Form::all_parts, send, type},
                   {Side::Form::own_part, recv, type}};
  call.op = op;
  if constexpr (std::is_pointer_v<Parts>) {
    call.send.counts = call.recv.counts = parts;
    call.send.count = call.recv.count = -1;  // which counts only if there is no array
  } else {
    call.collective = Collective::reduce_scatter_block;
    call.send.count = call.recv.count = parts;
  }
  return next.serve(call, [&](const Handed& with) {
    return next(with.send, with.recv, parts, type, with.op, with(rest)...);
  });
}

template <class Next, class... Rest>
auto bcast(Next next, void* buffer, MPI_Count count, MPI_Datatype type, int root, Rest... rest) {
  const Side side = one(buffer, count, type);
  return next.serve(
      {Collective::bcast, invocation_of(next.name, rest...), side, side, Flow::from_root, root},
      [&](const Handed& with) {
        // A rank uses only one of the two, so at most that has a stand-in.
        const bool sends = with.send != buffer;
        return next(sends ? with.send : with.recv, count, sends ? with.send_type : with.recv_type,
                    root, with(rest)...);
      });
}

// An exchange's last arguments begin with its root, if it has one.
template <Collective Kind, Flow Way, class... Rest>
Description exchange_of(const char* name, const Side& send, const Side& recv, Rest... rest) {
  if constexpr (Way == Flow::to_root || Way == Flow::from_root) {
    return [&](int root, auto... last) {
      return Description{Kind, invocation_of(name, last...), send, recv, Way, root};
    }(rest...);
  } else {
    return {Kind, invocation_of(name, rest...), send, recv, Way};
  }
}

using Blocks = Side (*)(const void*, MPI_Count, MPI_Datatype);

// With one count on each side.
template <Collective Kind, Flow Way, Blocks Sent, Blocks Received, class Next, class... Rest>
auto even(Next next, const void* send, MPI_Count send_count, MPI_Datatype send_type, void* recv,
          MPI_Count recv_count, MPI_Datatype recv_type, Rest... rest) {
  return next.serve(exchange_of<Kind, Way>(next.name, Sent(send, send_count, send_type),
                                           Received(recv, recv_count, recv_type), rest...),
                    [&](const Handed& with) {
                      return next(with.send, send_count, with.send_type, with.recv, recv_count,
                                  with.recv_type, with(rest)...);
                    });
}

template <Collective Kind, Flow Way, class Next, class Count, class Place, class... Rest>
auto gathers(Next next, const void* send, MPI_Count count, MPI_Datatype send_type, void* recv,
             const Count* counts, const Place* places, MPI_Datatype recv_type, Rest... rest) {
  return next.serve(exchange_of<Kind, Way>(next.name, one(send, count, send_type),
                                           placed(recv, counts, places, recv_type), rest...),
                    [&](const Handed& with) {
                      return next(with.send, count, with.send_type, with.recv, counts, places,
                                  with.recv_type, with(rest)...);
                    });
}

template <class Next, class Count, class Place, class... Rest>
auto scatterv(Next next, const void* send, const Count* counts, const Place* places,
              MPI_Datatype send_type, void* recv, MPI_Count count, MPI_Datatype recv_type,
              Rest... rest) {
  return next.serve(
      exchange_of<Collective::scatterv, Flow::from_root>(
          next.name, placed(send, counts, places, send_type), one(recv, count, recv_type), rest...),
      [&](const Handed& with) {
        return next(with.send, counts, places, with.send_type, with.recv, count, with.recv_type,
                    with(rest)...);
      });
}

template <Collective Kind, Flow Way, class Next, class Count, class Place, class... Rest>
auto uneven(Next next, const void* send, const Count* send_counts, const Place* send_places,
            MPI_Datatype send_type, void* recv, const Count* recv_counts, const Place* recv_places,
            MPI_Datatype recv_type, Rest... rest) {
  return next.serve(
      exchange_of<Kind, Way>(next.name, placed(send, send_counts, send_places, send_type),
                             placed(recv, recv_counts, recv_places, recv_type), rest...),
      [&](const Handed& with) {
        return next(with.send, send_counts, send_places, with.send_type, with.recv, recv_counts,
                    recv_places, with.recv_type, with(rest)...);
      });
}

// With a type for each block.
template <Flow Way, class Next, class Count, class Place, class... Rest>
auto general(Next next, const void* send, const Count* send_counts, const Place* send_places,
             const MPI_Datatype* send_types, void* recv, const Count* recv_counts,
             const Place* recv_places, const MPI_Datatype* recv_types, Rest... rest) {
  return next.serve(exchange_of<Collective::other, Way>(
                        next.name, typed(send, send_counts, send_places, send_types),
                        typed(recv, recv_counts, recv_places, recv_types), rest...),
                    [&](const Handed& with) {
                      return next(with.send, send_counts, send_places, send_types, with.recv,
                                  recv_counts, recv_places, recv_types, with(rest)...);
                    });
}

}  // namespace pmpiaccel::runtime
