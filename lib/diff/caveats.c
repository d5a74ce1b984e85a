#include "lib/diff/caveats.h"

#include <inttypes.h>
#include <math.h>

#include "lib/base/units.h"

#define ROUTES_NAMED 3

/* In a side that is shorter than this, only very large changes stand out. */
#define SECONDS_MIN 5

/* A route with fewer requests may be missing from the other side by chance. */
#define ROUTE_REQUESTS_MIN 10

#define LOAD_FACTOR_MIN 1.3

static const char *const sides[NT_SIDES] = {"in the base", "after the base"};

static const struct {
    const char *things;
    nt_topic topic;
    bool usual; /* The default configuration records it all the time. */
} topics[] = {
    {"requests", NT_TOPIC_REQUESTS, false},    {"calls", NT_TOPIC_CALLS, false},
    {"CPU samples", NT_TOPIC_CPU, true},       {"thread samples", NT_TOPIC_SAMPLES, false},
    {"collections", NT_TOPIC_GC, true},        {"allocations by type", NT_TOPIC_ALLOCATIONS, false},
    {"exceptions", NT_TOPIC_EXCEPTIONS, true}, {"lock waits", NT_TOPIC_LOCKS, true},
};

struct writer {
    nt_diff_service *service;
    nt_buf text;
    bool failed;
};

static void end_sentence(struct writer *writer) {
    if (writer->text.size || writer->text.failed)
        writer->failed |= nt_strings_take(&writer->service->caveats, &writer->text) < 0;
}

#define SAY(writer, ...) (nt_buf_printf(&(writer)->text, __VA_ARGS__), end_sentence(writer))

static char *format_seconds(double seconds, char text[NT_UNITS_TEXT_SIZE]) {
    return nt_format_duration((int64_t)fmin(seconds * NT_SECOND, (double)NT_TIME_MAX), text);
}

/* `recorded` has a bit for each side that has the topic. */
static void say_missing(struct writer *writer, unsigned recorded, const char *where) {
    for (size_t i = 0; i < NT_COUNT(topics); i++) {
        unsigned has = 0;

        for (int side = 0; side < NT_SIDES; side++)
            if (nt_side_recorded(writer->service->sides[side], topics[i].topic) > 0)
                has |= 1U << side;
        if (has == recorded && (has || topics[i].usual))
            nt_buf_printf(&writer->text, "%s%s", writer->text.size ? ", " : "", topics[i].things);
    }
    if (writer->text.size)
        SAY(writer, " are not compared, since they are known to have been recorded %s.", where);
}

static void say_lone_routes(struct writer *writer, int side) {
    const nt_dict *own = &writer->service->sides[side]->measures[NT_MEASURE_FAILURES];
    const nt_side_service *other = writer->service->sides[!side];
    size_t count = 0;

    if (!nt_diff_has_topic(writer->service, NT_TOPIC_REQUESTS) ||
        other->overflowed[NT_MEASURE_FAILURES])
        return;
    for (const nt_measure *route = NULL; (route = nt_dict_next(own, route));)
        if (route->events >= ROUTE_REQUESTS_MIN &&
            !nt_dict_find(&other->measures[NT_MEASURE_FAILURES], nt_dict_key(route)) &&
            count++ < ROUTES_NAMED)
            nt_buf_printf(&writer->text, "%s%s", count > 1 ? ", " : "", nt_side_name(route));
    if (count > ROUTES_NAMED)
        nt_buf_printf(&writer->text, " and %zu more", count - ROUTES_NAMED);
    if (count)
        SAY(writer, " had finished requests only %s.", sides[side]);
}

