#include "daemon/process/unsupported.h"

#include "lib/merge/recorder-event.h"

static const struct unsupported table[] = {
    {NT_FEATURE_EVENT_SOURCE,
     "its runtimeconfig.json sets System.Diagnostics.Tracing.EventSource.IsSupported to false, "
     "which silences the thread pool, counters, logs and its own events",
     "Build it with EventSourceSupport=true, or remove that setting, and restart it.",
     BUILD_NO_EVENT_SOURCE, 0},
    {NT_FEATURE_STACKS, "it is compiled with NativeAOT, whose events have no stacks",
     "For stacks, publish it without PublishAot.", BUILD_NATIVE_AOT, 0},
    {NT_FEATURE_CONTENTION,
     "it is compiled with NativeAOT, which reports lock waits only from .NET 9 on",
     "Move it to .NET 9 or later.", BUILD_NATIVE_AOT, 9},
};

static const struct unsupported hidden_cgroup = {
    NT_FEATURE_CGROUP,
    "its cgroup is in none of the daemon's mounts, so its limits and its throttling are unknown, "
    "and a trigger on a percentage of its memory fires late or never",
    .advice = "Mount the host's /sys/fs/cgroup in the daemon's container, read-only and at any "
              "path, and restart the daemon."};

const struct unsupported *unsupported_next(const struct facts *facts, unsigned major,
                                           const struct unsupported *previous) {
    if (previous == &hidden_cgroup)
        return NULL;
    for (const struct unsupported *row = previous ? previous + 1 : table;
         row < table + NT_COUNT(table); row++)
        if ((facts->numbers.build_options & row->option) &&
            (!row->cured_in || major < row->cured_in))
            return row;
    return facts->numbers.cgroup_hidden ? &hidden_cgroup : NULL;
}
