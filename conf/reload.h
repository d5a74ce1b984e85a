/* The settings that a running daemon cannot change: what it opened before it gave up its rights. */
#pragma once

#include "conf/conf.h"

#define CONF_FIXED_KEYS 4

/* Static names, such as "[output] directory". */
typedef struct conf_fixed_keys {
    const char *keys[CONF_FIXED_KEYS];
    size_t count;
} conf_fixed_keys;

/*
 * Gives `fresh` the values of those settings that are in `running`, which is then only fit to be
 * freed. Returns the ones that differed.
 */
conf_fixed_keys conf_keep_fixed(conf *fresh, conf *running);
