/* Running a pre-written kernel's tasks. These two complete any fg_edition for the CPU. */
#ifndef FG_CPU_TASKS_H
#define FG_CPU_TASKS_H

#include "src/runtime/backend.h"

size_t fg_cpu_schedule_tasks(const fg_device *device, fg_pass *pass);
fg_status fg_cpu_launch_tasks(fg_device *device, const fg_pass *pass, void *scratch);

#endif
