/* Turning the bad index that a kernel has recorded into an error. Each is reported once.
 *
 * On the host, the call that met the index reports it. A GPU posts it to a mailbox in host memory,
 * where a later call finds it without waiting. That call does its own work first. */
#ifndef FG_RUNTIME_DEVICE_FAULT_H
#define FG_RUNTIME_DEVICE_FAULT_H

#include "src/runtime/device/device.h"

/* Gives the device its record, if it has none yet. It needs the device's lock. */
fg_status fg_fault_prepare(fg_device *device);
void fg_fault_release(fg_device *device);

/* Whether a GPU has posted a fault that this thread is to report. */
bool fg_fault_is_posted(const fg_device *device);

/* Reports what the host has recorded or a GPU has posted. It needs the device's lock. */
fg_status fg_fault_collect(fg_device *device);

/* Follows the launches of a call that checks indices, under the device's lock. On the host it
 * reports their fault. A prepared call may have been captured, to be replayed at any later time. */
fg_status fg_fault_note_checks(fg_device *device, bool is_prepared);

/* Precedes that for a call with loops, and fails if they may have been cut short. */
fg_status fg_fault_check_interrupt(fg_device *device);

/* The functions below take the lock themselves. */

/* Reports a posted fault, and never waits. */
fg_status fg_fault_poll(fg_device *device);

/* Does the same, but waits if none is posted and work that checks indices may still be queued. */
fg_status fg_fault_await(fg_device *device);

/* Leaves no fault queued or posted. It gives the error of any such fault, and else `status`. */
fg_status fg_fault_drain(fg_device *device, fg_status status);

/* Between these two, this thread's calls leave a posted fault alone. They go around a sequence of
 * calls that must not stop halfway, and may nest. */
void fg_fault_defer(void);
void fg_fault_resume(void);

#endif
