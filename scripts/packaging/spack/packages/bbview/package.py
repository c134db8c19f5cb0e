# Spack provides the names of a recipe through this import, and has no type stubs.
# ruff: noqa: F403, F405
# mypy: disable-error-code="import, name-defined, misc"
from pathlib import Path

from spack.package import *


class Bbview(CMakePackage):
    """A burst buffer for MPI-IO that needs no change to programs."""

    # The clone that this recipe is in.
    git = Path(__file__).resolve().parents[5].as_uri()

    version("main", branch="main")

    depends_on("c", type="build")
    depends_on("cmake@3.20:", type="build")
    depends_on("xxhash@0.8:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("jansson")
    depends_on("libuv")
    depends_on("mpi@3.1:")

    def cmake_args(self) -> list[str]:
        return [
            self.define("BUILD_TESTING", False),
            self.define("MPI_C_COMPILER", self.spec["mpi"].mpicc),
        ]
