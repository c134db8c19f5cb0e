"""Starts two-rank jobs natively or through libbbview, and takes medians of what they print."""

import json
import math
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

Word = str | int | float | Path
Case = TypeVar("Case")


class Figures(dict[str, float]):
    """What a job printed. A job that was left out has none, and they read as NaN."""

    def __missing__(self, key: str) -> float:
        return math.nan

    @property
    def seconds(self) -> float:
        """For a job that was given up, the time that it had had."""
        return self.get("given", self["seconds"])


# For each setting, the figures of each build.
Row = list[list[Figures]]

START = 0.5  # seconds that a job may take to reach its first timed call

ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "UCX_TLS": "self,sm",
    "BBVIEW_INTERFACE": "lo",
}


@dataclass(frozen=True)
class Build:
    """One MPI, and libbbview built for it."""

    name: str
    root: Path
    launcher: str

    @staticmethod
    def at(root: Path) -> "Build":
        cache = (root / "CMakeCache.txt").read_text().splitlines()
        mpicc = next(line.split("=", 1)[1] for line in cache if line.startswith("MPI_C_COMPILER:"))
        return Build(root.name, root.resolve(), mpicc.replace("mpicc", "mpiexec"))

    def is_open_mpi(self) -> bool:
        return "open-mpi" in subprocess.check_output([self.launcher, "--version"], text=True)


@dataclass(frozen=True)
class Setting:
    """How a job is started. With no nodes it runs natively."""

    nodes: int = 0
    flags: Sequence[Word] = ()
    races: bool = False  # only the fastest of these counts, so one far behind is given up


NATIVE = Setting()
BEST_NATIVE = Setting(races=True)
ROMIO = Setting(0, ["env", "OMPI_MCA_io=^ompio"], races=True)
DEFAULT = Setting(1)
TWO_NODES = Setting(2)
BURST = Setting(1, ["--mode", "burst"])
BURST_ON_TWO = Setting(2, ["--mode", "burst"])


