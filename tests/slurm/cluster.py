"""A real Slurm, from scripts/with-slurm, on which an ordinary user runs one build's jobs."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.harness import SOURCE, TIMEOUT, eventually, ints

TESTER, PROJECT = 61000, 61001
SKIPPED = 77

# What simulation.c writes.
RECORDS, WORDS = 40, 32

MPI_VARIABLES = {
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "UCX_TLS": "self,sm,tcp",
    "HWLOC_COMPONENTS": "-gl,-opencl",
}


class Job:
    """A batch job in a directory of its own, in which ./simulation writes out.dat."""

    def __init__(self, cluster, script, options, env):
        self.cluster = cluster
        self.home = Path(tempfile.mkdtemp(dir=cluster.home))
        # The user reaches the destination only through a group that is not the primary one.
        os.chown(self.home, 0, PROJECT)
        self.home.chmod(0o770)
        self.file = self.home / "out.dat"
        (self.home / "simulation").symlink_to(cluster.prefix / "bin/simulation")
        script = script if script.startswith("#!") else f"#!/bin/sh\n{script}\n"
        submit = ["sbatch", "--parsable", "--output=output", f"--chdir={self.home}", *options]
        self.id = cluster.run(*submit, input=script, env=env).stdout.strip()

    @property
    def output(self):
        path = self.home / "output"
        return path.read_text(errors="replace") if path.exists() else ""

    def counts(self):
        texts = [path.read_text() for path in self.home.glob("written.*")]
        return [int(text) for text in texts if text]

    def await_writes(self, ranks=2):
        """Returns the bytes staged, once every write has returned."""
        try:
            eventually(lambda: len(self.counts()) == ranks, "all have written", 60)
        except AssertionError as error:
            raise AssertionError(self.output) from error
        return sum(self.counts())

    def release(self):
        for path in list(self.home.glob("written.*")):
            path.unlink()

    def finish(self, seconds=TIMEOUT):
        """Waits until Slurm has cleaned up after the job, and returns its state."""
        deadline = time.monotonic() + seconds
        while self.cluster.run("squeue", "--noheader", "--job", self.id).stdout:
            assert time.monotonic() < deadline, self.output
            time.sleep(0.1)
        state = ["squeue", "--noheader", "--states=all", "--format=%T", "--job", self.id]
        return self.cluster.run(*state).stdout.strip()

    def is_whole(self, ranks=2):
        records = ([record + 1] * WORDS + [0] * WORDS for record in range(RECORDS * ranks))
        return self.file.read_bytes() == ints([x for record in records for x in record][:-WORDS])


class Cluster:
    def __init__(self, home, nodes, pid, configuration):
        self.home, self.prefix, self.nodes, self.pid = home, home / "prefix", nodes, pid
        self.env = {"PATH": f"{self.prefix}/bin:/usr/bin:/bin", "SLURM_CONF": configuration}

    def run(self, *command, env=None, check=True, **options):
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts"]
        become = ["setpriv", f"--reuid={TESTER}", f"--regid={TESTER}", "--init-groups"]
        result = subprocess.run(
            [*enter, *become, *map(str, command)],
            env=self.env | MPI_VARIABLES | (env or {}),
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            check=False,
            **options,
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def submit(self, script, *options, env=None):
        """Two ranks, spread over the nodes, unless the script has options of its own."""
        size = [] if "#SBATCH" in script else [f"--nodes={self.nodes}", "--ntasks=2"]
        return Job(self, script, [*size, *options], env)


@contextmanager
def start(build, nodes=1, plugin=None):
    """`plugin` is the arguments of its line in plugstack.conf, or None for a Slurm without it.
    Jobs cannot see into /tmp, nor perhaps into the build, so they get a copy of it."""
    build.need(build.from_debian, "an MPI that the system's Slurm can start")
    build.need((build.root / "lib/bbview/spank.so").exists(), "Slurm's headers")
    with tempfile.TemporaryDirectory(prefix="bbview-test.", dir="/var/tmp") as directory:
        home = Path(directory)
        home.chmod(0o755)
        for part in ["bin", "lib"]:
            shutil.copytree(build.root / part, home / "prefix" / part, symlinks=True)
        shutil.copy(build.program("simulation"), home / "prefix/bin")
        line = f"required {home}/prefix/lib/bbview/spank.so {plugin}"
        env = os.environ | {
            "NODES": str(nodes),
            "PLUGSTACK": "" if plugin is None else line,
            "MPI_DEFAULT": "pmix" if build.kind == "openmpi" else "pmi2",
        }
        hold = [SOURCE / "scripts/with-slurm", "sh", "-c", 'echo $$ "$SLURM_CONF" && exec cat']
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(hold, env=env, text=True, **pipes) as slurm:
            if ready := slurm.stdout.readline().split():
                yield Cluster(home, nodes, *ready)
            else:
                (pytest.skip if slurm.wait() == SKIPPED else pytest.fail)(slurm.stderr.read())
