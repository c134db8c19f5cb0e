/* Reaches libraries that were opened with RTLD_LOCAL, as Python opens its modules, without making
 * their symbols visible to the rest of the process. */
#ifndef BBV_SCOPE_H
#define BBV_SCOPE_H

/* A handle for the loaded object that holds an address, or NULL. */
void *bbv_object_at(const void *address);

/* Opens the object at `path`, taking what it leaves undefined from the process's global symbols and
 * then from the loaded library named `library`, if that is not NULL. If that fails, NULL and a
 * `problem`. */
void *bbv_load_against(const char *path, const char *library, const char **problem);

#endif
