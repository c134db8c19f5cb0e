/* model FILE SEED STEPS all-staged|may-pass|as-native [OPTION...]: runs a random MPI-IO program and
 * checks every result.
 *
 *   descriptors   ranks also hold POSIX descriptors, and read and write through them
 *   locks         they lock what they touch, as they must on NFS
 *   groups        each node or rank may have a handle of its own, with none on all ranks
 *   hints         each open has random hints
 *   late          any rank may come late to any step, at times by very much
 */
#include "model.h"

#include "support/hints.h"
#include "support/options.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#define CASUAL 3 /* handles that open one at a time */
#define HANDLES (CASUAL + MOST_RANKS)
#define LARGE_VIEW 50000 /* blocks, of which MPI may be given fewer */

struct model model;

/* The first is on all ranks. Without `groups` it is open whenever another is. */
static struct handle handles[HANDLES];
static unsigned neighbours[MOST_RANKS]; /* the ranks of each rank's node */

static unsigned everyone(void)
{
    return (1U << model.ranks) - 1;
}

int pick_rank(unsigned ranks)
{
    for (;;) {
        int rank = pick(0, model.ranks - 1);
        if (ranks >> rank & 1)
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
    FOR_EACH (rank, model.late ? actors : 0) {
        delay = !pick(0, 999) ? 250000000 : chance(5) ? pick(1000, 3000000) : 0;
        if (rank == model.rank && delay)
            nanosleep(&(struct timespec){0, delay}, NULL);
    }
    model.last_actors = actors;
    model.last_collective = collective;
    return actors >> model.rank & 1;
}

/* Opens handles on groups of ranks that do not overlap, all at one time. */
static void open_handles(struct handle *first, const unsigned *groups, int count)
{
    bool only_collective = model.hints && chance(30);
    /* A rank whose open ROMIO has put off goes to the end of the file only when that open comes. */
    bool append = first == handles && !only_collective && chance(25);
    int end = append ? model.size : 0;
    unsigned actors = 0;
    int own = MPI_UNDEFINED;
    for (int i = 0; i < count; i++) {
        first[i] = (struct handle){.members = groups[i],
                                   .may_share = first == handles && !only_collective,
                                   .only_collective = only_collective,
                                   .shared_position = end};
        FOR_EACH (rank, groups[i])
            first[i].views[rank] =
                (struct view){.etype = 1, .extent = 1, .size = 1, .position = end};
        actors |= groups[i];
        own = groups[i] >> model.rank & 1 ? i : own;
    }
    model.exists = true;
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, own, 0, &comm);
    MPI_Info hints;
    MPI_Info_create(&hints);
    if (model.hints)
        add_random_hints(&model.seed, hints);
    if (only_collective)
        MPI_Info_set(hints, "romio_no_indep_rw", "true");
    if (begin_step(actors, NULL) && own != MPI_UNDEFINED) {
        first[own].comm = comm;
        OK(MPI_File_open(first[own].members == 1U << model.rank ? MPI_COMM_SELF : comm, model.path,
                         MPI_MODE_CREATE | MPI_MODE_RDWR | (append ? MPI_MODE_APPEND : 0), hints,
                         &first[own].file));
    }
    MPI_Info_free(&hints);
}

static void step_open(struct handle *handle)
{
    unsigned members = handle == handles || chance(40) ? everyone()
                       : chance(60)                    ? 1U << pick(0, model.ranks - 1)
                                                       : (unsigned)pick(1, (int)everyone());
    open_handles(handle, &members, 1);
}

static void step_open_groups(void)
{
    bool alone = chance(50);
    unsigned groups[MOST_RANKS];
    int count = 0;
    FOR_EACH (rank, everyone())
        if (alone || __builtin_ctz(neighbours[rank]) == rank)
            groups[count++] = alone ? 1U << rank : neighbours[rank];
    open_handles(handles + CASUAL, groups, count);
}

static void step_check(bool only_size)
{
    check_through_posix(pick_rank(everyone()), only_size);
}

static void close_handle(struct handle *handle)
{
    if (handle->members && begin_step(handle->members, NULL)) {
        OK(MPI_File_close(&handle->file));
        MPI_Comm_free(&handle->comm);
    }
    handle->members = 0;
}

static void close_from(int first)
{
    for (int i = HANDLES - 1; i >= first; i--)
        close_handle(&handles[i]);
}

