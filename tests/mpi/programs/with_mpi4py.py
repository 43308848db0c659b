"""mpi4py on GPU arrays. It loads the MPI late, and prefers the large-count calls."""

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mpi4py import MPI

DRIVER = ctypes.CDLL("libcuda.so.1")
WORLD = MPI.COMM_WORLD


def check(got: object, expected: object) -> None:
    if got != expected:
        raise AssertionError(f"rank {WORLD.rank}: {got} and not {expected}")


def use_own_gpu() -> None:
    gpus, device, context = ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
    check(DRIVER.cuInit(0), 0)
    check(DRIVER.cuDeviceGetCount(ctypes.byref(gpus)), 0)
    check(DRIVER.cuDeviceGet(ctypes.byref(device), WORLD.rank % gpus.value), 0)
    check(DRIVER.cuDevicePrimaryCtxRetain(ctypes.byref(context), device), 0)
    check(DRIVER.cuCtxSetCurrent(context), 0)


class GpuInts:
    """All that mpi4py needs of a CuPy array."""

    def __init__(self, values: Sequence[int]) -> None:
        self.host = (ctypes.c_int32 * len(values))(*values)
        self.size = ctypes.c_size_t(ctypes.sizeof(self.host))
        self.address = ctypes.c_void_p()
        check(DRIVER.cuMemAlloc_v2(ctypes.byref(self.address), self.size), 0)
        check(DRIVER.cuMemcpyHtoD_v2(self.address, self.host, self.size), 0)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "shape": (len(self.host),),
            "typestr": "<i4",
            "data": (self.address.value, False),
            "version": 3,
        }

    def load(self) -> list[int]:
        check(DRIVER.cuMemcpyDtoH_v2(self.host, self.address, self.size), 0)
        return list(self.host)


def on_gpu(values: Sequence[int]) -> Any:
    """mpi4py's type stubs know no GPU arrays."""
    return GpuInts(values)


def main() -> None:
    use_own_gpu()
    rank, ranks = WORLD.rank, WORLD.size
    total = ranks * (ranks + 1) // 2
    check(WORLD.allreduce(rank + 1), total)

    own, result = on_gpu([rank + 1] * ranks), on_gpu([0] * ranks)
    WORLD.Allreduce(own, result)
    check(result.load(), [total] * ranks)

    copy = WORLD.Dup()
    copy.Iallreduce(MPI.IN_PLACE, result).Wait()
    check(result.load(), [total * ranks] * ranks)
    copy.Free()

    layout = ([1] * ranks, list(range(ranks)))
    WORLD.Alltoallv([own, layout], [result, layout])
    check(result.load(), list(range(1, ranks + 1)))

    WORLD.Bcast(own, root=ranks - 1)
    check(own.load(), [ranks] * ranks)

    before, after = (rank - 1) % ranks, (rank + 1) % ranks
    own = on_gpu([rank] * ranks)
    MPI.Request.Waitall([WORLD.Irecv(result, before), WORLD.Isend(own, after)])
    check(result.load(), [before] * ranks)

    for _ in range(int(os.environ.get("TEST_WARM_SUMS", "0"))):
        WORLD.Allreduce(own, result)

    Path(f"tally-{rank}").touch()


if __name__ == "__main__":
    main()
