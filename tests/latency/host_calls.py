"""Times 8-byte calls on host buffers, on two ranks. Prints the median nanoseconds of each."""

from array import array
from collections.abc import Callable
from statistics import median
from timeit import repeat

from mpi4py import MPI

BATCH = 200
WORLD = MPI.COMM_WORLD
RANK = WORLD.rank
SENT, RECEIVED = array("d", [1]), array("d", [0])
SENT_TO_EACH, RECEIVED_FROM_EACH = array("d", [1, 1]), array("d", [0, 0])
LAYOUT = ([1, 1], [0, 1])


def pingpong() -> None:
    if RANK == 0:
        WORLD.Send(SENT, 1)
    WORLD.Recv(RECEIVED, 1 - RANK)
    if RANK == 1:
        WORLD.Send(SENT, 0)


CALLS: dict[str, Callable[[], None]] = {
    "allreduce": lambda: WORLD.Allreduce(SENT, RECEIVED),
    "alltoallv": lambda: WORLD.Alltoallv(
        [SENT_TO_EACH, LAYOUT], [RECEIVED_FROM_EACH, LAYOUT]
    ),
    "pingpong": pingpong,
}

for name, call in CALLS.items():
    seconds = median(repeat(call, number=BATCH, repeat=201))
    if RANK == 0:
        print(name, round(seconds / BATCH * 1e9, 1))
