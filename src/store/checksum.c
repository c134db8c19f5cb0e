#include "store/checksum_add.h"

void bbv_checksum_add(struct bbv_checksum *checksum, const void *slice, int64_t bytes)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        bbv_checksum_add_avx2(checksum, slice, bytes);
        return;
    }
#endif
    checksum_add(checksum, slice, bytes);
}
