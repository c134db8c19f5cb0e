/* What the checks of `bbview doctor` share. */
#ifndef BBV_CLI_DOCTOR_H
#define BBV_CLI_DOCTOR_H

#include "store/staging.h"

#include <stdio.h>

struct doctor {
    struct bbv_staging staging;
    const char *destination;
    FILE *findings, *advice;
    bool failed;
};

void doctor_find(struct doctor *doctor, const char *topic, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void doctor_advise(struct doctor *doctor, bool failed, const char *text);

/* A nameless file, so that nothing is left behind whatever happens. */
int doctor_scratch_file(const char *dir, int flags);

/* `program` may be NULL. */
void doctor_check_backends(struct doctor *doctor, const char *program);

/* The staging directory must be open. */
void doctor_check_agent(struct doctor *doctor);
void doctor_check_survival(struct doctor *doctor);

#endif
