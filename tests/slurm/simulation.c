/* simulation [close|crash|abort|wait]
 *
 * Writes small records with gaps between them into out.dat, which gives an agent no reason to land
 * them early. Each rank then puts the bytes that it staged into written.RANK. With an argument the
 * job goes on once those files are gone, and ends as the argument says. */
#include "bbview.h"
#include "support/check.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define RECORDS 40
#define WORDS 32

static long long bytes_staged(MPI_File file)
{
    int (*get_counters)(MPI_File, struct bbview_counters *);
    *(void **)&get_counters = dlsym(RTLD_DEFAULT, "bbview_get_counters");
    struct bbview_counters counters = {0};
    if (get_counters)
        OK(get_counters(file, &counters));
    return counters.bytes_staged;
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    MPI_File file;
    OK(MPI_File_open(MPI_COMM_WORLD, "out.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                     &file));
    for (int i = 0; i < RECORDS; i++) {
        int record = i * world_size() + world_rank();
        int words[WORDS];
        for (int k = 0; k < WORDS; k++)
            words[k] = record + 1;
        OK(MPI_File_write_at_all(file, 2L * record * (long)sizeof words, words, WORDS, MPI_INT,
                                 MPI_STATUS_IGNORE));
    }

    char name[32];
    snprintf(name, sizeof name, "written.%d", world_rank());
    FILE *out = fopen(name, "w");
    CHECK(out && fprintf(out, "%lld\n", bytes_staged(file)) > 0 && !fclose(out));
    while (argc > 1 && !access(name, F_OK))
        usleep(10000);

    const char *end = argc > 1 ? argv[1] : "close";
    bool last = world_rank() == world_size() - 1;
    if (last && !strcmp(end, "crash")) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        raise(SIGSEGV);
    }
    if (last && !strcmp(end, "abort"))
        MPI_Abort(MPI_COMM_WORLD, 3);
    while (strcmp(end, "close") != 0)
        pause();
    OK(MPI_File_close(&file));
    return MPI_Finalize();
}
