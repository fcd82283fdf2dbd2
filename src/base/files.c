#include "src/base/base.h"
#include "src/base/text.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

fg_status fg_system_error(void)
{
    return FG_FAIL(errno == ENOMEM ? FG_ERR_NOMEM : FG_ERR_IO, "%s", strerror(errno));
}

bool fg_write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        const ssize_t count =
            TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));
        if (count < 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

bool fg_read_all(fg_text *out, int fd)
{
    char block[16384];
    ssize_t count;
    while ((count = TEMP_FAILURE_RETRY(read(fd, block, sizeof block))) > 0)
        fg_text_append(out, block, (size_t)count);
    return count == 0;
}
