#include "scope.h"

#include "base/base.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *bbv_object_at(const void *address)
{
    Dl_info info;
    struct link_map *object;
    if (!address || !dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP))
        return NULL;
    return dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

/* A shared object with no code, that only needs two others. The loader lets the objects that one
 * dlopen() brings together see each other, and has no other way to say so short of RTLD_GLOBAL,
 * which would hand this MPI's functions to a module that is linked to another. */
struct bridge {
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[3];
    ElfW(Dyn) dynamic[6];
    ElfW(Sym) no_symbol;
    char names[2][PATH_MAX];
};

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static int write_bridge(const char *first, const char *second)
{
    size_t dynamic = offsetof(struct bridge, dynamic);
    struct bridge bridge = {
        .header = __ehdr_start,
        .segments = {{.p_type = PT_LOAD,
                      .p_flags = PF_R | PF_W,
                      .p_filesz = sizeof bridge,
                      .p_memsz = sizeof bridge,
                      .p_align = (size_t)getpagesize()},
                     {.p_type = PT_DYNAMIC,
                      .p_flags = PF_R | PF_W,
                      .p_offset = dynamic,
                      .p_vaddr = dynamic,
                      .p_filesz = sizeof bridge.dynamic,
                      .p_memsz = sizeof bridge.dynamic},
                     /* Without this, the loader would make the process's stacks executable. */
                     {.p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W}},
        .dynamic = {{DT_NEEDED, {0}},
                    {DT_NEEDED, {sizeof bridge.names[0]}},
                    {DT_STRTAB, {offsetof(struct bridge, names)}},
                    {DT_STRSZ, {sizeof bridge.names}},
                    {DT_SYMTAB, {offsetof(struct bridge, no_symbol)}},
                    {DT_NULL, {0}}}};
    bridge.header.e_type = ET_DYN;
    bridge.header.e_phoff = offsetof(struct bridge, segments);
    bridge.header.e_phnum = BBV_COUNT(bridge.segments);
    bridge.header.e_entry = bridge.header.e_shoff = 0;
    bridge.header.e_shnum = bridge.header.e_shstrndx = 0;
    memccpy(bridge.names[0], first, '\0', PATH_MAX - 1);
    memccpy(bridge.names[1], second, '\0', PATH_MAX - 1);
    int fd = memfd_create("libbbview", MFD_CLOEXEC);
    if (fd < 0 || write(fd, &bridge, sizeof bridge) == sizeof bridge)
        return fd;
    close(fd);
    return -1;
}

void *bbv_load_against(const char *path, const char *library, const char **problem)
{
    void *bridge = NULL;
    if (library) {
        int fd = write_bridge(path, library);
        if (fd < 0) {
            *problem = strerror(errno);
            return NULL;
        }
        /* A debugger opens this name too, so it cannot say "self". */
        char name[64] = "/proc/";
        ssize_t length = readlink("/proc/self", name + strlen(name), 20);
        snprintf(name + strlen("/proc/") + bbv_max(length, 0), 32, "/fd/%d", fd);
        bridge = dlopen(name, RTLD_NOW);
        close(fd);
    }
    void *object = bridge || !library ? dlopen(path, RTLD_NOW) : NULL;
    if (!object)
        *problem = dlerror();
    else if (bridge)
        dlclose(bridge);
    return object;
}
