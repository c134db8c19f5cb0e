#include "choice.h"

#include "base/base.h"
#include "scope.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <link.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Every MPI has this call, and neither a tool nor a serial program's stand-in for MPI does. */
#define TELLTALE "PMPI_Type_get_envelope"

/* The ABIs that several MPIs share, by soname. Any other MPI's ABI is called by its soname, and so
 * gets only a back end that was built with it. CMake reads these lines to name a back end. */
static const struct {
    const char *name, *sonames;
} ABIS[] = {
    {"openmpi", "^libmpi[.]so[.]40$"},
    {"standard", "^libmpi_abi[.]so[.]1$"},
    {"mpich", "^libmpi(ch)?(_[a-z0-9_]+)?[.]so[.]12$"},
};

static const char *abi_of(const char *soname)
{
    for (size_t i = 0; i < BBV_COUNT(ABIS); i++) {
        regex_t pattern;
        if (regcomp(&pattern, ABIS[i].sonames, REG_EXTENDED | REG_NOSUB))
            continue;
        bool matches = !regexec(&pattern, soname, 0, NULL, 0);
        regfree(&pattern);
        if (matches)
            return ABIS[i].name;
    }
    return soname;
}

static const char *soname_of(const struct link_map *object)
{
    uintptr_t strings = 0;
    uintptr_t offset = 0;
    for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++) {
        strings = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : strings;
        offset = entry->d_tag == DT_SONAME ? entry->d_un.d_val : offset;
    }
    /* The loader relocates this address only where the section is writable. */
    strings += strings < object->l_addr ? object->l_addr : 0;
    return offset ? (const char *)(strings + offset) : basename(object->l_name);
}

static int is_backend(const struct dirent *entry)
{
    return !fnmatch(BBV_BACKEND_PREFIX "*-*.so", entry->d_name, 0);
}

int bbv_list_backends(const char *dir, struct dirent ***entries)
{
    *entries = NULL;
    return scandir(dir, entries, is_backend, versionsort);
}

bool bbv_backend_is_for(const char *file, const char *abi)
{
    const char *name = file + strlen(BBV_BACKEND_PREFIX);
    return name + strlen(abi) == strrchr(file, '-') && !strncmp(name, abi, strlen(abi));
}

void *bbv_mpi_library(void *scope)
{
    return bbv_object_at(dlsym(scope, TELLTALE));
}

void bbv_look_behind(struct bbv_behind *behind, void *scope, void *library)
{
    static const char *const NAMES[] = {
#define BBV_CALL(name) "PMPI_" #name,
        BBV_EVERY_CALL};
    behind->library = library;
    behind->local = scope != RTLD_NEXT;
    for (size_t i = 0; i < BBV_CALL_COUNT; i++) {
        void *named = dlsym(scope, NAMES[i] + 1);
        void *own = dlsym(library, NAMES[i] + 1);
        /* A tool may define a call that the MPI lacks. */
        behind->pmpi[i] = own ? dlsym(scope, NAMES[i]) : NULL;
        /* MPI's own MPI_ name would skip a tool that only stands in front of the PMPI_ name. */
        behind->next[i] = own && named != own ? named : behind->pmpi[i];
    }
}

/* NULL if it fits. */
static const char *misfit(const struct bbv_backend *backend, const struct bbv_behind *behind)
{
    if (!backend || strcmp(backend->version, BBV_VERSION) != 0)
        return "it belongs to another version of libbbview";
    /* A write that went past the back end could be overtaken by an earlier, staged one. */
    for (size_t i = 0; i < BBV_CALL_COUNT; i++)
        if (behind->pmpi[i] && !backend->calls[i])
            return "it was built with an older MPI, which lacks some of this one's calls";
    return backend->attach(behind) ? NULL : "it was built with another kind of MPI";
}

static void try_backend(struct bbv_choice *choice, const char *dir, const char *file,
                        const struct bbv_behind *behind, const char *library)
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", dir, file);
    const char *problem = NULL;
    void *object = bbv_load_against(path, library, &problem);
    const struct bbv_backend *backend = object ? dlsym(object, "bbview_backend") : NULL;
    if (object && !(problem = misfit(backend, behind))) {
        choice->backend = backend;
        memcpy(choice->text, path, sizeof path);
    } else {
        snprintf(choice->text, sizeof choice->text, "%s does not fit: %s", file, problem);
    }
}

void bbv_choose(struct bbv_choice *choice, const char *dir, const struct bbv_behind *behind)
{
    struct link_map *library;
    dlinfo(behind->library, RTLD_DI_LINKMAP, &library);
    if (!*library->l_name) {
        *choice = (struct bbv_choice){"its MPI", "", NULL, "that MPI is linked statically"};
        return;
    }
    choice->soname = soname_of(library);
    choice->abi = abi_of(choice->soname);
    choice->backend = NULL;
    snprintf(choice->text, sizeof choice->text, "%s has no back end for the ABI \"%s\"", dir,
             choice->abi);
    struct dirent **entries;
    for (int i = bbv_list_backends(dir, &entries) - 1; i >= 0; i--) {
        if (!choice->backend && bbv_backend_is_for(entries[i]->d_name, choice->abi))
            try_backend(choice, dir, entries[i]->d_name, behind,
                        behind->local ? library->l_name : NULL);
        free(entries[i]);
    }
    free(entries);
}
