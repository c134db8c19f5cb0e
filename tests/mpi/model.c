/* model FILE SEED STEPS all-staged|may-pass|as-native: runs a random MPI-IO program and checks
 * every result.
 */
#include "model.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define HANDLES 3
#define LARGE_VIEW 50000 /* blocks, which is enough for the library to defer it */

struct model model;

/* The first is on all ranks, and is open whenever another is. */
static struct handle handles[HANDLES];

static unsigned everyone(void)
{
    return (1U << model.ranks) - 1;
}

int pick_member(const struct handle *handle)
{
    for (;;) {
        int rank = pick(0, model.ranks - 1);
        if (handle->members >> rank & 1)
            return rank;
    }
}

/* There are more ranks than cores, so waiting must not spin. */
static void rest_until(MPI_Request *request)
{
    for (int done = 0; !MPI_Test(request, &done, MPI_STATUS_IGNORE) && !done;)
        nanosleep(&(struct timespec){0, 20000}, NULL);
}

static void pass_word(unsigned from, unsigned to)
{
    MPI_Request request;
    FOR_EACH (sender, from)
        FOR_EACH (receiver, to & ~(1U << sender)) {
            if (model.rank == sender)
                MPI_Isend(NULL, 0, MPI_BYTE, receiver, 0, MPI_COMM_WORLD, &request);
            if (model.rank == receiver)
                MPI_Irecv(NULL, 0, MPI_BYTE, sender, 0, MPI_COMM_WORLD, &request);
            if (model.rank == sender || model.rank == receiver)
                rest_until(&request);
        }
}

bool begin_step(unsigned actors, const struct handle *collective)
{
    MPI_Request barrier;
    if (chance(15)) {
        MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
        rest_until(&barrier);
    } else if (!collective || collective != model.last_collective || model.as_native) {
        pass_word(model.last_actors, actors);
    }
    /* The long delays give the agent time to write back. */
    int delay = chance(1) ? 8000000 : chance(10) ? pick(1000, 300000) : 0;
    if (pick(0, model.ranks - 1) == model.rank && delay)
        nanosleep(&(struct timespec){0, delay}, NULL);
    model.last_actors = actors;
    model.last_collective = collective;
    return actors >> model.rank & 1;
}

static void step_open(struct handle *handle)
{
    bool first = handle == handles;
    handle->members = first || chance(40) ? everyone()
                      : chance(60)        ? 1U << pick(0, model.ranks - 1)
                                          : (unsigned)pick(1, (int)everyone());
    bool append = first && chance(25);
    int end = append ? model.size : 0;
    FOR_EACH (rank, handle->members)
        handle->views[rank] = (struct view){.etype = 1, .extent = 1, .size = 1, .position = end};
    handle->shared_position = end;
    handle->may_share = first;
    handle->atomic = false;
    MPI_Comm_split(MPI_COMM_WORLD, handle->members >> model.rank & 1 ? 0 : MPI_UNDEFINED, 0,
                   &handle->comm);
    if (begin_step(handle->members, NULL))
        OK(MPI_File_open(handle->comm, model.path,
                         MPI_MODE_CREATE | MPI_MODE_RDWR | (append ? MPI_MODE_APPEND : 0),
                         MPI_INFO_NULL, &handle->file));
}

static void check_through_posix(int rank, bool only_size)
{
    if (!begin_step(1U << rank, NULL))
        return;
    struct stat status;
    OK(stat(model.path, &status));
    EQUAL(status.st_size, model.size);
    if (only_size)
        return;
    static unsigned char found[FILE_BYTES];
    FILE *file = fopen(model.path, "rb");
    EQUAL(fread(found, 1, FILE_BYTES, file), model.size);
    fclose(file);
    for (int i = 0; i < model.size; i++)
        if (!model.undefined[i])
            EQUAL(i * 256 + found[i], i * 256 + model.bytes[i]);
}

