"""The suites that run a simulation's output loop through HDF5, netCDF-4 and PnetCDF."""

from dataclasses import replace

from patterns import Cases
from runner import (
    BEST_NATIVE,
    DEFAULT,
    TWO_NODES,
    Runner,
    gain,
    gains,
    least,
    mean,
    milliseconds,
    table,
    times,
)

LOOPS = """hdf5-growing-collective netcdf-growing-collective hdf5-growing-independent
    hdf5-contiguous-independent netcdf-chunked-independent netcdf-contiguous-independent
    netcdf-contiguous-collective hdf5-contiguous-collective pnetcdf-growing-batched""".split()


def compare(runner: Runner, title: str, cases: Cases) -> None:
    """A case is the library, the loop and its options."""
    rows = {
        name: replace(runner, program=f"bbview-bench-{library}").measure(
            [BEST_NATIVE, DEFAULT, TWO_NODES], *arguments
        )
        for name, (library, *arguments) in runner.chosen(cases).items()
    }
    lines: list[list[str | float]] = [
        [name, *milliseconds(row), times(gain(row, 1)), times(gain(row, 2))]
        for name, row in rows.items()
    ]
    header = ["Output", *runner.native_columns(), *runner.columns("One node", "Two nodes")]
    if len(rows) > 1:
        blank = ["-"] * (len(header) - 1)
        means = (mean(gain(row, nodes) for row in rows.values()) for nodes in (1, 2))
        minima = (least(least(gains(row, nodes)) for row in rows.values()) for nodes in (1, 2))
        lines += [["mean", *blank, *map(times, means)], ["least", *blank, *map(times, minima)]]
    table(title, [*header, "Gain on one", "Gain on two"], lines)


def loops(runner: Runner) -> None:
    cases = {name: name.split("-", 1) for name in LOOPS}
    compare(runner, "12 variables of 20 KB a rank for 40 steps, against the fastest native", cases)


def record_variables(runner: Runner) -> None:
    sizes = {"small": (0.04, 4), "medium": (1, 1), "large": (25, 0.25)}
    cases = {
        f"{name}-{access}": ["pnetcdf", f"growing-{access}", f"stretch={stretch}", f"scale={scale}"]
        for name, (stretch, scale) in sizes.items()
        for access in ("batched", "collective")
    }
    compare(runner, "PnetCDF records of 800 bytes, 20 KB and 500 KB a rank", cases)
    print("\nOver native MPI-IO: Debian's and conda-forge's PnetCDF lack their burst buffer.")
