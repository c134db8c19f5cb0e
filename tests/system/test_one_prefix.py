"""One installed prefix serves every MPI, for a user who is not root.

BBV_TEST_BUILDS lists the builds to install, and BBV_TEST_CONDA is what
scripts/install-conda-mpis printed. Each build tests the MPIs of its own family."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from support.harness import SOURCE, sequence
from system.installing import hand_over, other_builds, run

PROGRAMS = SOURCE / "tests/programs"

# Each MPI's family, conda environment, and what MPI_Get_library_version starts with.
MPIS = {
    "debian-openmpi": ("openmpi", None, "Open MPI v4"),
    "openmpi5": ("openmpi", "openmpi5", "Open MPI v5"),
    "debian-mpich": ("mpich", None, r"MPICH Version:\s+4"),
    "mpich5": ("mpich", "mpich5", r"MPICH Version:\s+5"),
    "mpich3": ("mpich", "mpich3", r"MPICH Version:\s+3"),
    "standard": ("mpich", "mpich5", r"MPICH Version:\s+5"),
}
RUNS = [(mpi, "C") for mpi in MPIS]
# The standard ABI has no Fortran bindings yet, and conda-forge no mpi4py for it.
RUNS += [(mpi, language) for mpi in MPIS if mpi != "standard" for language in ["Fortran", "Python"]]

PYTHON = """
import sys, numpy
from mpi4py import MPI
world = MPI.COMM_WORLD
file = MPI.File.Open(world, sys.argv[1], MPI.MODE_CREATE | MPI.MODE_WRONLY)
for record in range(world.rank, int(sys.argv[2]) * world.size, world.size):
    file.Write_at_all(744 * record, numpy.arange(186 * record, 186 * (record + 1), dtype="i4"))
file.Close()
print(MPI.Get_library_version()[:40])
"""


@pytest.fixture(scope="module")
def prefix(build):
    with tempfile.TemporaryDirectory(prefix="bbview-test.") as home:
        Path(home).chmod(0o755)
        for root in [build.root, *other_builds(build)]:
            run("cmake", "--install", root, "--prefix", home)
        yield Path(home)


def conda(name):
    if "BBV_TEST_CONDA" not in os.environ:
        pytest.skip("needs conda-forge's MPIs in BBV_TEST_CONDA")
    return Path(os.environ["BBV_TEST_CONDA"], name)


def python_on_debians_mpich(site):
    """Debian has no mpi4py for its MPICH, so conda's is copied to where it finds that one."""
    (package,) = conda("mpich5").glob("lib/python3.??/site-packages/mpi4py")
    copy = shutil.copytree(package, site.home / package.relative_to(conda("mpich5")))
    library = re.search(r"libmpich\S* => (\S+)", run("ldd", site.build.program("records")))[1]
    (site.home / "lib/libmpi.so.12").symlink_to(library)
    site.env["PYTHONPATH"] = str(copy.parent)
    return [conda("mpich5") / "bin/python", "-c", PYTHON]


@pytest.mark.parametrize(("mpi", "language"), RUNS)
def test_a_program_is_staged_on_its_own_mpi(node, build, prefix, mpi, language):
    family, environment, version = MPIS[mpi]
    if family != build.kind:
        pytest.skip("the other build runs this")

    def tool(name):
        return conda(environment) / "bin" / name if environment else f"{name}.{family}"

    env = os.environ | dict.fromkeys(["OMPI_CC", "MPICH_CC"], "gcc")
    env |= dict.fromkeys(["OMPI_FC", "MPICH_FC"], "gfortran")
    command = [node.home / "program"]
    flags = ["-o", *command] + ([f"-Wl,-rpath,{conda(environment)}/lib"] if environment else [])
    if language == "C":
        compiler = tool("mpicc_abi" if mpi == "standard" else "mpicc")
        run(compiler, PROGRAMS / "records.c", *flags, env=env)
    elif language == "Fortran":
        run(tool("mpifort"), "-w", PROGRAMS / "records.F90", *flags, env=env)
    elif mpi == "debian-mpich":
        command = python_on_debians_mpich(node)
    else:
        command = [tool("python") if environment else sys.executable, "-c", PYTHON]

    bbview = prefix / "bin/bbview"
    line = [*hand_over(node), tool("mpiexec"), "-n", 2, bbview, "run", *command, node.file, 50]
    result = node.bbview(*line[1:], command=line[0], env={"BBVIEW_STAGE": "auto"})
    assert node.file.read_bytes() == sequence(186 * 50 * 2)
    (report,) = node.reports()
    assert report["ranks"] == 2 and report["bytes_staged"] > 0
    assert "libbbview" not in result.stderr
    assert language == "Fortran" or re.match(version, result.stdout)
    if language != "Python":
        abi = "standard" if mpi == "standard" else family
        findings = node.bbview("doctor", "--program", *command, command=bbview).stdout
        assert re.search(f"^program .* gets .*/backend-{abi}-", findings, re.M), findings
        assert len(re.findall("^back end ", findings, re.M)) == 1 + len(other_builds(build))
