/* [trigger NAME]: a snapshot, or a burst of more detail, when something happens. */
#pragma once

#include "conf/condition.h"

typedef struct conf_trigger {
    conf_section section;
    conf_condition when;
    uint64_t rate; /* exception: how many in one second it takes */
    bool snapshot;
    int64_t before;
    int64_t after;
    conf_list profile;
    conf_providers providers; /* once loaded, the whole burst, profiles included; may be empty */
    int64_t duration;
    int64_t cooldown;
    bool heap_snapshot;
    int64_t heap_cooldown;
} conf_trigger;

extern const conf_kind conf_trigger_kind;
