/* Between errno and MPI's error classes. */
#ifndef BBV_ERRORS_H
#define BBV_ERRORS_H

int bbv_error_class(int error);
/* A negative errno stays as it is. */
int bbv_error_of_code(int code);

#endif