static void step_close(struct handle *handle)
{
    for (int i = HANDLES - 1; handle == handles && i > 0; i--)
        if (handles[i].members)
            step_close(&handles[i]);
    if (begin_step(handle->members, NULL)) {
        OK(MPI_File_close(&handle->file));
        MPI_Comm_free(&handle->comm);
    }
    handle->members = 0;
    if (handle == handles && chance(50))
        check_through_posix(pick(0, model.ranks - 1), false);
}

static void step_view(struct handle *handle)
{
    int etype = chance(50) ? 1 : 4;
    int kind =
        pick(0, 3); /* contiguous, the same for all, dealt out in turns, dealt out at random */
    int displacement = chance(50) ? 0 : pick(0, 300);
    int blocks = kind ? pick(2, 6) * model.ranks : 1;
    int lengths[MOST_RANKS][6 * MOST_RANKS];
    int places[MOST_RANKS][6 * MOST_RANKS];
    int counts[MOST_RANKS] = {0};
    int extent = 0;
    int length = pick(1, 2);
    FOR_EACH (rank, handle->members)
        handle->views[rank] = (struct view){.displacement = displacement, .etype = etype};
    for (int block = 0; block < blocks; block++) {
        int owner = kind == 3 && block >= model.ranks ? pick_member(handle) : block % model.ranks;
        length = kind == 2 ? length : pick(1, 2);
        FOR_EACH (rank, handle->members & (kind < 2 ? ~0U : 1U << owner)) {
            struct view *view = &handle->views[rank];
            lengths[rank][counts[rank]] = length;
            places[rank][counts[rank]++] = extent;
            for (int i = 0; i < length * etype; i++)
                view->offsets[view->size++] = extent * etype + i;
        }
        extent += length + (kind == 1 ? pick(0, 3) : 0);
    }
    FOR_EACH (rank, handle->members)
        handle->views[rank].extent = extent * etype;
    handle->may_share = kind < 2 && handle == handles;
    bool rewind = handle->shared_position;
    handle->shared_position = 0;
    int times = chance(20) ? 2 : 1;
    int copies = chance(20) ? LARGE_VIEW / blocks * model.ranks : 1;
    if (!begin_step(handle->members, NULL))
        return;

    MPI_Datatype unit = etype == 1 ? MPI_BYTE : MPI_INT;
    MPI_Datatype runs;
    MPI_Datatype one;
    MPI_Datatype tile;
    MPI_Type_indexed(counts[model.rank], lengths[model.rank], places[model.rank], unit, &runs);
    MPI_Type_create_resized(runs, 0, (MPI_Aint)extent * etype, &one);
    MPI_Type_contiguous(copies, one, &tile);
    MPI_Type_commit(&tile);
    /* ROMIO resets the shared pointer only if rank 0 has used it. */
    if (rewind)
        OK(MPI_File_seek_shared(handle->file, 0, MPI_SEEK_SET));
    while (times--)
        OK(MPI_File_set_view(handle->file, displacement, unit, tile, "native", MPI_INFO_NULL));
    MPI_Type_free(&tile);
    MPI_Type_free(&one);
    MPI_Type_free(&runs);
}

static bool contiguous(const struct view *view)
{
    return view->extent == view->size && view->etype == 1;
}

static void step_seek(struct handle *handle)
{
    bool shared = handle->may_share && chance(30);
    int rank = pick_member(handle);
    struct view *view = &handle->views[rank];
    int *pointer = shared ? &handle->shared_position : &view->position;
    int target = pick(0, FILE_BYTES / view->extent * view->size / view->etype / 2);
    /* The MPIs disagree on where a strided view ends. */
    bool from_end = contiguous(view) && !view->displacement && chance(40);
    int whence = from_end ? MPI_SEEK_END : chance(50) ? MPI_SEEK_CUR : MPI_SEEK_SET;
    int offset = target - (from_end ? model.size : whence == MPI_SEEK_CUR ? *pointer : 0);
    *pointer = target;
    if (begin_step(shared ? handle->members : 1U << rank, NULL))
        OK((shared ? MPI_File_seek_shared : MPI_File_seek)(handle->file, offset, whence));
}

