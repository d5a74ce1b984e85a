/* The settings that a running daemon cannot change: what it opened before it gave up its rights. */
#pragma once

#include "conf/conf.h"

#define CONF_FIXED_KEYS 7

/* Static names, such as "[output] directory". */
typedef struct conf_fixed_keys {
    const char *keys[CONF_FIXED_KEYS];
    size_t count;
} conf_fixed_keys;

/*
 * Moves those settings from `running` into `fresh`, and returns the keys whose values differed.
 * Afterwards `running` may only be freed.
 */
conf_fixed_keys conf_keep_fixed(conf *fresh, conf *running);
