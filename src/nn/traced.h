/* Layers that are one traced function, which a linear layer can take for its epilogue. */
#ifndef FG_NN_TRACED_H
#define FG_NN_TRACED_H

#include "src/nn/layer.h"

/* The layer as an epilogue of a product of this shape, or NULL if it cannot be one. After the
 * product, that takes the layer's parameters and then any bias. */
const fg_function *fg_layer_as_epilogue(const fg_layer *layer, const fg_shape *product,
                                        bool has_bias);

#endif
