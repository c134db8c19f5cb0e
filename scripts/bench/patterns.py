"""The suites that run bbview-bench's patterns. Times are in milliseconds."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import replace

from chart import draw
from runner import (
    BURST,
    BURST_ON_TWO,
    DEFAULT,
    NATIVE,
    TWO_NODES,
    Figures,
    Runner,
    Setting,
    mean,
    table,
    times,
)

TEN = """contiguous interleaved records records-independent cyclic steps strided-independent blocks
    variables mesh""".split()
TIES = ["medium", "gaps", "synced", "read-back", "small-files"]
PASSED_ON_TWO_NODES = ["contiguous", "records-independent", "strided-independent"]
CALLS = """write write_at write_all write_at_all write_ordered iwrite iwrite_at iwrite_all
    iwrite_at_all write_all_begin write_at_all_begin write_ordered_begin""".split()

# For each setting, the figures of each build.
Row = list[list[Figures]]


def measure(runner: Runner, settings: Sequence[Setting], *arguments: str) -> Row:
    jobs = [(build, setting, arguments) for setting in settings for build in runner.builds]
    results = runner.in_turns(jobs)
    count = len(runner.builds)
    return [results[i : i + count] for i in range(0, len(results), count)]


def columns(runner: Runner, *titles: str) -> list[str]:
    return [f"{title} {build.name}" for title in titles for build in runner.builds]


def milliseconds(row: Row) -> list[float]:
    return [1e3 * figures["seconds"] for builds in row for figures in builds]


def gain(row: Row, setting: int) -> float:
    """Over the faster native MPI, which comes first in the row, as a mean over the builds."""
    faster = min(figures["seconds"] for figures in row[0])
    return mean(faster / figures["seconds"] for figures in row[setting])


def least_own_gain(row: Row, *settings: int) -> float:
    return min(
        native["seconds"] / staged["seconds"]
        for setting in settings
        for native, staged in zip(row[0], row[setting])
    )


def headline(runner: Runner) -> None:
    rows = {}
    floors = {}
    for name in TEN:
        rows[name] = measure(runner, [NATIVE, DEFAULT, BURST, TWO_NODES, BURST_ON_TWO], name)
        floor = (runner.builds[0], NATIVE, [name, f"floor={runner.staging}"])
        (floors[name],) = runner.in_turns([floor])
    table(
        "One node",
        ["Pattern", *columns(runner, "Native", "Default", "Burst"), "Floor", "Appends only"],
        (
            [name, *milliseconds(row[:3]), 1e3 * floor["seconds"], 1e3 * floor["before_close"]]
            for (name, row), floor in zip(rows.items(), floors.values())
        ),
    )
    table(
        "Two nodes",
        ["Pattern", *columns(runner, "Default", "Burst", "Burst landed")],
        (
            [name, *milliseconds(row[3:]), *(1e3 * figures["landed"] for figures in row[4])]
            for name, row in rows.items()
        ),
    )
    collective = [row for name, row in rows.items() if "independent" not in name]
    landed = mean(
        burst["landed"] / default["seconds"]
        for row in collective
        for default, burst in zip(row[3], row[4])
    )
    faster = [min(figures["seconds"] for figures in row[0]) for row in rows.values()]
    opening = [
        fastest / figures["opening"]
        for fastest, row in zip(faster, rows.values())
        for figures in row[2]
    ]
    summary = {
        "default, one node": mean(gain(row, 1) for row in rows.values()),
        "default, two nodes, collective patterns": mean(gain(row, 3) for row in collective),
        "burst, one node": mean(gain(row, 2) for row in rows.values()),
        "burst, two nodes": mean(gain(row, 4) for row in rows.values()),
        "the floor": mean(f / floor["seconds"] for f, floor in zip(faster, floors.values())),
        "nothing but MPI_File_open": mean(opening),
        "two nodes: time until a burst has landed, over the default's": landed,
    }
    table(
        "Against the faster MPI", ["Setting", "Mean"], ([k, times(v)] for k, v in summary.items())
    )
    if runner.chart:
        gains = {name: (gain(row, 1), gain(row, 2)) for name, row in rows.items()}
        runner.chart.write_text(draw(gains))


def computing(runner: Runner) -> None:
    runner = replace(runner, repeats=min(runner.repeats, 3))
    rows = {name: measure(runner, [NATIVE, DEFAULT], name, "compute=0.2") for name in TEN}
    overall = times(mean(gain(row, 1) for row in rows.values()))
    table(
        f"With 200 ms of computing between steps: {overall} the faster MPI",
        ["Pattern", *columns(runner, "Native", "Default"), "Gain"],
        ([name, *milliseconds(row), times(gain(row, 1))] for name, row in rows.items()),
    )


def against_own_mpi(runner: Runner, title: str, names: Sequence[str]) -> None:
    rows = {name: measure(runner, [NATIVE, DEFAULT, TWO_NODES], name) for name in names}
    table(
        title,
        ["Pattern", *columns(runner, "Native", "One node", "Two nodes"), "Worst"],
        ([name, *milliseconds(r), times(least_own_gain(r, 1, 2))] for name, r in rows.items()),
    )


def ties(runner: Runner) -> None:
    """Telling a tie from a loss takes more runs than showing a gain."""
    runner = replace(runner, repeats=3 * runner.repeats, budget=12)
    against_own_mpi(runner, "Where staging has little to win", PASSED_ON_TWO_NODES + TIES)


def local_destination(runner: Runner) -> None:
    local = replace(runner, destination=runner.staging, repeats=3 * runner.repeats)
    against_own_mpi(local, "The destination on the staging disk", TEN + TIES)


def overheads(runner: Runner) -> None:
    runner = replace(runner, shape=[], repeats=4 * runner.repeats + 1, budget=12)
    opens = measure(runner, [NATIVE, DEFAULT], "reopened")
    reads = measure(runner, [NATIVE, DEFAULT], "reading", "scale=8")
    first = measure(runner, [NATIVE, DEFAULT], "records", "scale=0.0002")
    (writes,) = measure(runner, [DEFAULT], "records-independent", f"stretch={1024.5 / 744}")
    per_write = [1e6 * (f["before_close"] - f["opening"]) / f["calls"] for f in writes]
    table(
        "Overheads",
        ["", *columns(runner, "Native", "Default")],
        [
            ["open and close, ms", *(time / 50 for time in milliseconds(opens))],
            ["a process's first file, of one small write a rank, ms", *milliseconds(first)],
            ["reading 128 MiB in 4 KiB calls, ms", *milliseconds(reads)],
            ["a staged 1 KiB write, with its copy, us", *("" for _ in writes), *per_write],
        ],
    )
    text = subprocess.check_output([runner.builds[0].root / "bin/bbview-copy-bench"], text=True)
    speeds = [json.loads(line) for line in text.splitlines()]
    table(
        "Gather and scatter, GB/s",
        ["Run, bytes", *(str(speed["run"]) for speed in speeds)],
        ([key, *(speed[key] for speed in speeds)] for key in ("memcpy", "gather", "scatter")),
    )


def write_calls(runner: Runner) -> None:
    runner = replace(runner, repeats=min(runner.repeats, 3))
    rows = {
        call: measure(runner, [NATIVE, DEFAULT, BURST], "records", "scale=0.1", f"call={call}")
        for call in CALLS
    }
    table(
        "Each write call, 1.2 MiB in 744-byte records",
        ["Call", *columns(runner, "Native", "Default", "Burst")],
        ([call, *milliseconds(row)] for call, row in rows.items()),
    )
