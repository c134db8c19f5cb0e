"""Which back end a program gets, and what happens if none fits."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from support.harness import SOURCE, sequence
from system.installing import library_path, other_builds, run

RECORDS = SOURCE / "tests/programs/records.c"
WHOLE = sequence(186 * 20 * 2)


@pytest.fixture
def backend(node, build):
    """The back end of a copy of the installation, which the site's jobs use."""
    for part in ["lib", "bin"]:
        shutil.copytree(build.root / part, node.home / part, symlinks=True)
    node.library = node.home / "lib/libbbview.so"
    (path,) = node.home.glob("lib/bbview/backend-*")
    return path


@pytest.fixture
def other_mpicc(build):
    if not build.from_debian:
        pytest.skip("compares Debian's two MPIs")
    return "mpicc.mpich" if build.kind == "openmpi" else "mpicc.openmpi"


def assert_staged(site, job):
    assert site.file.read_bytes() == WHOLE and "libbbview" not in job.err
    assert site.total("bytes_staged") == len(WHOLE)


def assert_passed_through(site, job, reason):
    assert site.file.read_bytes() == WHOLE and not (site.home / "report").exists()
    assert job.err.count("libbbview:") == 1 and reason in job.err and "MPI_C_COMPILER" in job.err


def doctor(site, program, code):
    command = site.home / "bin/bbview"
    return site.bbview("doctor", "--program", program, command=command, code=code).stdout


def test_without_a_back_end_there_is_one_warning(node, build, backend):
    backend.rename(backend.with_name("backend-libmpi_other.so.1-3.1.so"))
    program = build.program("records")
    assert_passed_through(node, node.run(program, node.file, 20), "no back end")
    assert "libbbview" not in node.run(program, node.file, 20, mode="off").err
    assert "passes through" in doctor(node, program, code=1)
    arguments = ["run", "--mpi", build.kind, "true"]
    assert "no back end" in node.bbview(*arguments, command="bin/bbview", code=2).stderr


def test_the_calls_of_the_header_work_without_a_back_end(node, build, backend):
    backend.unlink()
    assert node.run(build.program("checkpoint"), mode="burst").out.count(" 0 bytes") == 3
    assert [path.stat().st_size for path in node.home.glob("*.ckpt")] == [16000]


def test_a_damaged_back_end_is_named_and_an_older_one_takes_its_place(node, build, backend):
    damaged = backend.with_name(re.sub(r"[\d.]+so$", "99.0.so", backend.name))
    damaged.write_text("cut short")
    assert_staged(node, node.run(build.program("records"), node.file, 20))
    for path in [backend, node.file, node.home / "report"]:
        path.unlink()
    assert_passed_through(node, node.run(build.program("records"), node.file, 20), damaged.name)


def test_another_mpis_back_end_is_refused_even_under_our_name(node, build, backend):
    (foreign,) = Path(other_builds(build)[0]).glob("lib/bbview/backend-*")
    shutil.copy(foreign, backend)
    assert_passed_through(node, node.run(build.program("records"), node.file, 20), "does not fit")


@pytest.mark.parametrize(("soname", "known"), [("libmpi_x.so.12", True), ("libmpich.so.99", False)])
def test_mpichs_family_is_known_under_other_sonames(node, build, soname, known):
    if build.kind != "mpich" or not build.from_debian:
        pytest.skip("renames Debian's MPICH")
    library = re.search(r"libmpich\S* => (\S+)", run("ldd", build.program("records")))[1]
    for source, name in [(library, soname), (build.program("records"), "records")]:
        renamed = Path(source).read_bytes().replace(b"libmpich.so.12", soname.encode())
        (node.home / name).write_bytes(renamed)
        (node.home / name).chmod(0o755)
    job = node.run("./records", node.file, 20, env={"LD_LIBRARY_PATH": str(node.home)})
    if known:
        assert_staged(node, job)
    else:
        assert_passed_through(node, job, soname)


def python(site, script, **options):
    return site.run(sys.executable, "-c", f"import ctypes, os, sys\n{script}", **options)


def test_a_module_gets_its_own_mpi_whatever_else_is_loaded(node, build, other_mpicc):
    run(other_mpicc, "-shared", "-fPIC", RECORDS, "-o", node.home / "other.so")
    script = f"""
ctypes.CDLL("./other.so")
module = ctypes.CDLL("{build.program("librecords_module.so")}")
assert module.write_records(b"{node.file}", 20) == 0
print("global" if hasattr(ctypes.CDLL(None), "MPI_Comm_rank") else "local")
sys.exit(module.finish())"""
    native = python(node, script, preload=None)
    node.file.unlink()
    job = python(node, script)
    assert_staged(node, job)
    assert job.out.count("local") == native.out.count("local")


@pytest.mark.parametrize("first", ["stand-in", "real"])
def test_a_serial_stand_in_for_mpi_keeps_its_own_calls(node, build, first):
    """Serial builds of solvers such as MUMPS bring an MPI_Init of their own."""
    if build.kind == "openmpi":
        pytest.skip("Open MPI makes its symbols global, so that a stand-in loses natively")
    source = "int MPI_Init(void) { return 42; } int solve(void) { return MPI_Init() + 1; }"
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", node.home / "solver.so", input=source)
    steps = [
        'assert ctypes.CDLL("./solver.so").solve() == 43',
        f'module = ctypes.CDLL("{build.program("librecords_module.so")}")\n'
        f'assert module.write_records(b"{node.file}", 20) == 0',
    ][:: 1 if first == "stand-in" else -1]
    assert_staged(node, python(node, "\n".join([*steps, "sys.exit(module.finish())"])))


def test_a_relative_preload_outlasts_a_change_of_directory(node, build, backend):
    script = f"""
os.chdir("/")
module = ctypes.CDLL("{build.program("librecords_module.so")}")
sys.exit(module.write_records(b"{node.file}", 20) or module.finish())"""
    assert_staged(node, python(node, script, preload="lib/libbbview.so"))


def test_a_program_whose_every_call_is_wrapped_is_linked_with_its_mpi(node, build):
    source = """#include <mpi.h>
    int main(void) {
        MPI_File file;
        MPI_Init(0, 0);
        MPI_File_open(MPI_COMM_WORLD, "out.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                      &file);
        MPI_File_write_ordered(file, "ab", 2, MPI_BYTE, MPI_STATUS_IGNORE);
        return MPI_File_close(&file) || MPI_Finalize();
    }"""
    (node.home / "few.c").write_text(source)
    lib = build.library.parent
    flags = ["-Wl,--as-needed", f"-L{lib}", "-lbbview"]
    run(build.mpicc, "few.c", *flags, "-o", "few", cwd=node.home)
    node.run("./few", preload=None, env=library_path(build, lib))
    assert node.file.read_bytes() == b"abab" and node.total("bytes_staged") == 4


def test_doctor_says_which_back_end_a_program_gets(node, build, backend):
    program = shutil.copy(build.program("records"), node.home / "a (b); $c")
    assert f"and gets {backend}\n" in doctor(node, program, code=0)
    assert "links no MPI" in doctor(node, "bash", code=0)
    assert "cannot find no-such-program" in doctor(node, "no-such-program", code=1)


def test_run_says_that_the_launcher_comes_first(node, build):
    result = node.bbview("run", build.launcher, "--version")
    assert "the order is wrong" in result.stderr and result.stdout
