/* How a wrapper of libbbview.so finds the call of libc's that it stands in front of. */
#ifndef BBV_NEXT_H
#define BBV_NEXT_H

#include "backend.h"

#include <dlfcn.h>
#include <stdatomic.h>

static inline void *bbv_find_next(_Atomic(void *) *known, const char *name)
{
    void *function = atomic_load_explicit(known, memory_order_relaxed);
    if (!function)
        *known = function = dlsym(RTLD_NEXT, name);
    return function;
}

#define NEXT(name) ((__typeof__(name) *)bbv_find_next(&next_##name, #name))

/* libc's call is looked up as the library is loaded. Only another library's constructor can come
 * earlier than that, and then does the looking up itself. */
#define DECLARE(Result, name, parameters)                                                          \
    BBV_EXPORT Result name parameters;                                                             \
    static _Atomic(void *) next_##name;                                                            \
    __attribute__((constructor)) static void find_##name(void)                                     \
    {                                                                                              \
        if (!NEXT(name))                                                                           \
            dlerror();                                                                             \
    }

#endif