static void step_close(struct handle *handle)
{
    if (handle == handles && !(model.groups && chance(30)))
        close_from(0);
    else if (handle >= handles + CASUAL && chance(50))
        close_from(CASUAL);
    else
        close_handle(handle);
    if (!handles->members && chance(50))
        step_check(false);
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
        int owner =
            kind == 3 && block >= model.ranks ? pick_rank(handle->members) : block % model.ranks;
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
    handle->may_share = kind < 2 && handle == handles && !handle->only_collective;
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
    int rank = pick_rank(handle->members);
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
    int rank = pick_rank(handle->members);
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
    int rank = pick_rank(everyone());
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

/* Between hosts, Open MPI keeps the shared pointers of all of a file's handles in one place. */
static void restore_shared_pointer(void)
{
    if (handles->members && handles->may_share && begin_step(everyone(), NULL))
        OK(MPI_File_seek_shared(handles->file, handles->shared_position, MPI_SEEK_SET));
}

static void step_on(struct handle *handle)
{
    int what = pick(0, 99);
    int closes = handle >= handles + CASUAL ? 5 : handle > handles ? 15 : model.reopens;
    if (what < closes) {
        step_close(handle);
    } else if (what < 70) {
        step_access(handle);
    } else if (what < 77) {
        step_view(handle);
        if (handle != handles)
            restore_shared_pointer();
    } else if (what < 83) {
        step_seek(handle);
    } else if (what < 91) {
        step_ask(handle);
    } else if (what < 93) {
        step_resize(handle);
    } else if (what < 95) {
        step_check(chance(50));
    } else if (what < 98) {
        if (begin_step(handle->members, NULL))
            OK(MPI_File_sync(handle->file));
    } else {
        handle->atomic = !handle->atomic && chance(15);
        if (begin_step(handle->members, NULL))
            OK(MPI_File_set_atomicity(handle->file, handle->atomic));
    }
}

static struct handle *pick_open_handle(int first)
{
    struct handle *chosen = NULL;
    for (int i = first, seen = 0; i < HANDLES; i++)
        if (handles[i].members && !pick(0, seen++))
            chosen = &handles[i];
    return chosen;
}

static void step(void)
{
    struct handle *casual = &handles[pick(1, CASUAL - 1)];
    bool idle = !pick_open_handle(0);
    if (model.descriptors && chance(idle ? 70 : 15)) {
        step_descriptor();
    } else if (model.groups && !pick_open_handle(CASUAL) && chance(idle ? 50 : 1)) {
        step_open_groups();
        restore_shared_pointer();
    } else if (!handles->members && (!model.groups || chance(idle ? 70 : 1))) {
        step_open(handles);
    } else if (idle || (!casual->members && chance(2))) {
        step_open(casual);
        restore_shared_pointer();
    } else {
        step_on(handles->members && chance(75) ? handles : pick_open_handle(0));
    }
}

static void find_neighbours(void)
{
    char own[256] = "";
    char all[MOST_RANKS][sizeof own];
    gethostname(own, 64);
    const char *directory = getenv("BBVIEW_DIR");
    strncat(own, directory ? directory : "", sizeof own - 65);
    MPI_Allgather(own, sizeof own, MPI_CHAR, all, sizeof own, MPI_CHAR, MPI_COMM_WORLD);
    FOR_EACH (rank, everyone())
        FOR_EACH (other, everyone())
            neighbours[rank] |= (unsigned)!strcmp(all[rank], all[other]) << other;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    model = (struct model){.seed = strtoull(argv[2], NULL, 10),
                           .rank = world_rank(),
                           .ranks = world_size(),
                           .path = argv[1],
                           .exists = !access(argv[1], F_OK),
                           .writes_may_pass = !has_option(argv + 4, "all-staged"),
                           .as_native = has_option(argv + 4, "as-native"),
                           .descriptors = has_option(argv + 4, "descriptors"),
                           .locks = has_option(argv + 4, "locks"),
                           .groups = has_option(argv + 4, "groups"),
                           .hints = has_option(argv + 4, "hints"),
                           .late = has_option(argv + 4, "late")};
    model.reopens = model.descriptors || model.groups || model.hints ? 4 : 1;
    CHECK(model.ranks <= MOST_RANKS);
    find_neighbours();
    /* Where ROMIO has not opened a file, its descriptor is 0; and a terminal there takes writes. */
    FILE *input = tmpfile();
    EQUAL(dup2(fileno(input), STDIN_FILENO), STDIN_FILENO);

    for (long i = 0, steps = strtol(argv[3], NULL, 10); i < steps; i++) {
        snprintf(check_context, sizeof check_context, "(rank %d, step %ld)", model.rank, i);
        if (getenv("MODEL_TRACE") && !model.rank)
            fprintf(stderr, "step %ld\n", i);
        step();
        EQUAL(lseek(STDIN_FILENO, 0, SEEK_END), 0);
    }
    close_from(0);
    close_descriptors();
    FOR_EACH (rank, everyone())
        check_through_posix(rank, false);
    EQUAL(lseek(STDIN_FILENO, 0, SEEK_END), 0);
    fclose(input);
    return MPI_Finalize();
}
