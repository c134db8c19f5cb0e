"""strided_view.py FILE ROWS: mpi4py writes columns of an array; the file is 0, 1, 2, and so on."""

import sys

import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
rows, columns = int(sys.argv[2]), 70
whole = numpy.arange(rows * columns * world.size, dtype="i4").reshape(rows, -1)
mine = whole[:, world.rank * columns : (world.rank + 1) * columns].copy()
view = MPI.INT.Create_subarray(whole.shape, mine.shape, (0, world.rank * columns)).Commit()
began = MPI.Wtime()
file = MPI.File.Open(world, sys.argv[1], MPI.MODE_CREATE | MPI.MODE_WRONLY)
file.Set_view(0, MPI.INT, view)
file.Write_all(mine)
file.Close()
if world.rank == 0:
    print("seconds", MPI.Wtime() - began)
