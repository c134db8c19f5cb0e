! records FILE COUNT: the ranks write COUNT records of 186 integers each, in turns, through one of
! the three bindings. The file is 0, 1, 2, and so on.
program records
#if defined(USE_F08)
  use mpi_f08
  implicit none
  type(MPI_File) :: file
#elif defined(USE_MODULE)
  use mpi
  implicit none
  integer :: file
#else
  implicit none
  include 'mpif.h'
  integer :: file
#endif
  integer, parameter :: length = 186
  integer :: rank, ranks, code, count, record, i, values(length)
  integer(kind=MPI_OFFSET_KIND) :: at, size
  character(len=4096) :: path, word
  double precision :: began

  call get_command_argument(1, path)
  call get_command_argument(2, word)
  read (word, *) count
  call MPI_Init(code)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, code)
  began = MPI_Wtime()
  call MPI_File_open(MPI_COMM_WORLD, trim(path), MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, &
                     file, code)
  call MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL, code)
  at = 0
  call MPI_File_set_view(file, at, MPI_INTEGER, MPI_INTEGER, 'native', MPI_INFO_NULL, code)
  do record = 0, count - 1
    at = (record * ranks + rank) * length
    values = [(int(at) + i, i = 0, length - 1)]
    call MPI_File_seek(file, at, MPI_SEEK_SET, code)
    call MPI_File_write_all(file, values, length, MPI_INTEGER, MPI_STATUS_IGNORE, code)
  end do
  call MPI_Barrier(MPI_COMM_WORLD, code)
  call MPI_File_get_size(file, size, code)
  if (size /= 4 * length * count * ranks) error stop 'wrong size'
  call MPI_File_close(file, code)
  if (rank == 0) print '(a, f12.6)', 'seconds ', MPI_Wtime() - began
  call MPI_Finalize(code)
end program