@dataclass
class Runner:
    builds: Sequence[Build]
    destination: Path
    staging: Path
    repeats: int
    patience: float
    shape: Sequence[str] = ()
    chart: Path | None = None
    only: Sequence[str] = ("*",)  # globs for the names of rows
    nodes: Sequence[int] = (0, 1, 2)  # of the settings that are run
    verbose: bool = False
    program: str = "bbview-bench"
    tracer: Sequence[Word] = ()  # a command that runs the launcher
    ranks: int = 2
    budget: float = 2  # seconds of timed calls, after which a job is not repeated
    environment: dict[str, str] = field(default_factory=lambda: os.environ | ENVIRONMENT)

    @property
    def file(self) -> Path:
        return self.destination / "bench.dat"

    def chosen(self, cases: dict[str, Case]) -> dict[str, Case]:
        return {
            name: case
            for name, case in cases.items()
            if any(fnmatchcase(name, glob) for glob in self.only)
        }

    def command(self, build: Build, pattern: str, *options: str) -> list[Word]:
        return [build.root / "bin" / self.program, pattern, self.file, *self.shape, *options]

    def line(self, build: Build, setting: Setting, program: Sequence[Word]) -> list[str]:
        nodes = max(setting.nodes, 1)
        line: list[Word] = [build.launcher]
        for node in range(nodes):
            line += ["-n", self.ranks // nodes]
            if setting.nodes:
                line += [build.root / "bin/bbview", "run", "--dir", self.staging / f"node{node}"]
            line += [*setting.flags, *program, ":"]
        words = [str(word) for word in [*self.tracer, *line[:-1]]]
        if self.verbose:
            print(shlex.join(words), file=sys.stderr)
        return words

    def output(self, build: Build, setting: Setting, program: Sequence[Word]) -> str | None:
        """What the job printed; None if it was native and ran out of patience."""
        line = self.line(build, setting, program)
        with subprocess.Popen(
            line, env=self.environment, cwd=self.staging, stdout=subprocess.PIPE, text=True
        ) as job:
            try:
                text, _ = job.communicate(timeout=None if setting.nodes else self.patience)
            except subprocess.TimeoutExpired:
                job.terminate()
                job.communicate()
                return None
        if job.returncode:
            raise SystemExit(f"failed: {shlex.join(map(str, program))} {setting.flags}\n{text}")
        return text

    def bench(self, build: Build, setting: Setting, pattern: str, *options: str) -> Figures:
        """One verified run of the program."""
        text = self.output(build, setting, self.command(build, pattern, *options))
        for written in self.destination.glob(f"{self.file.name}*"):
            written.unlink()
        if text is None:
            return Figures(seconds=math.inf, given=self.patience - START)
        return Figures(json.loads(text))

    def in_turns(self, jobs: Sequence[tuple[Build, Setting, Sequence[str]]]) -> list[Figures]:
        """Runs the jobs one after another, several times over. Slow ones run less often."""
        runs: list[list[Figures]] = [[] for _ in jobs]
        racer = replace(self)
        for _ in range(self.repeats):
            for done, (build, setting, arguments) in zip(runs, jobs):
                if (
                    setting.nodes in self.nodes
                    and (build.root / "bin" / self.program).exists()
                    and sum(figures["seconds"] for figures in done) < self.budget
                ):
                    began = time.monotonic()
                    done.append(
                        (racer if setting.races else self).bench(build, setting, *arguments)
                    )
                    if setting.races:
                        racer.patience = min(racer.patience, 1.5 * (time.monotonic() - began) + 1)
        return [medians(done) for done in runs]

    def measure(self, settings: Sequence[Setting], *arguments: str) -> Row:
        groups = [[(build, setting, arguments) for build in self.builds] for setting in settings]
        for group, setting in zip(groups, settings):
            if setting == BEST_NATIVE:
                group += [(b, ROMIO, arguments) for b in self.builds if b.is_open_mpi()]
        # Backwards, because ROMIO is the native that most often wins the race.
        results = self.in_turns([job for group in groups for job in group][::-1])
        return [[results.pop() for _ in group] for group in groups]

    def columns(self, *titles: str) -> list[str]:
        return [f"{title} {build.name}" for title in titles for build in self.builds]

    def native_columns(self) -> list[str]:
        romio = [f"ROMIO {build.name}" for build in self.builds if build.is_open_mpi()]
        return [*self.columns("Native"), *romio]


def medians(runs: Sequence[Figures]) -> Figures:
    finished = [run for run in runs if "given" not in run] or runs
    keys = finished[0] if finished else Figures()
    return Figures({key: statistics.median(run[key] for run in finished) for key in keys})


def agents(staging: Path) -> list[int]:
    """The agents whose staging directories lie under this one."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes().startswith(b"bbview\0agent\0" + bytes(staging)):
                found.append(int(process.name))
    return found


def known(values: Iterable[float]) -> list[float]:
    return [value for value in values if not math.isnan(value)] or [math.nan]


def mean(ratios: Iterable[float]) -> float:
    return statistics.geometric_mean(known(ratios))


def least(values: Iterable[float]) -> float:
    return min(known(values))


def fastest(builds: Sequence[Figures]) -> float:
    finished = [figures for figures in builds if "given" not in figures and figures] or builds
    return least(figures.seconds for figures in finished)


def milliseconds(row: Row, key: str = "seconds") -> list[float]:
    return [1e3 * figures[key] for builds in row for figures in builds]


def gains(row: Row, setting: int) -> list[float]:
    """Of each build, over the fastest native, which comes first in the row."""
    return [fastest(row[0]) / figures.seconds for figures in row[setting]]


def gain(row: Row, setting: int) -> float:
    return mean(gains(row, setting))


def cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    if math.isnan(value):
        return "-"
    return "gave up" if math.isinf(value) else f"{value:.3g}" if value < 1000 else f"{value:,.0f}"


def times(ratio: float) -> str:
    return "-" if not math.isfinite(ratio) else f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Prints Markdown, without the columns that have no figure."""
    body = [[cell(value) for value in row] for row in rows]
    if not body:
        return
    kept = [column for column in zip(header, *body) if set(column[1:]) != {"-"}]
    cells = [list(row) for row in zip(*kept)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n### {title}\n")
    for row in cells:
        print(
            "|", " | ".join(text.ljust(width) for text, width in zip(row, widths)), "|", flush=True
        )
