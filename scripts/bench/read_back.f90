! bbview-bench-fortran read-all FILE writes 16 MiB in records that the ranks take in turns, reads
! the file back in long pieces before closing it, and prints the slowest rank's times as JSON.
program read_back
  use mpi_f08
  implicit none
  integer, parameter :: length = 2048, records = 1024, pieces = 8
  integer, parameter :: piece = length * records / pieces
  type(MPI_File) :: file
  integer :: rank, ranks, record, i, values(length)
  integer, allocatable :: found(:, :)
  integer(kind=MPI_OFFSET_KIND) :: at
  character(len=4096) :: path
  double precision :: seconds(2)

  call get_command_argument(2, path)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL)
  allocate (found(piece, 0:pieces - 1), source=-1)
  call MPI_Barrier(MPI_COMM_WORLD)
  seconds(1) = MPI_Wtime()
  call MPI_File_open(MPI_COMM_WORLD, trim(path), MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, &
                     file)
  do record = 0, records - 1
    at = (record * ranks + rank) * length
    values = [(int(at) + i, i = 0, length - 1)]
    call MPI_File_write_at(file, 4 * at, values, length, MPI_INTEGER, MPI_STATUS_IGNORE)
  end do
  call MPI_Barrier(MPI_COMM_WORLD)
  seconds(2) = MPI_Wtime()
  do i = 0, pieces - 1
    at = (rank * pieces + i) * piece
    call MPI_File_read_at(file, 4 * at, found(:, i), piece, MPI_INTEGER, MPI_STATUS_IGNORE)
  end do
  seconds(2) = MPI_Wtime() - seconds(2)
  call MPI_File_close(file)
  seconds(1) = MPI_Wtime() - seconds(1)
  do i = 0, pieces * piece - 1
    if (found(mod(i, piece) + 1, i / piece) /= rank * pieces * piece + i) error stop 'wrong value'
  end do
  call MPI_Allreduce(MPI_IN_PLACE, seconds, 2, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD)
  if (rank == 0) print '(2(a, es12.5), a)', '{"seconds":', seconds(1), ', "act":', seconds(2), '}'
  call MPI_Finalize()
end program
