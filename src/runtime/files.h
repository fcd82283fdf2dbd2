/* Whole-file reads and writes on descriptors. False means failure, with the cause in errno. */
#ifndef FG_RUNTIME_FILES_H
#define FG_RUNTIME_FILES_H

#include "jit/support/text.h"

bool fg_write_all(int fd, const void *bytes, size_t length);

/* Appends all that is left to read. */
bool fg_read_all(fg_text *out, int fd);

/* Fails with what errno says. */
fg_status fg_system_error(void);

#endif
