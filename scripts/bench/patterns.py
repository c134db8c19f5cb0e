"""The suites that run bbview-bench's patterns. Times are in milliseconds."""

import json
import math
import subprocess
from collections.abc import Sequence
from dataclasses import replace

from chart import draw
from runner import (
    BEST_NATIVE,
    BURST,
    BURST_ON_TWO,
    DEFAULT,
    NATIVE,
    TWO_NODES,
    Figures,
    Row,
    Runner,
    Setting,
    fastest,
    gain,
    known,
    least,
    mean,
    milliseconds,
    table,
    times,
)

TEN = """contiguous interleaved records records-independent cyclic steps strided-independent blocks
    variables mesh""".split()
TIES = ["medium", "gaps", "synced", "read-back", "small-files"]
TINY_RECORDS = ["records", "records-independent"]
CALLS = """write write_at write_all write_at_all write_ordered iwrite iwrite_at iwrite_all
    iwrite_at_all write_all_begin write_at_all_begin write_ordered_begin""".split()


# For each row's name, a pattern and its options.
Cases = dict[str, list[str]]


def plain(names: Sequence[str], *options: str) -> Cases:
    return {name: [name, *options] for name in names}


def rows_of(runner: Runner, settings: Sequence[Setting], cases: Cases) -> dict[str, Row]:
    return {name: runner.measure(settings, *case) for name, case in runner.chosen(cases).items()}


def floor_of(runner: Runner, *arguments: str) -> Figures:
    job = (runner.builds[-1], NATIVE, [*arguments, f"floor={runner.staging}"])
    return replace(runner, nodes=[0], patience=600).in_turns([job])[0]


def slowdown(row: Row, setting: int, base: int) -> float:
    return mean(one.seconds / other.seconds for one, other in zip(row[setting], row[base]))


def headline(runner: Runner) -> None:
    rows = rows_of(runner, [BEST_NATIVE, DEFAULT, TWO_NODES, BURST, BURST_ON_TWO], plain(TEN))
    floors = {name: floor_of(runner, name) for name in rows}
    table(
        "Native, and the floor",
        ["Pattern", *runner.native_columns(), "Floor", "Appends only"],
        (
            [name, *milliseconds(row[:1]), 1e3 * floor["seconds"], 1e3 * floor["before_close"]]
            for (name, row), floor in zip(rows.items(), floors.values())
        ),
    )
    table(
        "The default mode",
        ["Pattern", *runner.columns("One node", "Two nodes"), "Gain on one", "Gain on two"],
        (
            [name, *milliseconds(r[1:3]), times(gain(r, 1)), times(gain(r, 2))]
            for name, r in rows.items()
        ),
    )
    table(
        "Burst mode",
        ["Pattern", *runner.columns("One node", "Two nodes", "Landed from two")],
        ([name, *milliseconds(r[3:]), *milliseconds(r[4:], "landed")] for name, r in rows.items()),
    )
    every = rows.values()
    summary = {
        "default, one node": mean(gain(row, 1) for row in every),
        "default, two nodes": mean(gain(row, 2) for row in every),
        "burst, one node": mean(gain(row, 3) for row in every),
        "burst, two nodes": mean(gain(row, 4) for row in every),
        "the floor": mean(fastest(row[0]) / floors[name].seconds for name, row in rows.items()),
        "nothing but MPI_File_open": mean(
            fastest(row[0]) / figures["opening"] for row in every for figures in row[3]
        ),
        "a burst's time on two nodes, over that on one": mean(slowdown(row, 4, 3) for row in every),
        "two nodes: time until a burst has landed, over the default's": mean(
            burst["landed"] / default.seconds
            for row in every
            for default, burst in zip(row[2], row[4])
        ),
    }
    table(
        "Against the fastest native",
        ["Setting", "Mean"],
        ([name, times(ratio)] for name, ratio in summary.items() if not math.isnan(ratio)),
    )
    if runner.chart:
        runner.chart.write_text(draw({name: (gain(r, 1), gain(r, 3)) for name, r in rows.items()}))


def computing(runner: Runner) -> None:
    runner = replace(runner, repeats=min(runner.repeats, 3))
    names = [name for name in TEN if name not in TINY_RECORDS]
    rows = rows_of(runner, [BEST_NATIVE, DEFAULT], plain(names, "compute=0.2"))
    overall = times(mean(gain(row, 1) for row in rows.values()))
    table(
        f"With 200 ms of computing between steps: {overall} the fastest native",
        ["Pattern", *runner.native_columns(), *runner.columns("Default"), "Gain"],
        ([name, *milliseconds(row), times(gain(row, 1))] for name, row in rows.items()),
    )


def beside_appends(runner: Runner, *arguments: str) -> tuple[Figures, Row]:
    """The fastest plain appends, and the bursts. Appends go before each burst, because a virtual
    machine is slow to hand out memory that it has not used for some seconds."""
    appending = (runner.builds[-1], NATIVE, [*arguments, f"appends={runner.staging}"])
    bursts = [(b, setting, arguments) for setting in (BURST, BURST_ON_TWO) for b in runner.builds]
    jobs = [job for burst in bursts for job in (appending, burst)]
    results = replace(runner, nodes=[0, *runner.nodes], patience=600).in_turns(jobs)
    appends, staged = results[::2], results[1::2]
    count = len(runner.builds)
    return min(appends, key=lambda figures: figures.seconds), [staged[:count], staged[count:]]


