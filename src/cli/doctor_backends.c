/* The doctor's checks of the installation: its back ends, and which one a program would get. */
#include "choice.h"
#include "cli/doctor.h"
#include "cli/installed.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define BUILD_ONE                                                                                  \
    "Build libbbview with your program's MPI (-DMPI_C_COMPILER=its mpicc), and install it in the " \
    "same prefix."

/* Opens the MPI among the libraries that a program links. False if those cannot be listed. */
static bool open_mpi_of(const char *program, void **library)
{
    /* The name goes through the environment, so the shell never reads it as a command. */
    setenv("program", program, 1);
    // NOLINTNEXTLINE(cert-env33-c)
    FILE *listing = popen("[ -f \"$program\" ] || program=$(command -v -- \"$program\") && "
                          "{ ldd -- \"$program\" 2>/dev/null; true; }",
                          "re");
    unsetenv("program");
    for (char line[2 * PATH_MAX]; listing && fgets(line, sizeof line, listing);) {
        char *path = strchr(line, '/');
        char *end = strrchr(line, '(');
        if (*library || !path || !end || end < path)
            continue;
        end[-1] = '\0';
        void *object = strstr(basename(path), "mpi") ? dlopen(path, RTLD_LAZY) : NULL;
        *library = object ? bbv_mpi_library(object) : NULL;
    }
    return listing && !pclose(listing);
}

static void check_program(struct doctor *doctor, const char *dir, const char *program)
{
    void *library = NULL;
    if (!open_mpi_of(program, &library)) {
        doctor_find(doctor, "program", "cannot find %s", program);
        doctor_advise(doctor, true, "Give --program the path of a program.");
        return;
    }
    if (!library) {
        doctor_find(doctor, "program", "%s links no MPI that can be loaded here", program);
        doctor_advise(doctor, false,
                      "A program that opens its MPI later gets that MPI's back end then. For "
                      "Python, give --program the module, such as mpi4py's MPI.*.so.");
        return;
    }
    struct bbv_behind behind;
    struct bbv_choice choice;
    bbv_look_behind(&behind, library, library);
    bbv_choose(&choice, dir, &behind);
    doctor_find(doctor, "program", "%s uses %s and %s %s", program, choice.soname,
                choice.backend ? "gets" : "passes through:", choice.text);
    if (!choice.backend)
        doctor_advise(doctor, true, BUILD_ONE);
}

void doctor_check_backends(struct doctor *doctor, const char *program)
{
    char path[PATH_MAX];
    bool found = cli_find_installed("libbbview.so", path);
    doctor_find(doctor, "library", "%s", found ? path : "missing");
    struct dirent **entries = NULL;
    int count = cli_find_installed("bbview", path) ? bbv_list_backends(path, &entries) : 0;
    for (int i = 0; i < count; i++) {
        doctor_find(doctor, "back end", "%s/%s", path, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    if (count <= 0)
        doctor_find(doctor, "back end", "none");
    if (!found || count <= 0)
        doctor_advise(doctor, true, BUILD_ONE);
    else if (program)
        check_program(doctor, path, program);
}
