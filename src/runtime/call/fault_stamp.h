/* When the computation of a gradient began, so that an optimizer can tell whether it met a bad
 * index. The clock is the device's `faults_reported`: any fault beyond a gradient's reading of it
 * may have had a part in that gradient. */
#ifndef FG_RUNTIME_CALL_FAULT_STAMP_H
#define FG_RUNTIME_CALL_FAULT_STAMP_H

#include "src/runtime/call/call.h"

/* This reading is before all others, for a gradient that met a bad index on another rank. */
enum { FG_FAULT_STAMP_SPOILED = -1 };

/* Stamps a gradient that a loss has just written whole, until its next write. A tape's gradient
 * keeps the earlier of the two readings. The gradient may be NULL. */
void fg_fault_stamp_set(fg_tensor *gradient, int64_t faults);

/* Stamps the gradients of a step that has just been launched, if it is a loss. */
void fg_fault_stamp_set_for_step(const fg_step *step, int64_t faults);

/* Stamps a parameter's gradient on the tape. This holds while backward calls add to it. */
void fg_fault_stamp_start_sum(fg_tensor *gradient, int64_t faults);

/* Gives false if the stamp is unknown, as it is for what any other call has written. */
bool fg_fault_stamp_find(const fg_tensor *gradient, int64_t *faults);

/* This must follow each use, since a graph or another library may rewrite the memory unnoticed. */
void fg_fault_stamp_forget(fg_tensor *gradient);

/* Describes a transient scalar for a kernel to read. It counts the faults up to that kernel, in
 * the units of the device's `faults_reported`, and so includes those that are yet to be posted. */
fg_status fg_fault_counter(fg_tensor *out, fg_device *device);

#endif