static void step_ask(const struct handle *handle)
{
    int rank = pick_member(handle);
    const struct view *view = &handle->views[rank];
    bool shared = handle->may_share && chance(30);
    if (!begin_step(1U << rank, NULL))
        return;
    MPI_Offset answer;
    OK(MPI_File_get_size(handle->file, &answer));
    EQUAL(answer, model.size);
    OK(MPI_File_get_position(handle->file, &answer));
    EQUAL(answer, view->position);
    OK(MPI_File_get_byte_offset(handle->file, view->position, &answer));
    EQUAL(answer, offset_of(view, view->position * view->etype));
    if (shared) {
        OK(MPI_File_get_position_shared(handle->file, &answer));
        EQUAL(answer, handle->shared_position);
    }
}

static void step_resize(const struct handle *handle)
{
    int how = pick(0, 5);
    int size = chance(20) ? 0 : pick(0, FILE_BYTES);
    int rank = pick(0, model.ranks - 1);
    /* Open MPI's preallocate goes through the view. */
    bool preallocate = how == 0 && handle->may_share;
    FOR_EACH (member, handle->members)
        preallocate &= contiguous(&handle->views[member]) && !handle->views[member].displacement;
    if (preallocate && size > model.size)
        memset(model.undefined + model.size, 1, (size_t)(size - model.size));
    if (!preallocate || size > model.size)
        model.size = size;
    memset(model.bytes + model.size, 0, (size_t)(FILE_BYTES - model.size));
    memset(model.undefined + model.size, 0, (size_t)(FILE_BYTES - model.size));
    if (begin_step(how == 1 ? 1U << rank : handle->members, NULL))
        OK(how == 1      ? truncate(model.path, size)
           : preallocate ? MPI_File_preallocate(handle->file, size)
                         : MPI_File_set_size(handle->file, size));
}

static void step(void)
{
    struct handle *handle =
        handles->members && chance(25) ? &handles[pick(1, HANDLES - 1)] : handles;
    int what = pick(0, 99);
    bool resets_shared =
        handle != handles && (handle->members ? what >= 70 && what < 77 : what < 8);
    if (!handle->members && (handle == handles || what < 8))
        step_open(handle);
    else if (!handle->members)
        step_access(handles);
    else if (what < (handle == handles ? 1 : 15))
        step_close(handle);
    else if (what < 70)
        step_access(handle);
    else if (what < 77)
        step_view(handle);
    else if (what < 83)
        step_seek(handle);
    else if (what < 91)
        step_ask(handle);
    else if (what < 93)
        step_resize(handle);
    else if (what < 95)
        check_through_posix(pick(0, model.ranks - 1), chance(50));
    else if (what < 98 && begin_step(handle->members, NULL))
        OK(MPI_File_sync(handle->file));
    /* Between hosts, Open MPI keeps the shared pointers of all of a file's handles in one place. */
    if (resets_shared && handles->may_share && begin_step(everyone(), NULL))
        OK(MPI_File_seek_shared(handles->file, handles->shared_position, MPI_SEEK_SET));
    if (what >= 98 && handle->members) {
        handle->atomic = !handle->atomic && chance(15);
        if (begin_step(handle->members, NULL))
            OK(MPI_File_set_atomicity(handle->file, handle->atomic));
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    model = (struct model){.seed = strtoull(argv[2], NULL, 10),
                           .rank = world_rank(),
                           .ranks = world_size(),
                           .path = argv[1],
                           .writes_may_pass = strcmp(argv[4], "all-staged") != 0,
                           .as_native = !strcmp(argv[4], "as-native")};
    CHECK(model.ranks <= MOST_RANKS);
    for (long i = 0, steps = strtol(argv[3], NULL, 10); i < steps; i++) {
        snprintf(check_context, sizeof check_context, "(rank %d, step %ld)", model.rank, i);
        if (getenv("MODEL_TRACE") && !model.rank)
            fprintf(stderr, "step %ld\n", i);
        step();
    }
    if (handles->members)
        step_close(handles);
    FOR_EACH (rank, everyone())
        check_through_posix(rank, false);
    return MPI_Finalize();
}
