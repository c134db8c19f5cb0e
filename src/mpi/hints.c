#include "mpi/hints.h"

#include "mpi/entry.h"
#include "mpi/file.h"

#include <stdlib.h>
#include <string.h>

#define VALUE_BYTES 256

static bool look_up(MPI_Info info, const char *key, char value[VALUE_BYTES])
{
    int found = 0;
    if (key && info != MPI_INFO_NULL)
        PMPI_Info_get(info, key, VALUE_BYTES - 1, value, &found);
    return found;
}

void bbv_hints_read(MPI_Info info, struct bbv_settings *settings, bool speaks)
{
    for (size_t i = 0; i < BBV_SETTING_COUNT; i++) {
        const struct bbv_setting *setting = &bbv_setting_table[i];
        const char *keys[] = {setting->standard_hint, setting->hint};
        char value[VALUE_BYTES];
        for (size_t k = 0; k < BBV_COUNT(keys); k++)
            if (look_up(info, keys[k], value) && !bbv_setting_parse(setting, value, settings) &&
                speaks)
                bbv_setting_complain(setting, keys[k], value);
    }
}

static int64_t number(MPI_Info info, const char *key)
{
    char value[VALUE_BYTES];
    int64_t found = look_up(info, key, value) ? strtoll(value, NULL, 10) : 0;
    return found > 0 && found <= INT_MAX ? found : 0;
}

struct bbv_mpi_facts bbv_hints_facts(MPI_File handle, MPI_Info given)
{
    MPI_Info info;
    char value[VALUE_BYTES];
    if (bbv_pmpi.File_get_info(handle, &info))
        info = MPI_INFO_NULL;
    /* An MPI that takes all ranks for one host reports one aggregator, which nobody asked for. */
    int64_t writers = number(given, "cb_nodes");
    struct bbv_mpi_facts facts = {
        .stripe = bbv_max(number(info, "striping_unit"), number(info, "stripe_size")),
        .targets = bbv_max(number(info, "striping_factor"), number(info, "stripe_width")),
        .writers = writers || number(info, "cb_nodes") < 2 ? writers : number(info, "cb_nodes"),
        .gathers = look_up(info, "romio_ds_write", value) && strcmp(value, "disable") != 0,
        .locks_on_nfs = look_up(info, "romio_filesystem_type", value) && !strncmp(value, "NFS", 3),
        .locks_others_out = number(info, "cray_cb_write_lock_mode") == 1 ||
                            number(given, "cray_cb_write_lock_mode") == 1};
    if (info != MPI_INFO_NULL)
        PMPI_Info_free(&info);
    return facts;
}

MPI_Info bbv_hints_for_replay(void)
{
    MPI_Info info = MPI_INFO_NULL;
    if (PMPI_Info_create(&info))
        return MPI_INFO_NULL;
    PMPI_Info_set(info, "romio_cb_write", "disable");
#ifdef OPEN_MPI
    /* Without this one aggregator writes all pieces, takes a short write for a whole one, and
     * strands the other ranks if it fails. Version 4 wants any value but "false". */
    PMPI_Info_set(info, "collective_buffering", OMPI_MAJOR_VERSION < 5 ? "disable" : "false");
#endif
    return info;
}

int bbv_get_info(MPI_File handle, MPI_Info *info)
{
    struct bbv_visit visit = bbv_enter(handle);
    int code = visit.mpi->File_get_info(handle, info);
    for (size_t i = 0; visit.file && code == MPI_SUCCESS && i < BBV_SETTING_COUNT; i++) {
        const struct bbv_setting *setting = &bbv_setting_table[i];
        if (setting->hint)
            PMPI_Info_set(*info, setting->hint,
                          bbv_setting_text(setting, &visit.file->own.settings).text);
    }
    return bbv_leave(&visit, code);
}
