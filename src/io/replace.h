/* Replacing a file in one step that survives a crash. */
#ifndef FG_IO_REPLACE_H
#define FG_IO_REPLACE_H

#include <fusegrad/base.h>

typedef fg_status fg_file_writer(int fd, const void *context);

/* Writes a draft beside `path`, syncs it and renames it. It follows a link and keeps permissions.
 */
fg_status fg_replace_file(const char *path, fg_file_writer *writer, const void *context);

#endif
