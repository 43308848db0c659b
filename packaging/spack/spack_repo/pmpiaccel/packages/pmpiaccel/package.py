# Only Spack itself has these modules, so mypy checks nothing that comes from them.
# mypy: disable-error-code="import-not-found"
from pathlib import Path

from spack.package import depends_on, requires, variant, version
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage
from spack_repo.builtin.build_systems.cuda import CudaPackage


class Pmpiaccel(AutotoolsPackage, CudaPackage):  # type: ignore[misc]
    """Lets an unmodified MPI program pass GPU buffers to any MPI call."""

    # The checkout that this file is in.
    git = Path(__file__).resolve().parents[6].as_uri()

    version("main", branch="main")

    variant("cuda", default=True, description="Build with CUDA")
    requires("+cuda")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("autoconf", type="build")
    depends_on("autoconf-archive", type="build")
    depends_on("automake", type="build")
    depends_on("libtool", type="build")
    depends_on("m4", type="build")
    depends_on("pkgconfig", type="build")

    depends_on("mpi")
    depends_on("mpich@4:", when="^[virtuals=mpi] mpich")
    depends_on("openmpi@5:", when="^[virtuals=mpi] openmpi")
    depends_on("cuda@12:")
    depends_on("hwloc@2.1:")
    depends_on("nccl@2.14:")
    # NCCL's recipe refuses to build for no architecture in particular.
    for arch in CudaPackage.cuda_arch_values:
        depends_on(f"nccl cuda_arch={arch}", when=f"cuda_arch={arch}")

    # Only their headers are used, but Spack adds those of link dependencies alone.
    depends_on("boost")
    depends_on("cli11@2.1: ~precompiled")
    depends_on("fmt@9:")
    depends_on("nlohmann-json@3.11:")
    depends_on("tomlplusplus@3.3:")

    def configure_args(self) -> "list[str]":
        names = ("mpi", "cuda", "nccl", "hwloc")
        args = [f"--with-{name}={self.spec[name].prefix}" for name in names]
        if not self.spec.satisfies("cuda_arch=none"):
            architectures = ",".join(self.spec.variants["cuda_arch"].value)
            args.append(f"--with-gpu-arch={architectures}")
        return args
