#include "mpi/tokens.h"

#include "mpi/entry.h"
#include "mpi/process.h"
#include "recovery/signature.h"

#include <string.h>
#include <sys/stat.h>

static _Thread_local const char *expected;

void bbv_token_expect(const char *name)
{
    expected = name;
}

static bool ends_with(const char *text, char separator, const char *end)
{
    ptrdiff_t before = (ptrdiff_t)strlen(text) - (ptrdiff_t)strlen(end);
    return before >= 0 && !strcmp(text + before, end) && (!before || text[before - 1] == separator);
}

/* MPI may take a prefix off the name, or put the directory before it. */
unsigned bbv_mode_to_add(const char *path)
{
    return expected && path && (ends_with(expected, ':', path) || ends_with(path, '/', expected))
               ? S_ISVTX
               : 0;
}

static bool is_sticky(const struct bbv_glance *glance)
{
    return S_ISREG(glance->mode) && glance->mode & S_ISVTX;
}

bool bbv_token_take_sticky(int fd, const struct bbv_glance *glance)
{
    return is_sticky(glance) && !chmod(bbv_alias_of(fd).text, glance->mode & ~(uint32_t)S_ISVTX);
}

/* A set of hashes that forgets, which only makes a file pass through. */
static _Atomic uint64_t memory[16384];

static uint64_t hash_of(struct bbv_identity identity, int64_t signature, int64_t team)
{
    const uint64_t words[] = {identity.device, identity.inode, (uint64_t)signature, (uint64_t)team};
    return XXH3_64bits(words, sizeof words);
}

static void remember(uint64_t hash)
{
    memory[hash % BBV_COUNT(memory)] = hash;
}

static bool remembers(uint64_t hash)
{
    return memory[hash % BBV_COUNT(memory)] == hash;
}

void bbv_token_remember(struct bbv_identity identity, int64_t signature, int64_t team)
{
    remember(hash_of(identity, signature, BBV_NO_TEAM));
    remember(hash_of(identity, signature, team));
}

bool bbv_token_is_teams(const struct bbv_glance *glance, int64_t team)
{
    return remembers(hash_of(glance->identity, glance->modified_at, team));
}

void bbv_token_note_claim(struct bbv_identity identity)
{
    remember(hash_of(identity, 0, BBV_NO_TEAM));
}

bool bbv_token_claimed_before(struct bbv_identity identity)
{
    return remembers(hash_of(identity, 0, BBV_NO_TEAM));
}

bool bbv_token_in_the_way(const struct bbv_glance *glance)
{
    if (!bbv_process.has_peers || glance->owner != bbv_process.user)
        return false;
    return is_sticky(glance) ? !glance->size && bbv_is_recent(glance)
                             : bbv_is_signed(glance->identity.inode, glance->modified_at) &&
                                   !bbv_token_is_teams(glance, BBV_NO_TEAM);
}

bool bbv_token_take_off(int fd)
{
    struct bbv_glance glance;
    if (bbv_glance_afresh(fd, &glance) || !bbv_token_in_the_way(&glance))
        return false;
    if (!bbv_token_take_sticky(fd, &glance))
        bbv_set_mtime(fd, glance.modified_at + 1);
    return true;
}
