/* NVRTC's optimizer and ptxas take four fifths of a kernel's time to compile, and most tests of
 * CUDA run a kernel once, on little data. So those run unoptimized PTX on the stand-in. */
#ifndef FG_TESTS_UNOPTIMIZED_H
#define FG_TESTS_UNOPTIMIZED_H

#include <fusegrad/device.h>

/* Has a newly opened device compile that way. It leaves alone any but the stand-in, and one whose
 * NVRTC is older than 12.9. */
void skip_cuda_optimizer(fg_device *device);

#endif
