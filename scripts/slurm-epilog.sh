#!/bin/sh
# A Slurm epilog that lands what a job left staged on this node. Name it in slurm.conf as Epilog=,
# ahead of anything that wipes the staging directory, and leave it where it was installed.
#
# It runs as the job's user: root never opens a user's logs or destinations.

# Where your site's jobs stage. An epilog does not see the job's environment.
dir=${BBVIEW_DIR:-/tmp}
bbview=$(dirname "$0")/../../bin/bbview

if ! problem=$(runuser -u "$SLURM_JOB_USER" -- "$bbview" wait --dir "$dir" --timeout 10min 2>&1); then
    logger -t bbview -- "job $SLURM_JOB_ID of $SLURM_JOB_USER left staged data: $problem"
fi
# A failing epilog drains the node, which one user's full quota should not do.
exit 0
