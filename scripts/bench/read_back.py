#!/usr/bin/python3
"""bbview-bench-h5py read-all FILE writes 16 MiB in rows that the ranks take in turns, reads the
dataset back before closing it, and prints the slowest rank's times as JSON."""

import array
import json
import sys

import h5py  # type: ignore
from mpi4py import MPI

ROWS, COLUMNS = 1024, 1024

world = MPI.COMM_WORLD
rows = ROWS * world.size
whole = array.array("d", range(rows * COLUMNS))
world.Barrier()
began = MPI.Wtime()
with h5py.File(sys.argv[2], "w", driver="mpio", comm=world) as file:
    field = file.create_dataset("field", (rows, COLUMNS), dtype="f8")
    for row in range(world.rank, rows, world.size):
        field[row] = whole[row * COLUMNS : (row + 1) * COLUMNS]
    world.Barrier()
    written = MPI.Wtime()
    first = world.rank * ROWS
    found = field[first : first + ROWS]
    read = MPI.Wtime()
times = {"seconds": MPI.Wtime() - began, "act": read - written}
assert found.tobytes() == whole[first * COLUMNS : (first + ROWS) * COLUMNS].tobytes()
slowest = {key: world.allreduce(value, MPI.MAX) for key, value in times.items()}
if world.rank == 0:
    print(json.dumps(slowest))
