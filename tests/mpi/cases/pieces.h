/* What the cases of ordering, of the host process and of errors share: small writes, which the
 * default settings stage, and the variant that the test asks for. */
#ifndef TEST_PIECES_H
#define TEST_PIECES_H

#include "cases.h"

/* Ints of one rank in one piece; tests/support/scenes.py has the same number. */
#define WORDS 64

/* Whether $VARIANT has this word. */
bool variant(const char *word);

/* The case's file name with a number after it. The result lasts until the next call. */
const char *numbered(int number);

/* Collective. The pieces lie back to back, and make a sequence from `first`. */
int write_piece(MPI_File file, int piece, int first);

/* Collective. Writes a sequence that is staged whatever came before, and says how long it is. */
int stage_plenty(MPI_File file, int first);

/* Collective. Sets a view of every other element, whose short extents agents land only if they
 * must. */
void leave_gaps(MPI_File file, MPI_Datatype element);

void check_words(const int *found, int first, int count);

#endif
