/* [metrics]: the file of Prometheus text. */
#include "conf/conf.h"

#include "lib/base/clock.h"

static const conf_key keys[] = {
    {CONF_KEY(conf_metrics, file, path, NULL)},
    {CONF_KEY(conf_metrics, interval, duration, "15s"), .min = 100 * NT_MILLISECOND, .max = NT_DAY},
};

const conf_kind conf_metrics_kind = {
    .name = "metrics",
    .size = sizeof(conf_metrics),
    .offset = offsetof(conf, metrics),
    .keys = keys,
    .key_count = NT_COUNT(keys),
};
