/* Reporting an index that is out of range. */
#ifndef FG_FAULT_H
#define FG_FAULT_H

#include "integer.h"
#include "jit/ir/binding.h"

OUT_OF_LINE void report_lanes(fg_fault *record, real source, integer position, integer value,
                              integer limit)
{
    for (int lane = 0; lane < LANES; lane++) {
        if (source[lane] != 0)
            record->report(record, (i64)source[lane], INT_LANE(position, lane),
                           INT_LANE(value, lane), INT_LANE(limit, lane));
    }
}

#endif
