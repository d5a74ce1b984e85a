#include "daemon/watch/watch.h"

#include <uv.h>

static void on_match(void *context, const conf_section *section,
                     const struct occurrence *occurrence) {
    struct watch *watch = context;

    if (section->kind == &conf_trigger_kind)
        triggers_notice(&watch->triggers, (const conf_trigger *)section, occurrence);
    else
        forwards_send(&watch->forwards, (const conf_forward *)section, occurrence,
                      watch->matcher.analysis->clock);
}

int watch_configure(struct watch *watch, const conf *config) {
    bool ok = true;

    matcher_clear(&watch->matcher);
    for (const conf_trigger *at = NULL; ok && (at = conf_next(config, &conf_trigger_kind, at));)
        ok = matcher_add(&watch->matcher, &at->section, &at->when);
    for (const conf_forward *at = NULL; ok && (at = conf_next(config, &conf_forward_kind, at));)
        ok = matcher_add(&watch->matcher, &at->section, &at->when);
    if (!ok)
        matcher_clear(&watch->matcher);
    return ok ? 0 : -ENOMEM;
}

int watch_init(struct watch *watch, nt_analysis *analysis, const conf *config) {
    *watch = (struct watch){0};
    matcher_init(&watch->matcher, analysis, uv_get_total_memory() ?: UINT64_MAX, on_match, watch);
    stalls_init(&watch->stalls, analysis);
    heaps_init(&watch->heaps, analysis);
    return watch_configure(watch, config);
}

void watch_deinit(struct watch *watch) {
    matcher_deinit(&watch->matcher);
    triggers_deinit(&watch->triggers);
    forwards_deinit(&watch->forwards);
}

void watch_advance(struct watch *watch, int64_t watermark) {
    matcher_advance(&watch->matcher, watermark);
}
