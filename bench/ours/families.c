#include "families.h"

#include "decoding.h"
#include "fitting.h"
#include "jacobian.h"
#include "loops.h"
#include "prewritten.h"
#include "sparse.h"
#include "training.h"

const workload *require_workload(const char *kind)
{
    const workload *(*const families[])(const char *) = {
        find_workload, find_prewritten, find_training, find_decoding,
        find_sparse,   find_fitting,    find_loops,    find_jacobian};
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        const workload *found = families[i](kind);
        if (found)
            return found;
    }
    die("unknown workload %s", kind);
}
