/* This process's time and memory. */
#ifndef FG_TESTS_FAULTS_SOAK_METER_H
#define FG_TESTS_FAULTS_SOAK_METER_H

/* Past these, allocations fail and the process is killed. */
void cap(int mib, int cpu_seconds);

double cpu_seconds(void);
double resident_mib(void);
double peak_mib(void);

#endif
