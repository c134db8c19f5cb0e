/* The build enables AVX2 for this file alone. */
#include "store/checksum_add.h"

void bbv_checksum_add_avx2(struct bbv_checksum *checksum, const void *slice, int64_t bytes)
{
    checksum_add(checksum, slice, bytes);
}
