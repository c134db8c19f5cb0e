"""Starts two-rank jobs natively or through libbbview, and takes medians of what they print."""

import json
import math
import os
import statistics
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Figures = dict[str, float]
Word = str | int | float | Path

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


@dataclass(frozen=True)
class Setting:
    """How a job is started. With no nodes it runs natively."""

    nodes: int = 0
    flags: Sequence[Word] = ()


NATIVE = Setting()
DEFAULT = Setting(1)
TWO_NODES = Setting(2)
BURST = Setting(1, ["--mode", "burst"])
BURST_ON_TWO = Setting(2, ["--mode", "burst", "--consistency", "mpi"])


@dataclass
class Runner:
    builds: Sequence[Build]
    destination: Path
    staging: Path
    repeats: int
    patience: float
    shape: Sequence[str] = ()
    chart: Path | None = None
    ranks: int = 2
    budget: float = 2  # seconds of timed calls, after which a job is not repeated
    environment: dict[str, str] = field(default_factory=lambda: os.environ | ENVIRONMENT)

    def line(self, build: Build, setting: Setting, program: Sequence[Word]) -> list[str]:
        nodes = max(setting.nodes, 1)
        line: list[Word] = [build.launcher]
        for node in range(nodes):
            line += ["-n", self.ranks // nodes]
            if setting.nodes:
                line += [build.root / "bin/bbview", "run", "--dir", self.staging / f"node{node}"]
            line += [*setting.flags, *program, ":"]
        return [str(word) for word in line[:-1]]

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
            raise SystemExit(f"failed: {line}\n{text}")
        return text

    def bench(self, build: Build, setting: Setting, pattern: str, *options: str) -> Figures:
        """One verified run of bbview-bench. Every figure is infinite if it did not finish."""
        file = self.destination / "bench.dat"
        program: list[Word] = [
            build.root / "bin/bbview-bench",
            pattern,
            file,
            *self.shape,
            *options,
        ]
        text = self.output(build, setting, program)
        for written in self.destination.glob("bench.dat*"):
            written.unlink()
        figures: Figures = json.loads(text) if text else {"seconds": math.inf}
        return figures

    def in_turns(self, jobs: Sequence[tuple[Build, Setting, Sequence[str]]]) -> list[Figures]:
        """Runs the jobs one after another, several times over. Slow ones run less often."""
        runs: list[list[Figures]] = [[] for _ in jobs]
        for _ in range(self.repeats):
            for done, (build, setting, arguments) in zip(runs, jobs):
                if sum(figures["seconds"] for figures in done) < self.budget:
                    done.append(self.bench(build, setting, *arguments))
        return [{key: statistics.median(r[key] for r in done) for key in done[0]} for done in runs]


def mean(ratios: Iterable[float]) -> float:
    return statistics.geometric_mean(ratios)


def cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return "gave up" if math.isinf(value) else f"{value:.3g}" if value < 1000 else f"{value:,.0f}"


def times(ratio: float) -> str:
    return "-" if math.isinf(ratio) else f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Prints Markdown."""
    cells = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n### {title}\n")
    for row in cells:
        print(
            "|", " | ".join(text.ljust(width) for text, width in zip(row, widths)), "|", flush=True
        )
