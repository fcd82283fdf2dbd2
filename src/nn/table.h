/* Rows of f64 on a device, which kernels add to so that the host need not wait for them. */
#ifndef FG_NN_TABLE_H
#define FG_NN_TABLE_H

#include "src/base/base.h"
#include "src/tensor/tensor.h"

typedef struct fg_table {
    fg_tensor *tensor;
    int n_rows;           /* Later rows hold anything, so setting this to 0 empties the table. */
    FG_LIST(double) copy; /* on the host */
} fg_table;

fg_status fg_table_create(fg_table *table, fg_device *device, int width);
void fg_table_free(fg_table *table);

/* Makes room for so many rows, on the device and in the copy. Views of rows end with that. */
fg_status fg_table_make_room(fg_table *table, int n_rows);

/* A transient view of a row that there is room for. */
fg_status fg_table_row(fg_tensor *out, const fg_table *table, int row);

/* Takes the status of a call that wrote the rows up to this one, and gives it back. */
fg_status fg_table_note_write(fg_table *table, int row, fg_status status);

/* Fills the copy with at least `n_rows` rows. Those that the table lacks are zeros. */
fg_status fg_table_read(fg_table *table, int n_rows);

/* Makes the table the first `n_rows` rows of its copy. */
fg_status fg_table_write(fg_table *table, int n_rows);

/* Transient scalars for a kernel. The first takes any tensor or number with one element. The second
 * takes that or an fg_weight_sum, and gives two whose quotient is the sum of the weights. */
fg_status fg_as_scalar(fg_tensor *out, fg_tensor *t);
fg_status fg_as_sum_and_unit(fg_tensor out[2], fg_tensor *weights);

#endif
