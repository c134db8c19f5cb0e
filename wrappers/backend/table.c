/* What a back end exports, and its ways to what is behind the library. */
#include "mpi/process.h"
#include "wrap.h"

extern const char __ehdr_start[], __etext[] __attribute__((visibility("hidden")));

static bool attach(const struct bbv_behind *behind)
{
#define TAKE(name, ...)                                                                            \
    bbv_next.name = behind->next[BBV_CALL_##name];                                                 \
    bbv_pmpi.name = behind->pmpi[BBV_CALL_##name];
#define TAKE_BOTH(name, ...) TAKE(name, ) BBV_IF_MPI4(TAKE(name##_c, ))
    BBV_DATA_CALLS(TAKE_BOTH)
    BBV_END_CALLS(TAKE)
    BBV_OTHER_CALLS(TAKE)
    bbv_handlers = behind->handlers;
    bbv_process_start();
    return bbv_adapt_to(behind->library);
}

#define OFFER(name, ...) [BBV_CALL_##name] = bbv_on_##name,
#define OFFER_BOTH(name, ...) OFFER(name, ) BBV_IF_MPI4(OFFER(name##_c, ))

BBV_EXPORT const struct bbv_backend bbview_backend = {
    .version = BBV_VERSION,
    .attach = attach,
    .calls = {BBV_DATA_CALLS(OFFER_BOTH) BBV_END_CALLS(OFFER) BBV_OTHER_CALLS(OFFER)},
    .open_unseen = bbv_open_unseen,
    .flush = bbv_flush,
    .get_counters = bbv_get_counters,
    .wait = bbv_wait,
    .code = __ehdr_start,
    .code_end = __etext,
    .watching = &bbv_watching,
    .settle_path = bbv_settle_path,
    .settle_descriptor = bbv_settle_descriptor,
    .settle_sighting = bbv_settle_sighting,
    .mode_to_add = bbv_mode_to_add,
};
