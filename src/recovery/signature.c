#include "recovery/signature.h"

#include "store/format.h"

#define PERIOD (INT64_C(1) << 20)

/* It is odd, so that no rounded time has it by chance. */
static int64_t digits_of(uint64_t inode)
{
    return (int64_t)(XXH3_64bits(&inode, sizeof inode) % PERIOD) | 1;
}

bool bbv_is_signed(uint64_t inode, int64_t mtime)
{
    return mtime % PERIOD == digits_of(inode);
}

int64_t bbv_signature_after(uint64_t inode, int64_t time)
{
    int64_t signature = bbv_round_down(time, PERIOD) + digits_of(inode);
    return signature > time ? signature : signature + PERIOD;
}
