"""Runs the program of mpi/crash.c, reads its journal, and has it judge the file."""

import struct
import subprocess
from collections import namedtuple

from support.harness import eventually

Progress = namedtuple("Progress", "pid began returned synced finished")

# Open MPI's own collective writes can return on a rank before its bytes are written.
ENVIRONMENT = {"OMPI_MCA_fcoll": "individual"}


# A short program with an independent write, and with everything that can follow a write.
TOUR = [1, 7, "then=rs.opls"]


def fault(site, who, number, how):
    """The environment for a plan of support/fault_plan.h."""
    return {"BBVIEW_TEST_FAULT": f"{who} {number} {how} {site.home}/witness"}


def witnessed(site):
    """The calls that the plan came to, each with its descriptor's file."""
    path = site.home / "witness"
    lines = path.read_text(errors="replace").splitlines() if path.exists() else []
    return [line.split(" ", 1) for line in lines]


def has_staged(site):
    """The logs are gone while the file is closed, but then the report tells."""
    return site.staged_files("*.log") or (
        (site.home / "report").exists() and site.total("bytes_staged") > 0
    )


class Crash:
    def __init__(self, site, seed, steps, *options, faulty=False):
        self.site = site
        self.program = site.build.program("crash")
        self.arguments = [str(word) for word in (site.file, seed, steps, *options)]
        if faulty:
            site.library = site.build.root / "tests/faulty/lib/libbbview.so"

    def start(self, env=None, **settings):
        command = [self.program, "run", *self.arguments]
        self.job = self.site.start(*command, yields=True, env=ENVIRONMENT | (env or {}), **settings)
        return self.job

    def journal(self):
        path = self.site.home / "journal"
        data = path.read_bytes() if path.exists() else b""
        rows = struct.iter_unpack("5q", data[8 : 8 + 40 * self.site.ranks])
        return [Progress(*row) for row in rows]

    def await_ranks(self, condition, what):
        """Waits until that holds of every rank's progress, and returns their processes."""

        def reached():
            ended = self.job.process.poll() is not None
            rows = self.journal()
            if rows and all(map(condition, rows)):
                return [row.pid for row in rows]
            assert not ended, self.job.streams[1].read_text()
            return None

        self.job.pids = eventually(reached, what, self.site.timeout)
        return self.job.pids

    def succeeded(self):
        """Whether the job has ended without an error on any rank."""
        return all(row.finished == 1 for row in self.journal())

    def check(self, what="check"):
        command = [*self.site.entries[0], self.program, what, *self.arguments]
        result = subprocess.run(
            command, cwd=self.site.home, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stderr
