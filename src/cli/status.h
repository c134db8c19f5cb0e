/* The three things that `bbview status` can look at. Each is first made into the JSON that --json
 * prints, and the tables for people are made of that. */
#ifndef BBV_STATUS_H
#define BBV_STATUS_H

#include "cli/json.h"

/* What this user has staged in cli_settings.dir. */
json_t *cli_status_area(void);
/* An array of those, for each user that this one can act as and each job with a directory. */
json_t *cli_status_areas(void);
/* An array that says of each named file, and of each file below a named directory, whether it is
 * whole. The paths end with NULL. */
json_t *cli_status_files(char *const *paths);

#endif
