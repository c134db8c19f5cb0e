"""Times native MPI-IO and libbbview in turns, verifies every file, and prints Markdown tables."""

import argparse
import os
import tempfile
from pathlib import Path

import growth
import libraries
import patterns
import programs
import staged
from runner import Build, Runner

SUITES = {
    "libraries": libraries.loops,
    "pnetcdf": libraries.record_variables,
    "patterns": patterns.headline,
    "computing": patterns.computing,
    "burst": patterns.large_bursts,
    "afterwards": patterns.afterwards,
    "drain": staged.drain_and_read_back,
    "ties": patterns.ties,
    "local": patterns.local_destination,
    "overheads": patterns.overheads,
    "calls": patterns.write_calls,
    "programs": programs.real_programs,
    "growth": growth.tenfold,
    "extremes": growth.extremes,
    "ranks": growth.more_ranks,
    "nodes": growth.more_nodes,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"all, or some of: {', '.join(SUITES)}")
    add("--dir", type=Path, default=os.environ.get("SHARED1"), help="the destination")
    add("--staging", type=Path, default=os.environ.get("BBVIEW_DIR"), help="a node-local directory")
    add("--build", type=Path, action="append", required=True, help="a build directory; repeatable")
    add("--repeats", type=int, default=5, help="runs of which the median is taken")
    add("--patience", type=float, default=9, help="seconds after which a native run is given up")
    add("--scale", type=float, default=1, help="multiplies the patterns' file sizes")
    add("--stretch", type=float, default=1, help="multiplies the patterns' run lengths")
    add("--only", action="append", metavar="GLOB", help="run the rows of this name; repeatable")
    add("--only-bbview", action="store_true", help="leave out the native runs")
    add("--nodes", type=int, choices=(1, 2), help="leave out the runs on the other number of nodes")
    add("--verbose", action="store_true", help="print each job's command line")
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
            only=options.only or ["*"],
            nodes=[0] * (not options.only_bbview) + ([options.nodes] if options.nodes else [1, 2]),
            verbose=options.verbose,
        )
        for name in names:
            SUITES[name](runner)


if __name__ == "__main__":
    main()
