/* The IDX files that MNIST and its kin come in, compressed or not. */
#ifndef FG_EXAMPLES_IDX_H
#define FG_EXAMPLES_IDX_H

#include <fusegrad/fusegrad.h>

/* FOLDER/NAME.gz or else FOLDER/NAME, as u8 of [items] or [items, pixels]. Exits if it cannot. */
fg_tensor *load_idx(fg_device *device, const char *folder, const char *name);

#endif