static void say_of_side(struct writer *writer, int side) {
    const nt_side_service *own = writer->service->sides[side];
    char text[NT_UNITS_TEXT_SIZE];
    bool overflowed = false;

    if (own->start_up_seconds > 0)
        SAY(writer, "%s of start-up %s is left out (--start-up).",
            format_seconds(own->start_up_seconds, text), sides[side]);
    if (own->seconds < SECONDS_MIN)
        SAY(writer, "there is too little time %s to tell most changes from noise.", sides[side]);
    else if (own->warming_seconds > own->seconds / 2)
        SAY(writer, "%s it was mostly in its first minute, when code is not yet optimised.",
            sides[side]);
    for (size_t i = 0; i < NT_COUNT(topics); i++)
        if (nt_diff_has_topic(writer->service, topics[i].topic) &&
            nt_diff_is_in_bursts(own, topics[i].topic))
            SAY(writer, "%s were recorded for %.0f%% of the time %s, which stands for the rest.",
                topics[i].things, ceil(100 * nt_side_recorded(own, topics[i].topic) / own->seconds),
                sides[side]);
    if (!own->measures[NT_MEASURE_ALLOCATION].count &&
        writer->service->sides[!side]->measures[NT_MEASURE_ALLOCATION].count)
        SAY(writer, "allocation is not compared, since too few collections measured it %s.",
            sides[side]);
    if (own->lost + own->lost_samples)
        SAY(writer, "%" PRIu64 " events or samples were lost %s, so its counts are too low.",
            own->lost + own->lost_samples, sides[side]);
    else if (own->incomplete)
        SAY(writer, "events may be missing %s, so its counts may be too low.", sides[side]);
    if (own->unfinished)
        SAY(writer,
            "%" PRIu64 " %s open for over %s %s, and did not end, so the latencies leave %s out.",
            own->unfinished, nt_plural(own->unfinished, "request was", "requests were"),
            nt_format_duration(NT_DIFF_UNFINISHED, text), sides[side],
            nt_plural(own->unfinished, "it", "them"));
    for (nt_measure_kind kind = 0; kind < NT_MEASURE_KINDS; kind++)
        overflowed |= own->overflowed[kind];
    if (overflowed)
        SAY(writer,
            "it has too many routes, statements, methods or types %s, so some are not compared.",
            sides[side]);
    say_lone_routes(writer, side);
}

static bool has_died(const nt_side_service *side) {
    const nt_reported *last = NULL;

    for (size_t i = 0; i < side->processes.count; i++)
        if (!last || side->processes.items[i]->span.until > last->span.until)
            last = side->processes.items[i];
    return last && last->exited && !last->exited_cleanly;
}

static void say_moved(struct writer *writer) {
    nt_place from = nt_place_of(writer->service->sides[NT_BASE]->labels, NT_PLACE_OF_SERVICE);
    nt_place to = nt_place_of(writer->service->sides[NT_AFTER]->labels, NT_PLACE_OF_SERVICE);
    bool by_name = strcmp(from.name, to.name) != 0;

    if (*from.name && *to.name && (by_name || strcmp(from.namespace, to.namespace) != 0))
        SAY(writer, "ran in %s in the base and in %s after it, and is taken for one service.",
            by_name ? from.name : from.namespace, by_name ? to.name : to.namespace);
}

int nt_caveats_find(nt_diff_service *service) {
    const nt_side_service *base = service->sides[NT_BASE], *after = service->sides[NT_AFTER];
    struct writer writer = {.service = service};

    if (!after && has_died(base)) {
        SAY(&writer, "crashed, failed or was killed in the base, and was not recorded after it.");
    } else if (!base || !after) {
        SAY(&writer, "%s: recorded only %s.", base ? "vanished" : "appeared", sides[!base]);
    } else {
        double loads[] = {nt_side_load(base), nt_side_load(after)};

        say_moved(&writer);
        if (service->per_request && service->changes.count &&
            fmax(loads[0], loads[1]) >= LOAD_FACTOR_MIN * fmin(loads[0], loads[1]))
            SAY(&writer, "the load is %.2g times the base's, which may itself move latency.",
                loads[1] / loads[0]);
        if (base->seconds > 0 && after->seconds > 0) {
            say_missing(&writer, 1U << NT_BASE, "only in the base");
            say_missing(&writer, 1U << NT_AFTER, "only after the base");
            say_missing(&writer, 0, "on neither side");
        }
        say_of_side(&writer, NT_BASE);
        say_of_side(&writer, NT_AFTER);
    }
    nt_buf_deinit(&writer.text);
    return writer.failed ? -ENOMEM : 0;
}
