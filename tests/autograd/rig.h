/* What the suites of the tape and of training share. clear_tape_rig() frees all that these give. */
#ifndef FG_TESTS_AUTOGRAD_RIG_H
#define FG_TESTS_AUTOGRAD_RIG_H

#include "tests/structure/rig.h"

extern fg_device *device;
extern fg_tape *tape;

/* Sets those two. */
void use_tape(int which);
void clear_tape_rig(void);

/* Runs a constructor such as fg_layer_relu(&made), and gives what it made. */
#define MAKE(type, call)                                                                           \
    __extension__({                                                                                \
        type *made;                                                                                \
        ASSERT_OK(call);                                                                           \
        made;                                                                                      \
    })

/* Likewise, to be freed by the rig. */
#define KEPT(type, call) keep_##type(MAKE(type, call))
fg_layer *keep_fg_layer(fg_layer *layer);
fg_optimizer *keep_fg_optimizer(fg_optimizer *optimizer);
fg_loader *keep_fg_loader(fg_loader *loader);
fg_trainer *keep_fg_trainer(fg_trainer *trainer);
fg_tape *keep_fg_tape(fg_tape *other);
fg_kv_cache *keep_fg_kv_cache(fg_kv_cache *cache);

#define VARS(...) ((fg_var[]){__VA_ARGS__})
#define LAYERS(...) COUNT(((fg_layer *[]){__VA_ARGS__})), ((fg_layer *[]){__VA_ARGS__})
#define F64(shape, ...) tensor_of(FG_F64, shape, VALUES(__VA_ARGS__))
#define F32(shape, ...) tensor_of(FG_F32, shape, VALUES(__VA_ARGS__))

fg_var input(fg_tensor *tensor);
fg_var parameter(fg_tensor *tensor);

/* Fails the test if the tape has failed. */
fg_tensor *value_of(fg_var x);

/* The tape has failed so, and is then reset. */
#define ASSERT_REFUSED(var, status, text)                                                          \
    do {                                                                                           \
        ck_assert_ptr_null(fg_var_tensor(var));                                                    \
        ASSERT_FAILS(fg_tape_status(tape), status, text);                                          \
        fg_tape_reset(tape);                                                                       \
    } while (0)

#define ASSERT_SHAPE(tensor, ...) assert_shape(tensor, SHAPE(__VA_ARGS__), __LINE__)
void assert_shape(const fg_tensor *tensor, shape want, int line);

/* A file's path in this test's own folder, valid until the rig is cleared. */
const char *path_to(const char *name);

#endif
