"""rows_h5py.py FILE ROWS collective|independent: h5py writes a dataset a row for each rank at a
time, and reopens the file through POSIX right after closing it."""

import contextlib
import sys

import h5py
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
rows = int(sys.argv[2]) * world.size
whole = numpy.arange(rows * 600, dtype="f8").reshape(rows, -1)
began = MPI.Wtime()
with h5py.File(sys.argv[1], "w", driver="mpio", comm=world) as file:
    field = file.create_dataset("field", whole.shape, dtype="f8")
    field.attrs["unit"] = numpy.bytes_("K")
    with field.collective if sys.argv[3] == "collective" else contextlib.nullcontext():
        for row in range(world.rank, rows, world.size):
            field[row] = whole[row]
if world.rank == 0:
    print("seconds", MPI.Wtime() - began)
with h5py.File(sys.argv[1], "r") as file:
    assert (file["field"][:] == whole).all()
    assert file["field"].attrs["unit"] == b"K"
