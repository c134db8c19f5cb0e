"""How the library gets into a process, and what it brings along."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.harness import COUNT, SOURCE, sequence

# These neither touch data nor depend on what is staged.
HARMLESS = """c2f f2c call_errhandler create_errhandler get_errhandler set_errhandler get_amode
    get_atomicity get_group get_position_shared get_type_extent get_type_extent_c set_info toint
    fromint"""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def exports(library):
    return {line.split()[-1] for line in output("nm", "-D", "--defined-only", library).splitlines()}


def test_every_file_call_of_the_mpi_is_wrapped_under_both_names(build):
    libraries = re.findall(r"libmpi\S* => (\S+)", output("ldd", build.library))
    theirs = {name for lib in libraries for name in exports(lib) if re.match("P?MPI_File_", name)}
    missing = {name.split("File_")[1] for name in theirs - exports(build.library)}
    assert len(theirs) > 100 and missing <= set(HARMLESS.split())


def test_nothing_else_is_exported_or_loaded(build):
    listed = set(re.findall(r"(\w+);", (SOURCE / "wrappers/exports.map").read_text()))
    for name in exports(build.library) - listed:
        assert re.match("P?MPI_(File_|Init|Finalize|Session_)|bbview_", name)
    needed = re.findall(r"NEEDED +lib([a-z]+)", output("objdump", "-p", build.library))
    assert set(needed) <= {"mpi", "mpich", "c", "dl", "pthread"}
    assert "mpi" not in "".join(re.findall(r"NEEDED.*", output("objdump", "-p", build.command)))


def test_a_process_without_mpi_is_left_alone(node, build):
    script = "echo text > file; cat file; stat -c %s file; mv file moved; rm moved"
    env = {"LD_PRELOAD": str(build.library), "BBVIEW_MODE": "bad", "BBVIEW_LOG": "debug"}
    result = node.bbview("-c", script, command="bash", env=env)
    assert (result.stdout, result.stderr) == ("text\n5\n", "")
    assert list(node.dirs[0].iterdir()) == []


def test_without_its_agent_the_library_passes_through(node, build):
    (node.home / "lib").mkdir()
    node.library = shutil.copy(build.library, node.home / "lib")
    job = node.case("write_once", preload=True)
    assert "cannot start the agent" in job.err
    assert node.reports()[0]["reasons"] == {"no_agent": 2}
    assert node.file.read_bytes() == sequence(2 * COUNT)


def test_a_program_of_the_other_mpi_is_told_so_and_runs(node, build):
    other = "mpich" if build.kind == "openmpi" else "openmpi"
    if not build.from_debian:
        pytest.skip("compares Debian's two MPIs")
    build.need(shutil.which(f"mpicc.{other}"), f"Debian's {other}")
    program = node.home / "bench"
    output(f"mpicc.{other}", "-D_GNU_SOURCE", "-o", program, *SOURCE.glob("scripts/bench/[bp]*.c"))
    arguments = ["-n", 2, program, "records", node.file, "scale=0.01"]
    result = node.bbview(
        *arguments, command=f"mpiexec.{other}", env={"LD_PRELOAD": str(build.library)}
    )
    assert result.stderr.count("\n") == 1 and '"seconds"' in result.stdout
    assert all(word in result.stderr for word in ["Open MPI", "MPICH", "MPI_C_COMPILER"])


REMOTE_SHELL = """#!/bin/sh
# Like ssh: drops the options and the host, and passes no environment on.
while case $1 in -*) true ;; *) false ;; esac; do shift; done
shift
exec env -i PATH="$PATH" HOME="$HOME" sh -c "$*"
"""


@pytest.mark.parametrize("own_list", [False, True])
def test_a_preloaded_launcher_passes_the_library_to_other_hosts(node, build, own_list):
    shell = node.home / "remote-shell"
    shell.write_text(REMOTE_SHELL)
    shell.chmod(0o755)
    env = {"LD_PRELOAD": str(build.library), "BBVIEW_MODE": "burst"}
    if build.kind == "openmpi":
        hosts = ["--host", "127.0.0.2", "--mca", "plm_rsh_agent", shell]
        hosts += ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]
        hosts += ["--mca", "rtc", "^hwloc", "--host", "127.0.0.3"]
        env |= {"OMPI_MCA_mca_base_env_list": "HOME"} if own_list else {}
    else:
        hosts = ["-launcher", "ssh", "-launcher-exec", shell, "-iface", "lo"]
        hosts += ["-hosts", "127.0.0.2,127.0.0.3"]
    arguments = [
        *hosts,
        "-n",
        2,
        build.root / "bin/bbview-bench",
        "records",
        node.file,
        "scale=0.01",
    ]
    node.bbview(*arguments, command=build.launcher, env=env)
    (report,) = node.reports()
    assert (report["mode"], report["ranks"]) == ("burst", 2)
    assert report["bytes_staged"] == Path(node.file).stat().st_size
