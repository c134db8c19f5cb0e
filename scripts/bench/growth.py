"""How time, memory and messages grow with the work and with the ranks."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from runner import DEFAULT, NATIVE, Figures, Runner, Setting, table, times


@contextmanager
def agent_peak(staging: Path) -> Iterator[list[float]]:
    """Samples the peak resident memory, in MiB, of the agents that use a staging directory."""
    peak = [0.0]
    over = threading.Event()

    def sample() -> None:
        while not over.wait(0.1):
            for process in Path("/proc").glob("[0-9]*"):
                with suppress(OSError, IndexError):
                    if (process / "cmdline").read_text().startswith(f"bbview\0agent\0{staging}"):
                        status = (process / "status").read_text()
                        peak[0] = max(peak[0], int(status.split("VmHWM:")[1].split()[0]) / 1024)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peak
    finally:
        over.set()
        sampler.join()


def own_memory(runner: Runner, pattern: str, *options: str) -> float:
    """The peak of the same program with the library not there, in KiB."""
    local = replace(runner, destination=runner.staging, patience=600)
    return local.bench(runner.builds[-1], NATIVE, pattern, *options)["peak_kib"]


def staged(runner: Runner, pattern: str, *options: str) -> Figures:
    return runner.in_turns([(runner.builds[-1], DEFAULT, [pattern, *options])])[0]


def tenfold(runner: Runner) -> None:
    runner = replace(runner, shape=[], repeats=min(runner.repeats, 3))
    cases = {
        "bytes, from 64 MiB": "interleaved",
        "calls, from 1 million": "tiny",
        "view blocks, from 87,000": "mesh",
        "open files, from 100": "files",
    }
    rows: list[list[str | float]] = []
    for name, pattern in cases.items():
        small, large = (staged(runner, pattern, f"scale={scale}") for scale in (1, 10))
        growth = times(large["seconds"] / small["seconds"])
        peaks = [figures["peak_kib"] / 1024 for figures in (small, large)]
        rows.append([name, 1e3 * small["seconds"], 1e3 * large["seconds"], growth, *peaks])
    header = ["Ten times the", "Time", "Time after", "Growth", "Peak MiB", "Peak MiB after"]
    table(f"Growth, on {runner.builds[-1].name}", header, rows)


def extremes(runner: Runner) -> None:
    runner = replace(runner, shape=[], repeats=1)
    cases = {"8 GiB a rank": ("interleaved", 256), "10 million records": ("tiny", 10)}
    rows: list[list[str | float]] = []
    for name, (pattern, scale) in cases.items():
        with agent_peak(runner.staging) as agent:
            figures = staged(runner, pattern, f"scale={scale}")
        extra = (figures["peak_kib"] - own_memory(runner, pattern, "scale=0.01")) / 1024
        rows.append([name, figures["seconds"], figures["bytes"] / figures["seconds"] / 1e6])
        rows[-1] += [extra, agent[0]]
    header = ["", "Seconds", "MB/s", "Rank's MiB beyond native", "Agent's MiB"]
    table("Large jobs; memory includes mapped page cache", header, rows)


def more_ranks(runner: Runner) -> None:
    rows: list[list[str | float]] = []
    report = runner.staging / "report"
    for ranks in (2, 4, 8, 16, 32):
        many = replace(runner, ranks=ranks, shape=[], destination=runner.staging)
        arguments = ["records", f"scale={100.5 * 744 * ranks / 12 / 2**20}"]
        setting = Setting(2, ["--stage", "always", "--report", report])
        figures = many.bench(runner.builds[0], setting, *arguments)
        native = replace(many, patience=600).bench(runner.builds[0], NATIVE, *arguments)
        messages = json.loads(report.read_text().splitlines()[-1])["messages"]
        extra = (figures["peak_kib"] - native["peak_kib"]) / 1024
        rows.append([ranks, messages / ranks, messages / ranks / figures["calls"], extra])
    header = ["Ranks", "Messages a rank", "For each call", "MiB beyond native"]
    table("100 collective writes and a close, on two nodes", header, rows)
