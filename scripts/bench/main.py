"""Times native MPI-IO and libbbview in turns, verifies every file, and prints Markdown tables."""

import argparse
import os
import tempfile
from pathlib import Path

import growth
import patterns
import programs
from runner import Build, Runner

SUITES = {
    "patterns": patterns.headline,
    "computing": patterns.computing,
    "ties": patterns.ties,
    "local": patterns.local_destination,
    "overheads": patterns.overheads,
    "calls": patterns.write_calls,
    "programs": programs.real_programs,
    "growth": growth.tenfold,
    "extremes": growth.extremes,
    "ranks": growth.more_ranks,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"all, or some of: {', '.join(SUITES)}")
    add("--dir", type=Path, default=os.environ.get("SHARED1"), help="the destination")
    add("--staging", type=Path, default=os.environ.get("BBVIEW_DIR"), help="a node-local directory")
    add("--build", type=Path, action="append", required=True, help="a build directory; repeatable")
    add("--repeats", type=int, default=5, help="runs of which the median is taken")
    add("--patience", type=float, default=25, help="seconds after which a native run is given up")
    add("--scale", type=float, default=1, help="multiplies the patterns' file sizes")
    add("--stretch", type=float, default=1, help="multiplies the patterns' run lengths")
    add("--chart", type=Path, help="where the patterns suite draws its SVG chart")
    options = parser.parse_args()
    names = list(SUITES) if options.suites == ["all"] else options.suites or ["patterns"]
    if unknown := set(names) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")

    with (
        tempfile.TemporaryDirectory(prefix="bbview-bench.", dir=options.dir) as destination,
        tempfile.TemporaryDirectory(prefix="bbview-bench.", dir=options.staging) as staging,
    ):
        runner = Runner(
            builds=[Build.at(root) for root in options.build],
            destination=Path(destination).resolve(),
            staging=Path(staging).resolve(),
            repeats=options.repeats,
            patience=options.patience,
            shape=[f"scale={options.scale}", f"stretch={options.stretch}"],
            chart=options.chart,
        )
        for name in names:
            SUITES[name](runner)


if __name__ == "__main__":
    main()
