/* The MPI calls as libbbview.so exports them. It knows no MPI's types, and need not: each of these
 * calls has at most six arguments, all integers or pointers, which are handed on as they came. */
#include "base/text.h"
#include "route.h"

_Static_assert(sizeof(intptr_t) == sizeof(int64_t), "an offset must fit one argument register");

/* A linker that drops unused libraries would drop the MPI from a program whose every call is
 * defined here. This undefined symbol keeps it. Nothing refers to it, so the loader never looks for
 * it. */
__asm__(".globl PMPI_Comm_rank");

/* MPI_ERR_OTHER, or in MPICH's family MPI_ERR_INTERN. */
#define FAILED 16

#define PARAMETERS intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f
#define CALLER __builtin_return_address(0)

static int hand_on(void *function, const char *name, PARAMETERS)
{
    if (function)
        return ((int (*)(PARAMETERS))function)(a, b, c, d, e, f);
    bbv_say(BBV_WARN, "%s fails, because the program has loaded no MPI that has it", name);
    return FAILED;
}

/* Fortran bindings call the PMPI names, and so does a tool that stands in front of this library. */
#define DEFINE_AS(symbol, route)                                                                   \
    BBV_EXPORT int exported_##symbol(PARAMETERS) __asm__(#symbol);                                 \
    int exported_##symbol(PARAMETERS)                                                              \
    {                                                                                              \
        const char *name = #symbol;                                                                \
        return hand_on(route, name, a, b, c, d, e, f);                                             \
    }
#define DEFINE_ROUTED(call, route) DEFINE_AS(MPI_##call, route) DEFINE_AS(PMPI_##call, route)
#define DEFINE(call, ...) DEFINE_ROUTED(call, bbv_route(BBV_CALL_##call, name, CALLER))

BBV_DATA_CALLS(DEFINE)
BBV_END_CALLS(DEFINE)
BBV_OTHER_CALLS(DEFINE)

/* A program that looks whether its MPI has large counts, as mpi4py does, finds them here. So on an
 * MPI without them, a count that fits goes to the plain call. */
static void *route_large(enum bbv_call_number call, const char *name, const char *plain,
                         intptr_t count, const void *caller)
{
    void *function = bbv_route(call, name, caller);
    return function || count != (int)count ? function : bbv_route(call - 1, plain, caller);
}

#define COUNT_EXPLICIT d
#define COUNT_INDIVIDUAL c
#define COUNT_SHARED c
#define DEFINE_LARGE(call, DIRECTION, POINTER, ...)                                                \
    DEFINE_ROUTED(call##_c,                                                                        \
                  route_large(BBV_CALL_##call##_c, name, "PMPI_" #call, COUNT_##POINTER, CALLER))

BBV_DATA_CALLS(DEFINE_LARGE)
