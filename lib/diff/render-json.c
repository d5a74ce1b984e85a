/* A diff as JSON, for programs. */
#include <math.h>

#include "lib/decode/scalar.h"
#include "lib/diff/render.h"

static const char *const sides[NT_SIDES] = {"base", "after"};

static void put_real(nt_json *json, const char *key, double real) {
    if (isfinite(real))
        nt_scalar_put_real(nt_json_value(json, key), real);
    else
        nt_json_null(json, key);
}

static void put_change(nt_json *json, const nt_difference *change) {
    static const char *const units[] = {"ms", "bytes", "count", "share"};
    static const char *const pers[] = {NULL, "request", "second"};
    const nt_measure_info *info = &nt_measure_table[change->kind];
    double unit = info->unit == NT_UNIT_NANOSECONDS ? NT_MILLISECOND : 1;

    nt_json_open(json, NULL, '{');
    nt_json_text(json, "kind", info->key);
    nt_json_text(json, "subject", *change->subject ? change->subject : NULL);
    nt_json_text(json, "unit", units[info->unit]);
    nt_json_text(json, "per", pers[change->per]);
    for (int side = 0; side < NT_SIDES; side++)
        put_real(json, sides[side], change->values[side] / unit);
    for (int side = 0; info->form == NT_MEASURE_TYPICAL && side < NT_SIDES; side++)
        put_real(json, side == NT_BASE ? "base_p99" : "after_p99",
                 (double)nt_histogram_percentile(&change->measures[side]->latencies, 99) / unit);
    nt_json_number(json, "base_events", change->measures[NT_BASE]->events);
    nt_json_number(json, "after_events", change->measures[NT_AFTER]->events);
    put_real(json, "impact_ms", change->impact / NT_MILLISECOND);
    nt_json_bool(json, "in_bursts", change->in_bursts);
    nt_json_bool(json, "with_loss", change->with_loss);
    nt_json_close(json, '}');
}

static void put_changes(nt_json *json, const char *key, const nt_differences *list, size_t limit) {
    nt_json_open(json, key, '[');
    for (size_t i = 0; i < NT_MIN(list->count, limit); i++)
        put_change(json, &list->items[i]);
    nt_json_close(json, ']');
}

static void put_side(nt_json *json, const nt_diff_service *service, int side) {
    const nt_side_service *own = service->sides[side];

    if (!own) {
        nt_json_null(json, sides[side]);
        return;
    }
    nt_json_open(json, sides[side], '{');
    nt_json_text(json, "version", service->versions[side]);
    nt_json_number(json, "processes", own->processes.count);
    put_real(json, "seconds", own->seconds);
    put_real(json, "start_up_seconds", own->start_up_seconds);
    put_real(json, "requests_per_second",
             nt_side_recorded(own, NT_TOPIC_REQUESTS) > 0 ? nt_side_load(own) : (double)NAN);
    nt_json_number(json, "unfinished", own->unfinished);
    nt_json_number(json, "lost", own->lost + own->lost_samples);
    nt_json_bool(json, "incomplete", own->incomplete || own->lost_samples);
    nt_json_close(json, '}');
}

static void put_service(nt_json *json, const nt_diff_service *service, size_t limit) {
    nt_json_open(json, NULL, '{');
    nt_json_text(json, "service", service->name);
    nt_json_text(json, "place", service->place);
    put_side(json, service, NT_BASE);
    put_side(json, service, NT_AFTER);
    nt_json_open(json, "deploys", '[');
    for (size_t i = 0; i < service->deploys.count; i++) {
        nt_json_open(json, NULL, '{');
        nt_json_time(json, "time", service->deploys.items[i].time);
        nt_json_text(json, "from", service->deploys.items[i].from);
        nt_json_text(json, "to", service->deploys.items[i].to);
        nt_json_close(json, '}');
    }
    nt_json_close(json, ']');
    put_changes(json, "changes", &service->changes, limit);
    put_changes(json, "unsteady", &service->unsteady, limit);
    nt_json_open(json, "notes", '[');
    for (size_t i = 0; i < service->caveats.count; i++)
        nt_json_text(json, NULL, service->caveats.items[i]);
    nt_json_close(json, ']');
    nt_json_close(json, '}');
}

void nt_diff_render_json(nt_buf *out, const nt_diff *diff, size_t limit) {
    nt_json *json = &(nt_json){.out = out, .spaced = true};

    nt_json_open(json, NULL, '{');
    for (int side = 0; side < NT_SIDES; side++) {
        if (!diff->sides[side]->services.count) {
            nt_json_null(json, sides[side]);
            continue;
        }
        nt_json_open(json, sides[side], '{');
        nt_json_time(json, "since", diff->sides[side]->report.span.from);
        nt_json_time(json, "until", diff->sides[side]->report.span.until);
        nt_json_close(json, '}');
    }
    nt_json_number(json, "compared", diff->compared);
    nt_json_open(json, "services", '[');
    for (size_t i = 0; i < diff->services.count; i++)
        put_service(json, &diff->services.items[i], limit);
    nt_json_close(json, ']');
    nt_json_close(json, '}');
    nt_buf_put_u8(out, '\n');
}
