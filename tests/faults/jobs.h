/* Small jobs that between them use every part of the library, and survive any failure. */
#ifndef FG_TESTS_FAULTS_JOBS_H
#define FG_TESTS_FAULTS_JOBS_H

#include <fusegrad/fusegrad.h>

int job_count(void);
const char *job_name(int which);

/* Opens the device, and frees all that it made. `result` is a digest of what the job computed, and
 * any files and texts of its making are left in the folder. */
fg_status run_job(int which, const char *device_name, const char *folder, double *result);

#endif
