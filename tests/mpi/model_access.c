/* The model test's reads and writes, through every entry point. */
#include "model.h"

#include <string.h>

#define MOST_BYTES 2048
#define POISON 0xee

enum pointer {
    EXPLICIT,
    INDIVIDUAL,
    SHARED
};
enum form {
    BLOCKING,
    NONBLOCKING,
    SPLIT
};

struct access {
    bool write, collective, large, spread;
    enum pointer pointer;
    enum form form;
    int at, count; /* this rank's, in etypes */
    unsigned char data[MOST_BYTES];
    bool undefined[MOST_BYTES];
};

#if MPI_VERSION >= 4
#define CALL(name, ...) (access->large ? name##_c(file, __VA_ARGS__) : name(file, __VA_ARGS__))
#else
#define CALL(name, ...) name(file, __VA_ARGS__)
#endif
#define EITHER(before, after, ...)                                                                 \
    (access->write ? CALL(MPI_File_##before##write##after, __VA_ARGS__)                            \
                   : CALL(MPI_File_##before##read##after, __VA_ARGS__))
#define SPLIT_CALL(after, ...)                                                                     \
    (EITHER(, after##_begin, __VA_ARGS__) ||                                                       \
     (access->write ? MPI_File_write##after##_end(file, buf, status)                               \
                    : MPI_File_read##after##_end(file, buf, status)))

static int start(MPI_File file, const struct access *access, void *buf, int count,
                 MPI_Datatype type, MPI_Request *request)
{
    if (access->pointer == EXPLICIT)
        return access->collective ? EITHER(i, _at_all, access->at, buf, count, type, request)
                                  : EITHER(i, _at, access->at, buf, count, type, request);
    if (access->pointer == SHARED)
        return EITHER(i, _shared, buf, count, type, request);
    return access->collective ? EITHER(i, _all, buf, count, type, request)
                              : EITHER(i, , buf, count, type, request);
}

static int call(MPI_File file, const struct access *access, void *buf, int count, MPI_Datatype type,
                MPI_Status *status)
{
    MPI_Request request;
    if (access->form == NONBLOCKING)
        return start(file, access, buf, count, type, &request) || MPI_Wait(&request, status);
    if (access->form == SPLIT)
        return access->pointer == EXPLICIT ? SPLIT_CALL(_at_all, access->at, buf, count, type)
               : access->pointer == SHARED ? SPLIT_CALL(_ordered, buf, count, type)
                                           : SPLIT_CALL(_all, buf, count, type);
    if (access->pointer == EXPLICIT)
        return access->collective ? EITHER(, _at_all, access->at, buf, count, type, status)
                                  : EITHER(, _at, access->at, buf, count, type, status);
    if (access->pointer == SHARED)
        return access->collective ? EITHER(, _ordered, buf, count, type, status)
                                  : EITHER(, _shared, buf, count, type, status);
    return access->collective ? EITHER(, _all, buf, count, type, status)
                              : EITHER(, , buf, count, type, status);
}

static void perform(const struct handle *handle, const struct access *access)
{
    int etype = handle->views[model.rank].etype;
    int bytes = access->count * etype;
    MPI_Datatype unit = etype == 1 ? MPI_BYTE : MPI_INT;
    MPI_Datatype type = unit;
    int step = access->spread && bytes ? 2 : 1;
    if (step == 2) {
        MPI_Type_vector(access->count, 1, 2, unit, &type);
        MPI_Type_commit(&type);
    }
    unsigned char buffer[2 * MOST_BYTES];
    unsigned char expected[2 * MOST_BYTES];
    memset(expected, POISON, sizeof expected);
    memset(buffer, POISON, sizeof buffer);
    for (int i = 0; i < bytes; i++)
        expected[i / etype * etype * step + i % etype] = access->data[i];
    if (access->write)
        memcpy(buffer, expected, sizeof buffer);

    MPI_Status status;
    OK(call(handle->file, access, buffer, step == 2 ? 1 : access->count, type, &status));
    for (int i = 0; i < bytes; i++)
        if (access->undefined[i])
            buffer[i / etype * etype * step + i % etype] = access->data[i];
    for (size_t i = 0; i < sizeof buffer; i++)
        EQUAL(buffer[i], expected[i]);
    /* The MPIs' own nonblocking calls do not all fill in a status. */
    if (bytes && access->form != NONBLOCKING) {
        int count;
        MPI_Get_count(&status, type, &count);
        EQUAL(count, step == 2 ? 1 : access->count);
    }
    if (step == 2)
        MPI_Type_free(&type);
}

/* Cuts an access short where it would leave the file or meet another rank's part of a write. */
static int fitting_count(const struct view *view, int at, int count, bool write, const bool *taken)
{
    for (int i = 0; i < count * view->etype; i++) {
        int offset = offset_of(view, at * view->etype + i);
        if (offset >= (write ? FILE_BYTES : model.size) || (write && taken[offset]))
            return i / view->etype;
    }
    return count;
}

static struct access choose(const struct handle *handle)
{
    struct access access = {.write = chance(72), .collective = chance(60), .large = chance(25)};
    access.spread = chance(25);
    if (handle->only_collective)
        access.collective = true;
    access.pointer = handle->may_share && chance(20) ? SHARED : chance(60) ? EXPLICIT : INDIVIDUAL;
    bool ordered = access.collective && access.pointer == SHARED;
    /* The ROMIO inside Open MPI 4 has no nonblocking collectives, and crashes on them. */
    bool lacking = access.collective && getenv("OMPI_MCA_io");
    if (chance(access.collective ? 6 : 20) && !ordered && !lacking)
        access.form = NONBLOCKING;
    else if (access.collective && chance(15))
        access.form = SPLIT;
    return access;
}

void step_access(struct handle *handle)
{
    struct access access = choose(handle);
    unsigned actors = access.collective ? handle->members : 1U << pick_rank(handle->members);
    static bool taken[FILE_BYTES];
    memset(taken, 0, sizeof taken);
    /* Ranks that write alike fill each other's gaps, as they mostly do in programs. */
    bool alike = chance(60);
    int old_size = model.size;
    int where = pick(0, 1000);
    int length = pick(0, chance(30) ? MOST_BYTES : 100);
    FOR_EACH (rank, actors) {
        struct view *view = &handle->views[rank];
        if (!alike) {
            where = pick(0, 1000);
            length = pick(0, 300);
        }
        int range =
            (access.write ? FILE_BYTES : model.size) / view->extent * view->size / view->etype;
        int *pointer = access.pointer == SHARED ? &handle->shared_position : &view->position;
        int at = access.pointer == EXPLICIT ? range * where / 1000 : *pointer;
        int count = fitting_count(view, at, length / view->etype, access.write, taken);
        *pointer += access.pointer == EXPLICIT ? 0 : count;

        for (int i = 0; i < count * view->etype; i++) {
            int offset = offset_of(view, at * view->etype + i);
            if (access.write) {
                random_fill(&model.seed, &model.bytes[offset], 1);
                model.undefined[offset] = false;
                model.last_written = i ? model.last_written : offset;
                model.size = offset < model.size ? model.size : offset + 1;
            }
            taken[offset] = true;
            if (rank == model.rank) {
                access.data[i] = model.bytes[offset];
                access.undefined[i] = model.undefined[offset];
            }
        }
        if (rank == model.rank) {
            access.at = at;
            access.count = count;
        }
    }
    if (model.writes_may_pass || handle->atomic || access.pointer == SHARED)
        for (int offset = old_size; offset < model.size; offset++)
            model.undefined[offset] = !taken[offset];
    if (!begin_step(actors, access.collective && access.form != NONBLOCKING ? handle : NULL))
        return;
    if (getenv("MODEL_TRACE"))
        fprintf(stderr, "%d: write %d collective %d pointer %d form %d spread %d at %d count %d\n",
                model.rank, access.write, access.collective, access.pointer, access.form,
                access.spread, access.at, access.count);
    perform(handle, &access);
    /* Told not to sieve, ROMIO leaves the pointer in the wrong place after some strided calls. */
    if (model.hints && access.pointer == INDIVIDUAL)
        OK(MPI_File_seek(handle->file, handle->views[model.rank].position, MPI_SEEK_SET));
}
