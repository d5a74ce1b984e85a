/* [forward NAME]: recorded events that also go to the journal. */
#pragma once

#include "conf/condition.h"

typedef struct conf_forward {
    conf_section section;
    conf_condition when;
    int priority; /* as syslog numbers them: 0 is emerg, 7 is debug */
    bool stacks;
    uint64_t rate; /* messages a second */
    uint64_t burst;
} conf_forward;

extern const conf_kind conf_forward_kind;
