/* bbview-copy-bench: the gather and scatter loops against memcpy, in GB/s, as JSON lines.
 * The runs fill half of a buffer that stays in the cache, as a replay window does. */
#include "layout/copy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTES (1024 * BBV_KIB)
#define TRIES 200

enum direction {
    COPY,
    GATHER,
    SCATTER
};

static double best_speed(enum direction direction, int64_t run, char *spread, char *packed)
{
    struct bbv_layout layout = {.size = run, .extent = 2 * run};
    struct bbv_piece piece = {.bytes = run, .stride = 2 * run, .count = BYTES / run};
    int64_t best = BBV_LIMIT;
    for (int i = 0; i < TRIES; i++) {
        int64_t began = bbv_now();
        if (direction == COPY)
            memcpy(packed, spread, BYTES);
        else if (direction == GATHER)
            bbv_gather((struct bbv_buffer){&layout, (intptr_t)spread}, 0, run * piece.count,
                       packed);
        else
            bbv_scatter(&piece, (intptr_t)spread, packed);
        best = bbv_min(best, bbv_now() - began);
    }
    return (double)BYTES / (double)best;
}

static bool agree(int64_t run, const char *spread, const char *packed)
{
    for (int64_t i = 0; i < BYTES / run * run; i++)
        if (packed[i] != spread[i / run * 2 * run + i % run])
            return false;
    return true;
}

int main(void)
{
    static const int64_t RUNS[] = {4, 8, 24, 64, 100, 280, 1024, 4096};
    static _Alignas(64) char spread[2 * BYTES];
    static _Alignas(64) char packed[BYTES];
    for (size_t i = 0; i < BBV_COUNT(RUNS); i++) {
        for (int64_t k = 0; k < 2 * BYTES; k++)
            spread[k] = (char)(k % 251);
        double copy = best_speed(COPY, RUNS[i], spread, packed);
        double gather = best_speed(GATHER, RUNS[i], spread, packed);
        bool right = agree(RUNS[i], spread, packed);
        memset(spread, 0, sizeof spread);
        double scatter = best_speed(SCATTER, RUNS[i], spread, packed);
        if (!right || !agree(RUNS[i], spread, packed))
            return EXIT_FAILURE;
        printf("{\"run\": %d, \"memcpy\": %.2f, \"gather\": %.2f, \"scatter\": %.2f}\n",
               (int)RUNS[i], copy, gather, scatter);
    }
    return EXIT_SUCCESS;
}
