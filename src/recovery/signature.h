/* A signature: a modification time whose last digits follow from the inode. It tells every rank
 * that opens the file, at no cost and with nothing left on it, that part of a job has written it.
 * Any change to the file takes it off. A file system with coarse times holds none. */
#ifndef BBV_SIGNATURE_H
#define BBV_SIGNATURE_H

#include "base/base.h"

bool bbv_is_signed(uint64_t inode, int64_t mtime);
/* The first signed time after this one, which is about a millisecond later at most. */
int64_t bbv_signature_after(uint64_t inode, int64_t time);

#endif
