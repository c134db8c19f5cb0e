"""Runs MPI jobs against one build of the library, in a directory of their own."""

import array
import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
TIMEOUT = 90

# What the programs of mpi/failures.c write.
COUNT = 300000


def ints(values):
    return array.array("i", values).tobytes()


def sequence(count, first=0):
    return ints(range(first, first + count))


def with_gaps(ranks):
    return ints(x for i in range(100 * ranks) for x in (i + 1, 0))[:-4]


def eventually(condition, what, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.002)
    return result


def thread_states(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return {(task / "stat").read_text().rsplit(")")[-1].split()[0] for task in tasks}


def alive(pid):
    with suppress(OSError):
        # A process is not gone, and its locks with it, until all of its threads are.
        return bool(thread_states(pid) - {"Z"})
    return Path(f"/proc/{pid}/fd/0").exists()


def stopped(pid):
    with suppress(OSError):
        return thread_states(pid) <= {"T", "Z"}
    return not alive(pid)


def send(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def kill(pids):
    """All at one moment, so that none reacts to another's death."""
    send(pids, signal.SIGSTOP)
    send(pids, signal.SIGKILL)
    eventually(lambda: not any(map(alive, pids)), "the killed are gone")


def launcher_scratch(directory):
    """An Open MPI job that ends removes the directory that its user's jobs share, even from under
    one that is starting. So jobs that may run at the same time each get their own."""
    return dict.fromkeys(["OMPI_MCA_orte_tmpdir_base", "PRTE_MCA_prte_tmpdir_base"], str(directory))


class Build:
    def __init__(self, root):
        self.root = Path(root).resolve()
        facts = json.loads((self.root / "tests/build.json").read_text())
        self.kind, self.mpicc, self.launcher = facts["kind"], facts["mpicc"], facts["launcher"]
        self.all_tests = facts["all_tests"]
        self.library = self.root / "lib/libbbview.so"
        self.command = self.root / "bin/bbview"
        self.from_debian = self.mpicc.startswith("/usr/bin/")

    def need(self, condition, what):
        if not condition:
            (pytest.fail if self.all_tests else pytest.skip)(f"needs {what}")

    def program(self, name):
        self.need((self.root / "tests" / name).exists(), f"the test program {name}")
        return self.root / "tests" / name


class Job:
    def __init__(self, site, command, env):
        self.site = site
        self.streams = [site.home / f"job{len(site.jobs)}.{name}" for name in ("out", "err")]
        env = env | launcher_scratch(site.home / f"job{len(site.jobs)}.mpi")
        with self.streams[0].open("w") as out, self.streams[1].open("w") as err:
            self.process = subprocess.Popen(
                command, cwd=site.home, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        self.pids = []

    def reach(self, name):
        """Waits until every rank is at a checkpoint."""
        signals = [self.site.home / f"{name}.{rank}" for rank in range(self.site.ranks)]
        eventually(lambda: all(map(Path.exists, signals)) or self.process.poll() is not None, name)
        assert self.process.poll() is None, self.streams[1].read_text()
        self.pids = [int(path.read_text()) for path in signals]
        return self

    def release(self, name):
        for rank in range(self.site.ranks):
            (self.site.home / f"{name}.{rank}").unlink()
        return self

    def finish(self, check=True):
        try:
            self.code = self.process.wait(self.site.timeout)
        except subprocess.TimeoutExpired:
            self.stop()
            raise AssertionError(f"the job hangs\n{self.streams[1].read_text()}") from None
        self.out, self.err = (path.read_text(errors="replace") for path in self.streams)
        assert not check or self.code == 0, self.out + self.err
        return self

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
            send(self.pids, signal.SIGKILL)
            try:
                self.process.wait(10)
            except subprocess.TimeoutExpired:
                self.process.kill()


def placement(nodes, ranks):
    """How many ranks each node has. They are uneven: the first has the most, the last only one."""
    assert ranks >= nodes, "every node needs a rank"
    counts = [1] * nodes
    for node in range(nodes - 2):
        counts[node] += (2 * (ranks - sum(counts)) + 2) // 3
    counts[max(0, nodes - 2)] += ranks - sum(counts)
    return counts


class Site:
    """Staging directories that stand for nodes, and a destination. `nodes` is their number, or a
    list of how many ranks each has. Ranks fill the nodes in order."""

    def __init__(self, build, home, nodes, ranks=None):
        if isinstance(nodes, int):
            nodes = placement(nodes, ranks or max(3, nodes + 1))
        self.build, self.home, self.counts = build, home, list(nodes)
        self.nodes, self.ranks = len(nodes), sum(nodes)
        self.library = build.library
        self.timeout = TIMEOUT
        self.dirs = [home / f"node{n}" for n in range(self.nodes)]
        for directory in self.dirs:
            directory.mkdir()
        self.entries = [[] for _ in self.dirs]  # for each node, a command that runs things there
        self.launched = True  # a job of one rank starts faster without the launcher
        self.file = home / "out.dat"
        self.jobs = []
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("BBVIEW_")} | {
            "BBVIEW_STAGE": "always",
            "BBVIEW_INTERFACE": "lo",
            "BBVIEW_REPORT": str(home / "report"),
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_rmaps_base_oversubscribe": "1",
            "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
            "OMPI_MCA_hwloc_base_binding_policy": "none",
            "OMPI_MCA_odls_base_sigkill_timeout": "0",
            "OMPI_MCA_mpi_yield_when_idle": "1",
            "OMPI_MCA_ess_singleton_isolated": "1",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,vader",
            "OMPI_MCA_oob_tcp_if_include": "lo",
            "UCX_TLS": "self,sm",
            "HWLOC_COMPONENTS": "-gl,-opencl",
            **launcher_scratch(home / "mpi"),
        }

    def move_to_hosts(self, hosts):
        """Puts the nodes on the hosts of `system/two-hosts --beside`, and the file on their shared
        file system. Only MPICH's launcher reaches ranks there, and only they see the file."""
        enter = ["nsenter", "--net", "--mount", "--uts", f"--wd={self.home}", "--target"]
        self.entries = [[*enter, host] for host in hosts]
        self.file = Path.cwd() / "shared" / self.home.name
        # GlusterFS caches reads for as long as the descriptor that created a file is open.
        Path(os.environ["SHARED1"], self.home.name).touch()
        del self.env["BBVIEW_INTERFACE"]
        self.env["UCX_TLS"] = "self,posix"

    def settings(self, **values):
        return {f"BBVIEW_{name.upper()}": str(value) for name, value in values.items()}

    def start(self, *command, preload=True, yields=False, env=None, **settings):
        """`yields` is for programs that are linked with MPI; see yield.c."""
        preload = str(self.library) if preload is True else preload or ""
        if yields:
            preload += f":{self.build.program('libyield.so')}"
        line = [self.build.launcher]
        for count, directory, entry in zip(self.counts, self.dirs, self.entries):
            variables = [f"BBVIEW_DIR={settings.get('dir', directory)}", f"LD_PRELOAD={preload}"]
            line += ["-n", str(count), *entry, "env", *variables, *map(str, command), ":"]
        line = line[:-1] if self.launched else line[3:-1]
        self.jobs.append(Job(self, line, self.env | self.settings(**settings) | (env or {})))
        return self.jobs[-1]

    def run(self, *command, **options):
        return self.start(*command, **options).finish()

    def start_case(self, name, path=None, **settings):
        # These programs are linked with the library.
        cases = self.build.program("cases")
        return self.start(cases, name, path or self.file, **({"preload": None} | settings))

    def case(self, name, path=None, **settings):
        return self.start_case(name, path, **settings).finish()

    def bbview(self, *arguments, node=0, code=0, command=None, env=None, **options):
        result = subprocess.run(
            [*self.entries[node], command or self.build.command, *map(str, arguments)],
            cwd=self.home,
            env=self.env | {"BBVIEW_DIR": str(self.dirs[node])} | (env or {}),
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=TIMEOUT,
            check=False,
            **options,
        )
        assert code is None or result.returncode == code, result.stdout + result.stderr
        return result

    def on_each_node(self, *arguments, **options):
        return [self.bbview(*arguments, node=node, **options) for node in range(self.nodes)]

    def agents(self, node=None):
        """The agents that this site's own jobs started, known by their staging directories."""
        homes = {f"{d}/".encode() for d in (self.dirs if node is None else [self.dirs[node]])}
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                words = (entry / "cmdline").read_bytes().split(b"\0")
                if words[:2] == [b"bbview", b"agent"] and words[2] in homes:
                    found.append(int(entry.name))
        return found

    def crash(self, case="hold", path=None, **settings):
        """Leaves staged data that nobody attends to."""
        job = self.start_case(case, path, **settings).reach("staged")
        kill(job.pids + self.agents())
        job.release("staged").finish(check=False)

    def reports(self):
        return [json.loads(line) for line in (self.home / "report").read_text().splitlines()]

    def total(self, key):
        return sum(report[key] for report in self.reports())

    def staged_files(self, pattern="*"):
        return sorted(path for d in self.dirs for path in d.glob(f"bbview-*/{pattern}"))

    def assert_clean(self, *files):
        eventually(lambda: not self.agents(), "the agents have left")
        assert self.staged_files() == []
        for file in files or filter(Path.exists, [self.file]):
            assert [name for name in os.listxattr(file) if "bbview" in name] == []

    def close(self):
        for job in self.jobs:
            job.stop()
        kill(self.agents())
        shutil.rmtree(self.home, ignore_errors=True)
