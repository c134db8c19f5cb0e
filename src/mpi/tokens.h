/* A descriptor leaves no trace that another process could find. So part of a job stages a file only
 * if the file bears a token, which any other rank that opens it takes off:
 *
 * - the sticky bit, from the moment that MPI creates the file until it has a marker;
 * - a signature, from one such handle's close to the next.
 *
 * The handle marks the file and then looks for the token; the other rank takes the token off and
 * then looks for markers. Nothing here allocates or locks. */
#ifndef BBV_TOKENS_H
#define BBV_TOKENS_H

#include "base/descriptor.h"

/* Until it is called with NULL, a file that this thread creates under that name is sticky. */
void bbv_token_expect(const char *name);
/* Whether the file was sticky. It no longer is. */
bool bbv_token_take_sticky(int fd, const struct bbv_glance *glance);

/* This process's own descriptors leave its team's signature alone, since the team's next handle
 * finds them. It remembers as many files as it has room for. */
#define BBV_NO_TEAM INT64_C(-1)
void bbv_token_remember(struct bbv_identity identity, int64_t signature, int64_t team);
bool bbv_token_is_teams(const struct bbv_glance *glance, int64_t team);
/* Whether a handle of this process may have signed the file, or be about to. */
void bbv_token_note_claim(struct bbv_identity identity);
bool bbv_token_claimed_before(struct bbv_identity identity);

/* Whether a descriptor of this process would have to take a token off. */
bool bbv_token_in_the_way(const struct bbv_glance *glance);
/* Does so, and returns whether there was one. */
bool bbv_token_take_off(int fd);

#endif
