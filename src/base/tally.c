#include "base/tally.h"

const struct bbv_label bbv_reasons[BBV_REASON_COUNT] = {
    [BBV_STAGED] = {"staged", NULL},
    [BBV_FAST_DESTINATION] = {"fast_destination",
                              "the destination is a local disk and as fast as staging; "
                              "BBVIEW_STAGE=always stages all the same"},
    [BBV_LONG_RUNS] = {"long_runs",
                       "these writes already run at the destination's full speed; on a "
                       "shared file system BBVIEW_MODE=burst hides them"},
    [BBV_FREQUENT_FLUSHES] = {"frequent_flushes",
                              "too little is written between syncs, reads and closes to gain from "
                              "merging; do those less often"},
    [BBV_GAPS] = {"gaps", "the writes leave gaps that no rank fills; write whole records"},
    [BBV_INDEPENDENT_ACROSS_NODES] =
        {"independent_across_nodes",
         "reads or POSIX calls stopped the staging; a collective write or a sync resumes it"},
    [BBV_NONBLOCKING_ACROSS_NODES] = {"nonblocking_across_nodes",
                                      "use blocking collective writes; staged ones return quickly"},
    [BBV_SHARED_POINTER] = {"shared_pointer", "use ordered writes or explicit offsets"},
    [BBV_OTHER_GROUP] = {"other_group", "close the file on one communicator before opening it on "
                                        "another that spans nodes"},
    [BBV_POSIX_DESCRIPTOR] = {"posix_descriptor",
                              "a rank holds the file open through POSIX; close that descriptor"},
    [BBV_OTHER_NODE] = {"other_node",
                        "ranks outside the communicator use the file, or may; open it on all "
                        "ranks, remove an old file first, or set BBVIEW_CONSISTENCY=mpi"},
    [BBV_FILE_SYSTEM] = {"file_system", "the destination or its hints allow no second writer, or "
                                        "it cannot hold a marker"},
    [BBV_SCHEDULER] = {"scheduler", "the data could not land within a second, as it must without "
                                    "the Slurm plugin; ask the site to install that"},
    [BBV_THREADS] = {"threads", NULL},
    [BBV_CAPACITY] = {"capacity", "raise BBVIEW_CAPACITY or give BBVIEW_DIR more room"},
    [BBV_STAGING_ERROR] = {"staging_error", "check BBVIEW_DIR with `bbview doctor`"},
    [BBV_DATATYPE] = {"datatype", "a datatype is too deep or large, or a view does not ascend"},
    [BBV_DEVICE_MEMORY] = {"device_memory", "copy the data to host memory before writing it"},
    [BBV_DATA_REPRESENTATION] = {"data_representation", "use the \"native\" representation"},
    [BBV_ATOMIC] = {"atomic", "leave atomic mode off"},
    [BBV_SEQUENTIAL] = {"sequential", "open without MPI_MODE_SEQUENTIAL"},
    [BBV_NO_AGENT] = {"no_agent", "run `bbview doctor`; across nodes, set BBVIEW_INTERFACE"},
    [BBV_RESOURCES] = {"resources", "memory, descriptors or communicators ran short"},
    [BBV_STAGING_DIRECTORY] = {"staging_directory", "set BBVIEW_DIR to a node-local directory"},
    [BBV_NO_POSIX_PATH] = {"no_posix_path", NULL},
    [BBV_EXCLUDED] = {"excluded", "see BBVIEW_INCLUDE and BBVIEW_EXCLUDE"},
    [BBV_OFF] = {"off", "set BBVIEW_MODE=safe"},
    [BBV_BAD_ARGUMENT] = {"bad_argument", NULL},
};

const struct bbv_label bbv_causes[BBV_CAUSE_COUNT] = {
    [BBV_BY_CLOSE] = {"close", "with BBVIEW_MODE=burst, close does not wait for the destination"},
    [BBV_BY_SYNC] = {"sync", "sync less often, or use BBVIEW_MODE=burst"},
    [BBV_BY_READ] = {"read", "read back less of what was just written"},
    [BBV_BY_PASSED_WRITE] = {"passed_write", NULL},
    [BBV_BY_OVERLAP] = {"overlap", "nodes rewrite each other's ranges on a local disk"},
    [BBV_BY_RESIZE] = {"resize", NULL},
    [BBV_BY_OPEN] = {"open", NULL},
    [BBV_BY_POSIX] = {"posix", "the program also reaches the open file through POSIX calls"},
    [BBV_BY_CAPACITY] = {"capacity", "raise BBVIEW_CAPACITY or give BBVIEW_DIR more room"},
    [BBV_BY_AGE] = {"age", NULL},
    [BBV_BY_REQUEST] = {"request", NULL},
};

int64_t bbv_tally_flushes(const struct bbv_tally *tally)
{
    int64_t flushes = 0;
    for (size_t i = 0; i < BBV_CAUSE_COUNT; i++)
        flushes += tally->causes[i];
    return flushes;
}
