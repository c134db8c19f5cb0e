/* Signal handlers that go to a staged file, whatever they have interrupted. */
#include "pieces.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

static const char *volatile looked_at;
static volatile sig_atomic_t opens, seen;

/* Sees the size of a file, by its name or by opening it. */
static void look(int signal)
{
    (void)signal;
    int error = errno;
    struct stat status;
    int fd = opens ? open(looked_at, O_RDONLY) : -1;
    seen = opens                      ? (int)lseek(fd, 0, SEEK_END)
           : stat(looked_at, &status) ? -1
                                      : (int)status.st_size;
    if (fd >= 0)
        close(fd);
    errno = error;
}

static ssize_t interrupt(void *armed, const char *text, size_t length)
{
    (void)text;
    if (*(bool *)armed)
        raise(SIGALRM);
    *(bool *)armed = false;
    return (ssize_t)length;
}

/* malloc_stats prints while it holds the allocator's lock. */
static int size_seen_inside_malloc(const char *name)
{
    bool armed = true;
    FILE *real = stderr;
    FILE *trap = fopencookie(&armed, "w", (cookie_io_functions_t){.write = interrupt});
    CHECK(trap);
    OK(setvbuf(trap, NULL, _IONBF, 0));
    looked_at = name;
    stderr = trap;
    malloc_stats();
    stderr = real;
    fclose(trap);
    CHECK(!armed);
    return seen;
}

static void *idle(void *nothing)
{
    return nothing;
}

static void prepare_handler(void)
{
    /* The allocator takes no locks in a process that never had a second thread. */
    pthread_t thread;
    OK(pthread_create(&thread, NULL, idle, NULL));
    OK(pthread_join(thread, NULL));
    OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = look, .sa_flags = SA_RESTART}, NULL));
    OK(close(creat("other", 0600)));
}

static void handler_interrupts_malloc(void)
{
    prepare_handler();
    for (opens = 0; opens < 2; opens++) {
        const char *name = numbered(opens);
        MPI_File file = open_on(MPI_COMM_WORLD, name, NEW);
        OK(write_piece(file, 0, 0));
        CHECK(counters_of(file).bytes_staged > 0);
        if (variant("closed"))
            OK(MPI_File_close(&file));
        barrier();
        EQUAL(size_seen_inside_malloc("other"), 0);
        if (variant("itself"))
            EQUAL(size_seen_inside_malloc(name), 4 * WORDS * ranks);
        if (file != MPI_FILE_NULL)
            OK(MPI_File_close(&file));
        check_sequence(name, 0, WORDS * ranks);
    }
}

static void ring_in(long microseconds)
{
    OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL));
}

#define STEPS 3000

/* Word number n of the file holds n + 1, or the negative of that once a handler has found it. */
static volatile sig_atomic_t returned = -1, visits, mistakes;
static volatile bool negated[STEPS];

static void visit(int signal)
{
    (void)signal;
    int error = errno;
    int step = returned;
    int word = step * ranks + rank;
    struct stat status;
    if (visits++ % 2) {
        mistakes += stat(path, &status) || status.st_size < 4L * (word + 1);
    } else {
        int found = 0;
        int fd = open(path, O_RDWR);
        mistakes += pread(fd, &found, 4, 4L * word) != 4 || abs(found) != word + 1;
        mistakes += pwrite(fd, &(int){-word - 1}, 4, 4L * word) != 4 || close(fd);
        negated[step] = true;
    }
    errno = error;
}

static void handler_interrupts_the_library(void)
{
    MPI_File file = open_new();
    int64_t staged = 0;
    for (int step = 0, rings = 0; step < STEPS; step++) {
        if (step % 20 == 19 && rings == visits) {
            /* System V's handlers run with their signal unblocked, and only once. */
            CHECK((variant("sysv") ? sysv_signal : signal)(SIGALRM, visit) != SIG_ERR);
            ring_in(1 + rings++ * 37 % 100);
        }
        int word = step * ranks + rank;
        OK((variant("together") ? MPI_File_write_at_all : MPI_File_write_at)(
            file, 4L * word, &(int){word + 1}, 1, MPI_INT, IGNORE));
        returned = step;
        if (step % 100 == 99)
            OK(bbview_flush(file));
        if (step % 500 == 499) {
            staged += counters_of(file).bytes_staged;
            OK(MPI_File_close(&file));
            file = open_new();
        }
    }
    ring_in(0);
    OK(MPI_File_close(&file));
    EQUAL(mistakes, 0);
    CHECK(staged > 0 && visits > 10);
    int fd = open(path, O_RDONLY);
    for (int step = 0, found; step < STEPS; step++) {
        int word = step * ranks + rank;
        EQUAL(pread(fd, &found, 4, 4L * word), 4);
        EQUAL(found, negated[step] ? -word - 1 : word + 1);
    }
    OK(close(fd));
}

static void look_and_tell(int signal)
{
    look(signal);
    mkdir("told", 0700);
}

/* As a watchdog would, the handler runs while the others have yet to come to a collective call. */
static void handler_interrupts_a_wait(void)
{
    OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = look_and_tell}, NULL));
    looked_at = path;
    MPI_File file = open_new();
    OK(write_piece(file, 0, 0));
    CHECK(counters_of(file).bytes_staged > 0);
    if (!rank)
        ring_in(100000);
    while (rank && access("told", F_OK))
        pause_for(5);
    OK(variant("sync") ? MPI_File_sync(file) : write_piece(file, 0, 0));
    OK(MPI_File_close(&file));
    EQUAL(seen, rank ? 0 : 4 * WORDS * ranks);
    check_sequence(path, 0, WORDS * ranks);
}

CASES = {CASE(handler_interrupts_malloc), CASE(handler_interrupts_the_library),
         CASE(handler_interrupts_a_wait)};
