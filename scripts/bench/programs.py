"""Real programs, each of which checks its file or has it compared with the native one."""

import re
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from runner import BURST, DEFAULT, NATIVE, Build, Runner, Setting, Word, known, table

SOURCES = Path(__file__).resolve().parents[2] / "tests/programs"
DEBIAN_PYTHON = "/usr/bin/python3"


def commands(build: Build, file: Path) -> dict[str, Sequence[Word]]:
    tests = build.root / "tests"
    found: dict[str, Sequence[Word]] = {
        "Fortran, 2,000 records a rank": [tests / "records_F08", file, 2000],
        "HDF5 collective, 200 datasets": [tests / "use_hdf5", "timed", file],
        "HDF5 independent, 200 datasets": [tests / "use_hdf5", "timed-independent", file],
    }
    if (tests / "use_pnetcdf").exists():
        h5py: list[Word] = [DEBIAN_PYTHON, SOURCES / "rows_h5py.py", file, 1000]
        lammps: list[Word] = ["lmp", "-in", SOURCES / "melt.lammps", "-log", "none"]
        found |= {
            "PnetCDF, 300 variables": [tests / "use_pnetcdf", "plain", file, 300],
            "h5py collective, 2,000 rows": [*h5py, "collective"],
            "h5py independent, 2,000 rows": [*h5py, "independent"],
            "mpi4py, one strided write": [DEBIAN_PYTHON, SOURCES / "strided_view.py", file, 10000],
            "LAMMPS, 10 dumps": [*lammps, "-var", "side", 20, "-var", "out", file],
        }
    return found


def run_once(runner: Runner, build: Build, setting: Setting, command: Sequence[Word]) -> float:
    text = runner.output(build, setting, command)
    # LAMMPS gives the slowest rank's time for output as the third figure of that line.
    found = re.search(r"^ ?seconds +(\S+)|^Output +\|.*?\|.*?\| *(\S+)", text or "", re.M)
    return 1e3 * float(found[1] or found[2]) if found else float("inf")


def real_programs(runner: Runner) -> None:
    file = runner.destination / "program.mpiio"
    rows: list[list[str | float]] = []
    for build in runner.builds:
        for name, command in runner.chosen(commands(build, file)).items():
            runs: list[list[float]] = [[], [], []]
            contents = set()
            for _ in range(min(runner.repeats, 3)):
                for done, setting in zip(runs, [NATIVE, DEFAULT, BURST]):
                    if setting.nodes in runner.nodes and (not done or done[0] < 2000):
                        done.append(run_once(runner, build, setting, command))
                        if done[-1] < float("inf"):
                            contents.add(file.read_bytes())
                        file.unlink(missing_ok=True)
            # HDF5 puts the time in its files, and those programs read their data back instead.
            if len(contents) > 1 and "5" not in name:
                sys.exit(f"{name}: the files differ")
            rows.append([name, build.name, *(statistics.median(known(done)) for done in runs)])
    table("Real programs", ["Program", "MPI", "Native", "Default", "Burst"], rows)
