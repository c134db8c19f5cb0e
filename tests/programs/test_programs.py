"""Real libraries and programs, unchanged, under LD_PRELOAD."""

import shutil
import subprocess
import sys

import pytest
from support.harness import SOURCE, ints, sequence

HERE = SOURCE / "tests/programs"

modes = pytest.mark.parametrize("mode", ["safe", "burst"])

HAZARDS = """chunked-fill chunked-fill-independent contiguous-fill contiguous-fill-independent
    compressed groups"""


@pytest.fixture
def debian_open_mpi(build):
    if build.kind != "openmpi" or not build.from_debian:
        pytest.skip("Debian builds this program for its Open MPI only")


@modes
@pytest.mark.parametrize("case", HAZARDS.split())
def test_hdf5(site, build, case, mode):
    site.run(build.program("use_hdf5"), case, site.file, mode=mode)
    assert site.reports()[0]["bytes_staged"] >= 4 * 64 * 48 * site.ranks
    site.assert_clean()


@modes
@pytest.mark.parametrize("case", ["collective", "left-open"])
def test_hdf5_gives_the_native_file(site, build, case, mode):
    native = site.home / "native.h5"
    site.run(build.program("use_hdf5"), case, native, preload=None)
    site.run(build.program("use_hdf5"), case, site.file, mode=mode)
    assert site.reports()[0]["bytes_staged"] >= 8 * 64 * 48 * site.ranks
    subprocess.run(["h5diff", native, site.file], check=True)
    assert native.stat().st_size == site.file.stat().st_size


@modes
def test_netcdf(site, build, debian_open_mpi, mode):
    site.run(build.program("use_netcdf"), site.file, mode=mode)
    assert site.total("bytes_staged") >= 4 * 4 * 500 * site.ranks


@modes
@pytest.mark.parametrize("case", ["fill", "redef", "independent"])
def test_pnetcdf(site, build, debian_open_mpi, case, mode):
    site.run(build.program("use_pnetcdf"), case, site.file, 5, mode=mode)
    assert site.total("bytes_staged") >= 5 * 4 * 89 * 78 * site.ranks
    site.assert_clean()


@modes
def test_mpi4py(site, debian_open_mpi, mode):
    site.run(sys.executable, HERE / "strided_view.py", site.file, 100, mode=mode)
    assert site.file.read_bytes() == sequence(7000 * site.ranks)
    assert site.total("bytes_staged") == site.file.stat().st_size


@modes
@pytest.mark.parametrize("how", ["collective", "independent"])
def test_h5py(site, debian_open_mpi, how, mode):
    site.run(sys.executable, HERE / "rows_h5py.py", site.file, 20, how, mode=mode)
    assert site.total("bytes_staged") >= 20 * 4800 * site.ranks


@modes
def test_lammps(site, build, debian_open_mpi, mode):
    build.need(shutil.which("lmp"), "LAMMPS")
    command = ["lmp", "-in", HERE / "melt.lammps", "-log", "none", "-var", "side", 6, "-var", "out"]
    site.run(*command, "native.mpiio", preload=None)
    site.run(*command, "staged.mpiio", mode=mode)
    staged = (site.home / "staged.mpiio").read_bytes()
    assert staged == (site.home / "native.mpiio").read_bytes()
    assert site.total("bytes_staged") > 0.9 * len(staged)


@pytest.mark.parametrize("binding", ["HEADER", "MODULE", "F08"])
def test_fortran(site, build, binding):
    site.run(build.program(f"records_{binding}"), site.file, 20)
    assert site.file.read_bytes() == sequence(186 * 20 * site.ranks)
    assert site.total("bytes_staged") == site.file.stat().st_size
    site.assert_clean()


@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
def test_another_tool(node, build, order):
    preload = ":".join(map(str, [build.program("libtool.so"), build.library][::order]))
    job = node.case("write_once", preload=preload, max_age=1000)
    # In front, it sees the program's write; behind, replay's, unless the agent was quicker.
    (report,) = node.reports()
    assert job.out.count(f"tool saw 1 opens and {int(order == 1 or report['flushes'] > 0)} ") == 2
    assert report["bytes_staged"] == node.file.stat().st_size


@pytest.mark.parametrize("how", ["preloaded", "bbview run"])
def test_darshan_sees_the_programs_own_calls_and_its_log_is_not_staged(node, build, how):
    profiler = str(build.program("libprofiler_module.so"))
    runner = [build.command, "run"] if how == "bbview run" else []
    preload = profiler if runner else f"{profiler}:{build.library}"
    job = node.run(*runner, build.program("records"), node.file, 400, preload=preload, log="info")
    assert (node.home / "profile.log").read_bytes() == ints([400, 400])
    assert node.file.read_bytes() == sequence(186 * 400 * 2)
    assert [report["bytes_staged"] for report in node.reports()] == [node.file.stat().st_size]
    assert "profile.log" not in job.err and "Darshan" not in job.err


def test_darshan_behind_the_library_is_pointed_out(node, build):
    preload = f"{build.library}:{build.program('libprofiler_module.so')}"
    job = node.run(build.program("records"), node.file, 400, preload=preload)
    assert job.err.count("libbbview:") == 1 and "Put it first in LD_PRELOAD" in job.err
    assert node.file.read_bytes() == sequence(186 * 400 * 2)
    assert [report["bytes_staged"] for report in node.reports()] == [node.file.stat().st_size]
    assert (node.home / "profile.log").stat().st_size == 8
