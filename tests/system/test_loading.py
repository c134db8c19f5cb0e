"""How the library gets into a process, and what it brings along."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.harness import COUNT, SOURCE, sequence

# These neither touch data nor depend on what is staged.
HARMLESS = """c2f f2c call_errhandler create_errhandler get_errhandler set_errhandler get_amode
    get_atomicity get_group get_position_shared get_type_extent get_type_extent_c get_view set_info
    toint fromint"""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def exports(library):
    return {line.split()[-1] for line in output("nm", "-D", "--defined-only", library).splitlines()}


def test_every_file_call_of_the_mpi_is_wrapped_under_both_names(build):
    libraries = re.findall(r"libmpi\S* => (\S+)", output("ldd", build.program("records")))
    theirs = {name for lib in libraries for name in exports(lib) if re.match("P?MPI_File_", name)}
    missing = {name.split("File_")[1] for name in theirs - exports(build.library)}
    assert len(theirs) > 100 and missing <= set(HARMLESS.split())


def backend(build):
    (path,) = build.root.glob("lib/bbview/backend-*.so")
    return path


def needed(path):
    return set(re.findall(r"NEEDED +lib([a-z]+)", output("objdump", "-p", path)))


def test_nothing_else_is_exported_or_loaded(build):
    listed = set(re.findall(r"(\w+);", (SOURCE / "wrappers/exports.map").read_text()))
    for name in exports(build.library) - listed:
        assert re.match("P?MPI_(File_|Init|Finalize|Abort|Session_)|bbview_", name)
    assert exports(backend(build)) == {"bbview_backend"}
    assert not any("mpi" in name for name in needed(build.command))
    for library in [build.library, backend(build)]:
        assert needed(library) <= {"c", "dl", "pthread"}
        # This call allocates a thread's variables when they are first used.
        assert "__tls_get_addr" not in output("nm", "-D", library)
    assert "mpi" not in output("readelf", "-rW", build.library).lower()


def test_a_process_without_mpi_is_left_alone(node, build):
    script = "echo text > file; cat file; stat -c %s file; mv file moved; rm moved"
    env = {"LD_PRELOAD": str(build.library), "BBVIEW_MODE": "bad", "BBVIEW_LOG": "debug"}
    result = node.bbview("-c", script, command="bash", env=env)
    assert (result.stdout, result.stderr) == ("text\n5\n", "")
    assert list(node.dirs[0].iterdir()) == []


def test_it_gets_no_signal_disposition_descriptor_or_further_library(node, build):
    def look(preload):
        env = {"LD_PRELOAD": preload, "BBVIEW_MODE": "burst"}
        own = node.bbview("/proc/self/status", "/proc/self/maps", command="cat", env=env).stdout
        facts = re.findall(r"^(?:Sig(?:Blk|Ign|Cgt)|Threads):.*|/\S+$", own, re.M)
        return {*facts, node.bbview("/proc/self/fd", command="ls", env=env).stdout}

    assert look(str(build.library)) ^ look("") == {str(build.library.resolve())}


def test_a_wrapped_libc_call_looks_nothing_up(node, build):
    """The loader takes locks and allocates, which a call from a signal handler must not."""
    env = {"LD_PRELOAD": str(build.library), "LD_BIND_NOW": "1", "LD_DEBUG": "symbols"}
    script = "echo started >&2; : > file; test -f file; test -h file"
    trace = node.bbview("-c", script, command="bash", env=env, code=1).stderr
    before, after = trace.split("started\n")
    assert "symbol=open;" in before and "symbol=" not in after


NETCDF = """import netCDF4
with netCDF4.Dataset("serial.nc", "w") as out:
    out.createDimension("x", 3)
    out.createVariable("v", "i4", ["x"])[:] = [1, 2, 3]
print(netCDF4.Dataset("serial.nc")["v"][:])"""

EVERYDAY = {
    "ssh": "ssh -V",
    "git": "git init -q && echo 1 >a && git add a && git mv a b && git status -s && rm -rf .git b",
    "make": "printf 'x:\\n\\tcp Makefile x\\n' > Makefile && make && make && rm x",
    "netCDF4": f"{sys.executable} -c '{NETCDF}'",
    "jemalloc first": 'LD_PRELOAD="libjemalloc.so.2 $LD_PRELOAD" sort /etc/passwd',
    "jemalloc last": 'LD_PRELOAD="$LD_PRELOAD libjemalloc.so.2" sort /etc/passwd',
    "hang-up": "timeout -k 5 -s HUP 0.2 sleep 20; test $? = 124",
}


@pytest.mark.parametrize("name", EVERYDAY)
def test_everyday_commands_behave_as_without_it(node, build, name):
    def outcome(preload):
        env = {"LD_PRELOAD": preload, "BBVIEW_MODE": "burst"}
        result = node.bbview("-c", EVERYDAY[name], command="bash", env=env, code=None)
        return result.returncode, result.stdout, result.stderr

    native = outcome("")
    build.need(native[0] == 0 and "preloaded" not in native[2], name)
    assert outcome(str(build.library)) == native


def test_abort_goes_on_to_mpi(node, build):
    job = node.start(build.program("records"), node.file, 3, "abort").finish(check=False)
    # A launcher may lose either the code or its own message.
    assert job.code == 7 or (job.code and "abort" in job.err.lower())
    assert job.out.count("MPI") == 0
    assert node.file.read_bytes() == sequence(186 * 3 * 2)


def test_without_its_agent_the_library_passes_through(node, build):
    node.library = shutil.copytree(build.root / "lib", node.home / "lib") / "libbbview.so"
    job = node.case("write_once", preload=True)
    assert "cannot start the agent" in job.err
    assert node.reports()[0]["reasons"] == {"no_agent": 2}
    assert node.file.read_bytes() == sequence(2 * COUNT)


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
