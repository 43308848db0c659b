"""The power method in mpi4py, on arrays with CuPy's __cuda_array_interface__.

Each rank has a band of the matrix's rows. Arrays and launches are made over ctypes, so
this needs only the CUDA driver. With CuPy, the calls to MPI would be the same.
"""

from __future__ import annotations

import argparse
import array
import ctypes
import itertools
import math
import operator
import random
import struct
import sys
from ctypes import c_int, c_void_p
from pathlib import Path
from typing import Any

from mpi4py import MPI

DOUBLE_BYTES = 8
TOLERANCE = 1e-9
# From cuda.h.
MAX_THREADS_PER_BLOCK = 1
MULTIPROCESSOR_COUNT = 16


class Gpu:
    """One GPU, with the kernels from the file beside this program."""

    def __init__(self, rank: int) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        gpus = self.get(c_int, "cuDeviceGetCount")
        device = self.get(c_int, "cuDeviceGet", rank % gpus)
        context = self.get(c_void_p, "cuDevicePrimaryCtxRetain", device)
        self.call("cuCtxSetCurrent", c_void_p(context))
        self._blocks, threads = (
            self.get(c_int, "cuDeviceGetAttribute", attribute, device)
            for attribute in (MULTIPROCESSOR_COUNT, MAX_THREADS_PER_BLOCK)
        )
        self._threads = min(threads, 256)
        image = Path(__file__).with_name("kernels.fatbin").read_bytes()
        self._kernels = c_void_p(self.get(c_void_p, "cuModuleLoadData", image))

    def call(self, name: str, *arguments: object) -> None:
        if error := self._driver[name](*arguments):
            raise RuntimeError(f"CUDA error {error} in {name}")

    def get(self, kind: type[c_int | c_void_p], name: str, *arguments: object) -> int:
        """Call a function that answers through its first parameter."""
        answer = kind()
        self.call(name, ctypes.byref(answer), *arguments)
        return answer.value or 0

    def launch(self, name: str, *fields: float | DeviceArray) -> None:
        """The fields are those of its struct in kernels.h, each of 8 bytes."""
        values = [
            field.address if isinstance(field, DeviceArray) else field
            for field in fields
        ]
        packed = b"".join(
            struct.pack("d" if isinstance(v, float) else "q", v) for v in values
        )
        kernel = self.get(c_void_p, "cuModuleGetFunction", self._kernels, name.encode())
        grid = (self._blocks, 1, 1, self._threads, 1, 1)
        parameters = ctypes.byref(ctypes.c_char_p(packed))
        self.call("cuLaunchKernel", c_void_p(kernel), *grid, 0, None, parameters, None)

    def wait(self) -> None:
        """Kernels must finish before MPI gets their buffers: it knows no streams."""
        self.call("cuCtxSynchronize")


class DeviceArray:
    """Doubles in device memory, which last as long as the program."""

    def __init__(self, gpu: Gpu, values: list[float]) -> None:
        self._gpu = gpu
        self._size = len(values)
        self._bytes = ctypes.c_size_t(self._size * DOUBLE_BYTES)
        self.address = gpu.get(c_void_p, "cuMemAlloc_v2", self._bytes)
        self.assign(values)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": (self._size,),
            "typestr": "<f8",
            "data": (self.address, False),
        }

    def assign(self, values: list[float]) -> None:
        data = array.array("d", values).tobytes()
        self._gpu.call("cuMemcpyHtoD_v2", c_void_p(self.address), data, self._bytes)

    def to_host(self) -> list[float]:
        values = (ctypes.c_double * self._size)()
        self._gpu.call("cuMemcpyDtoH_v2", values, c_void_p(self.address), self._bytes)
        return list(values)


def random_row(seed: int, size: int) -> list[float]:
    generator = random.Random(seed)
    return [generator.uniform(-1, 1) for _ in range(size)]


def iterate(comm: MPI.Intracomm, size: int, steps: int) -> tuple[list[float], float]:
    """Return the last vector, and the seconds per step."""
    gpu = Gpu(comm.rank)
    starts = [size * rank // comm.size for rank in range(comm.size + 1)]
    counts = [end - start for start, end in itertools.pairwise(starts)]
    rows = counts[comm.rank]
    band = range(starts[comm.rank], starts[comm.rank + 1])
    matrix = DeviceArray(gpu, [x for row in band for x in random_row(row, size)])
    guess = random_row(size, size) if comm.rank == 0 else [0.0] * size
    vector = DeviceArray(gpu, guess)
    product = DeviceArray(gpu, [0.0] * rows)
    square = DeviceArray(gpu, [0.0])
    gpu.wait()
    comm.Bcast(vector, root=0)

    untimed = 2 if steps > 2 else 0  # the first two set things up
    for step in range(steps):
        if step == untimed:
            start = MPI.Wtime()
        a, b = (matrix, size, 1), (vector, 1, 1)
        gpu.launch("gemm", 1.0, *a, *b, 0.0, product, rows, 1, size)
        square.assign([0.0])
        gpu.launch("dot", product, product, square, rows)
        gpu.wait()
        comm.Allreduce(MPI.IN_PLACE, square, op=MPI.SUM)
        norm = math.sqrt(square.to_host()[0])
        gpu.launch("axpby", 1 / norm, product, 0.0, product, rows)
        gpu.wait()
        comm.Allgatherv(product, (vector, counts))
    seconds = (MPI.Wtime() - start) / (steps - untimed)
    return vector.to_host(), seconds


def iterate_alone(size: int, steps: int) -> list[float]:
    """As many steps on the CPU, with the whole matrix."""
    matrix = [random_row(row, size) for row in range(size)]
    vector = random_row(size, size)
    for _ in range(steps):
        product = [math.fsum(map(operator.mul, row, vector)) for row in matrix]
        norm = math.hypot(*product)
        vector = [x / norm for x in product]
    return vector


def main() -> int:
    comm = MPI.COMM_WORLD
    parser = argparse.ArgumentParser(description="The power method, on GPUs.")
    parser.add_argument(
        "size", type=int, nargs="?", default=256, help="the order of the matrix"
    )
    parser.add_argument("steps", type=int, nargs="?", default=10)
    options = parser.parse_args()
    if options.size < comm.size or options.steps < 1:
        parser.error("it needs a row for each rank, and a step")

    vector, seconds = iterate(comm, options.size, options.steps)
    error = math.dist(vector, iterate_alone(options.size, options.steps))
    error = comm.allreduce(math.inf if math.isnan(error) else error, op=MPI.MAX)
    seconds = comm.allreduce(seconds, op=MPI.MAX)
    right = error < TOLERANCE
    if comm.rank == 0:
        verdict = "correct" if right else "WRONG"
        print(
            f"power method: {seconds * 1e3:.3f} ms per step, error {error:.1e}, {verdict}"
        )
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