def large_bursts(runner: Runner) -> None:
    cases = {
        "interleaved": ["interleaved", "scale=16"],
        "cyclic": ["cyclic", "scale=16"],
        "blocks": ["blocks", "scale=8"],
        "variables": ["variables", "scale=8"],
        "mesh-series": ["mesh-series", "scale=16"],
    }
    lines: list[list[str | float]] = []
    ratios = []
    for name, case in runner.chosen(cases).items():
        appends, row = beside_appends(runner, *case)
        over = [mean(figures.seconds / appends.seconds for figures in builds) for builds in row]
        ratios.append([*over, slowdown(row, 1, 0)])
        lines.append([name, appends["bytes"] / 2**20, 1e3 * appends.seconds, *milliseconds(row)])
        lines[-1] += map(times, ratios[-1])
    header = ["Pattern", "MiB", "Appends", *runner.columns("One node", "Two nodes")]
    if ratios:
        lines.append(["mean", *["-"] * (len(header) - 1), *(times(mean(c)) for c in zip(*ratios))])
    header += ["One over appends", "Two over appends", "Two over one"]
    table("Large files in burst mode, from open to close", header, lines)


def against_own_mpi(
    runner: Runner, title: str, cases: Cases, one: Setting = DEFAULT, two: Setting = TWO_NODES
) -> None:
    rows = rows_of(runner, [NATIVE, one, two], cases)
    worst = {
        name: least(n.seconds / f.seconds for builds in row[1:] for n, f in zip(row[0], builds))
        for name, row in rows.items()
    }
    table(
        f"{title}: at worst {times(least(worst.values()))} the same MPI",
        ["Pattern", *runner.columns("Native", "One node", "Two nodes"), "Worst", "Slowest act"],
        (
            [
                name,
                *milliseconds(row),
                times(worst[name]),
                max(known(milliseconds(row[1:], "act"))) or "-",
            ]
            for name, row in rows.items()
        ),
    )


def ties(runner: Runner) -> None:
    """Telling a tie from a loss takes more runs than showing a gain."""
    runner = replace(runner, repeats=3 * runner.repeats, budget=12)
    against_own_mpi(runner, "Where staging has little to win", plain(["contiguous", *TIES]))


def local_destination(runner: Runner) -> None:
    local = replace(runner, destination=runner.staging, repeats=3 * runner.repeats)
    against_own_mpi(local, "The destination on the staging disk", plain(TEN + TIES))


def afterwards(runner: Runner) -> None:
    local = replace(runner, destination=runner.staging)
    acts = {f"then-{act}": ["fine", f"then={act}"] for act in ("read", "write", "stat")}
    # OMPIO makes a request for each run, and a few seconds are enough to show it.
    brief = replace(runner, patience=runner.patience / 3)
    against_own_mpi(brief, "One small act after a write of 64-byte runs", acts)
    ageing = [Setting(nodes, ["--max-age", 1]) for nodes in (1, 2)]
    waiting = {"then-age": ["fine", "compute=1.5"]}
    against_own_mpi(brief, "The same write outlives the age limit", waiting, *ageing)
    modes = {"safe": [DEFAULT, TWO_NODES], "burst": [BURST, BURST_ON_TWO]}
    for place, where, count in [(runner, "shared", 30), (local, "local", 1200)]:
        for mode, settings in modes.items():
            files = {
                f"files-in-turn-{where}-{mode}": ["small-files", f"scale={count / 30}"],
                f"files-at-once-{where}-{mode}": ["files", f"scale={count / 100}"],
            }
            against_own_mpi(place, f"{count:,} small files, {where}, {mode}", files, *settings)
        sparse = {f"{name}-{where}": [name] for name in ("sparse", "sparse-independent")}
        against_own_mpi(place, f"8-byte writes 16 MiB apart, {where}", sparse)


def overheads(runner: Runner) -> None:
    runner = replace(runner, shape=[], repeats=4 * runner.repeats + 1, budget=12)
    opens = runner.measure([NATIVE, DEFAULT], "reopened")
    reads = runner.measure([NATIVE, DEFAULT], "reading", "scale=8")
    first = runner.measure([NATIVE, DEFAULT], "records", "scale=0.0002")
    (writes,) = runner.measure([DEFAULT], "records-independent", f"stretch={1024.5 / 744}")
    per_write = [1e6 * (f["before_close"] - f["opening"]) / f["calls"] for f in writes]
    table(
        "Overheads",
        ["", *runner.columns("Native", "Default")],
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
    cases = {call: ["records", "scale=0.1", f"call={call}"] for call in CALLS}
    rows = rows_of(runner, [NATIVE, DEFAULT, BURST], cases)
    table(
        "Each write call, 1.2 MiB in 744-byte records",
        ["Call", *runner.columns("Native", "Default", "Burst")],
        ([call, *milliseconds(row)] for call, row in rows.items()),
    )
