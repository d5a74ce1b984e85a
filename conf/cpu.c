/* [cpu]: the kernel's samples of where processes spend their CPU time. */
#include "conf/conf.h"

#include "lib/base/clock.h"

/* The default periods are primes, so that no timer of an application keeps step with them. */
static const conf_key keys[] = {
    {CONF_KEY(conf_cpu, samples, bool, "yes")},
    {CONF_KEY(conf_cpu, period, duration, "53ms"), .min = NT_MILLISECOND, .max = NT_SECOND},
    {CONF_KEY(conf_cpu, fast_period, duration, "7ms"), .min = NT_MILLISECOND, .max = NT_SECOND},
    {CONF_KEY(conf_cpu, per_thread, bool, "no")},
};

static int finish(conf *config NT_UNUSED, conf_section *section, nt_error *error) {
    conf_cpu *cpu = (conf_cpu *)section;

    if (cpu->period % NT_MILLISECOND || cpu->fast_period % NT_MILLISECOND)
        return conf_section_fail(section, cpu->period % NT_MILLISECOND ? "period" : "fast_period",
                                 error, "a sample stands for whole milliseconds; round this");
    cpu->fast_period = NT_MIN(cpu->fast_period, cpu->period);
    return 0;
}

const conf_kind conf_cpu_kind = {
    .name = "cpu",
    .size = sizeof(conf_cpu),
    .offset = offsetof(conf, cpu),
    .keys = keys,
    .key_count = NT_COUNT(keys),
    .finish = finish,
};
