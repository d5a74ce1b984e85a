/* [limits]: what recording may cost the daemon and the applications. */
#include "conf/conf.h"

#include "lib/base/clock.h"

static const conf_key keys[] = {
    {CONF_KEY(conf_limits, hold_back, duration, "1s"), .min = 10 * NT_MILLISECOND,
     .max = NT_MINUTE},
    {CONF_KEY(conf_limits, memory, size, "256M"), .min = NT_MIB},
    {CONF_KEY(conf_limits, source_memory, size, "32M"), .min = NT_MIB},
    {CONF_KEY(conf_limits, table_memory, size, "512M"), .min = NT_MIB},
    {CONF_KEY(conf_limits, write_queue, size, "32M"), .min = 256 * NT_KIB},
    {CONF_KEY(conf_limits, buffer_size, size, "64M"), .min = CONF_BUFFER_SIZE_MIN,
     .max = CONF_BUFFER_SIZE_MAX},
    {CONF_KEY(conf_limits, rate, rate, "16M"), .min = CONF_RATE_MIN, .can_be_off = true},
    {CONF_KEY(conf_limits, exception_rate, rate, "512K"), .min = CONF_RATE_MIN, .can_be_off = true},
    {CONF_KEY(conf_limits, cpu_budget, share, "1%"), .min = CONF_CPU_BUDGET_MIN,
     .max = CONF_CPU_BUDGET_MAX, .can_be_off = true, .refuses_zero = true},
    {CONF_KEY(conf_limits, memory_budget, size, "16M"), .min = CONF_MEMORY_BUDGET_MIN,
     .can_be_off = true, .refuses_zero = true},
    {CONF_KEY(conf_limits, sessions_per_user, count, "2048"), .min = 1, .max = 1000000},
    {CONF_KEY(conf_limits, processes, count, "1024"), .min = 1, .max = 1000000},
    {CONF_KEY(conf_limits, stop_timeout, duration, "5s"), .min = 100 * NT_MILLISECOND,
     .max = 10 * NT_MINUTE},
    {CONF_KEY(conf_limits, stall_timeout, duration, "30s"), .min = NT_SECOND, .max = NT_HOUR},
};

const conf_kind conf_limits_kind = {
    .name = "limits",
    .size = sizeof(conf_limits),
    .offset = offsetof(conf, limits),
    .keys = keys,
    .key_count = NT_COUNT(keys),
};
