/* Slurm kills a step at once when a rank's connection to its PMIx server breaks. So `bbview run`,
 * when it stays as the task, keeps that connection open until it has landed what a crash has left.
 */
#ifndef BBV_PMIX_H
#define BBV_PMIX_H

/* Gives the connection to that task, if there is one. Comes after MPI has started. */
void bbv_pmix_lend_connection(void);

#endif
