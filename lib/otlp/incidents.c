#include "lib/otlp/incidents.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "lib/otlp/record.h"

#define KIND_SIZE 32

/* Ranges overlap by more than the time within which `explain` joins what comes back. */
#define RANGE_OVERLAP (3 * NT_MINUTE)

/*
 * What ended this long before the last range did is no news. It shows only because its cause has
 * slid out of the range.
 */
#define NEWS_WITHIN NT_MINUTE

/* A range reaches back to the start of an open incident, to keep its normal, but no further. */
#define FOLLOWED_FOR NT_HOUR

/* The edges of an incident move by this much as more is recorded. */
#define SLACK (5 * NT_SECOND)

/* Some signs are read only every 10 s, so an end is believed after this long. */
#define SETTLED_AFTER (15 * NT_SECOND)

/* A growth that goes on seems to have ended a little ago, by a part of its length. */
#define GROWTH_SETTLED_AFTER NT_MINUTE
#define GROWTH_SETTLED_PARTS 4

/* One that is near a limit comes and goes from one answer to the next. */
#define MISSED_FOR (30 * NT_SECOND)

/* After this long, the recording of a process is taken to have stopped. */
#define UNRECORDED_AFTER (45 * NT_SECOND)

/* This is what a record says has become of an incident. */
enum news {
    BEGAN,
    RESUMED,
    HAPPENED, /* It took no time, or was over for good when it was found. No end follows. */
    ENDED,
    WITHDRAWN,
    UNFOLLOWED,
    REPLACED, /* Another incident of its process has taken its time. */
};

struct nt_otlp_told {
    uint64_t id, process;
    nt_interval span;
    enum news last;
    bool found; /* It is in the answer that is being taken. */
    char kind[KIND_SIZE];
    nt_buf resource;
};

static bool is_open(const struct nt_otlp_told *told) {
    return told->last < HAPPENED;
}

void nt_otlp_incidents_deinit(nt_otlp_incidents *incidents) {
    for (size_t i = 0; i < incidents->told.count; i++)
        nt_buf_deinit(&incidents->told.items[i].resource);
    free(incidents->told.items);
    *incidents = (nt_otlp_incidents){0};
}

bool nt_otlp_incidents_are_open(const nt_otlp_incidents *incidents) {
    for (size_t i = 0; i < incidents->told.count; i++)
        if (is_open(&incidents->told.items[i]))
            return true;
    return false;
}

nt_interval nt_otlp_incidents_range(const nt_otlp_incidents *incidents, int64_t until) {
    int64_t from = NT_MIN(incidents->judged, until) - RANGE_OVERLAP;

    for (size_t i = 0; i < incidents->told.count; i++)
        if (is_open(&incidents->told.items[i]))
            from = NT_MIN(from, NT_MAX(incidents->told.items[i].span.from, until - FOLLOWED_FOR));
    return (nt_interval){from, until};
}

static void add_details(nt_buf *attributes, const nt_incident *incident, const nt_stacks *stacks) {
    NT_CLEANUP(nt_buf_deinit) nt_buf lines = {0};

    nt_otlp_add_name(attributes, "nettraced.incident.variant", incident->variant);
    nt_otlp_add_name(attributes, "nettraced.incident.culprit", incident->culprit);
    nt_otlp_add_name(attributes, "nettraced.incident.deploy", incident->version);
    nt_otlp_add_name(attributes, "nettraced.route", incident->route);
    nt_otlp_add_text(attributes, "nettraced.incident.felt", nt_buf_span(&incident->felt),
                     NT_OTLP_TEXT_MAX);
    nt_otlp_add_text(attributes, "nettraced.incident.undecided", nt_buf_span(&incident->undecided),
                     NT_OTLP_TEXT_MAX);
    for (size_t i = 0; i < incident->evidence.count; i++)
        nt_buf_printf(&lines, "%s%s", i ? "\n" : "", incident->evidence.items[i]);
    nt_otlp_add_lines(attributes, "nettraced.incident.evidence", &lines);
    for (size_t i = 0; i < incident->effects.count; i++) {
        const nt_effect *effect = &incident->effects.items[i];

        nt_buf_put_text(&lines, i ? "\n" : "");
        nt_incident_put_process(&lines, effect->process);
        nt_buf_printf(&lines, ": %s", effect->summary);
    }
    nt_otlp_add_lines(attributes, "nettraced.incident.effects", &lines);
    nt_incident_put_command(&lines, incident, "");
    nt_otlp_add_lines(attributes, "nettraced.incident.command", &lines);
    if (incident->stack)
        nt_otlp_put_frames(&lines, stacks, incident->stack);
    nt_otlp_add_lines(attributes, "code.stacktrace", &lines);
}

static const struct {
    const char *state, *heading;
} wordings[] = {
    [BEGAN] = {"open", ""},
    [RESUMED] = {"resumed", "Again: "},
    [HAPPENED] = {"ended", ""},
    [ENDED] = {"ended", "Over: "},
    [WITHDRAWN] = {"withdrawn", "Withdrawn, since more evidence no longer shows it: "},
    [UNFOLLOWED] = {"unfollowed", "No longer followed, and perhaps not over: "},
    [REPLACED] = {"withdrawn", "Withdrawn, since another incident now covers its time: "},
};

/* `incident` is NULL if the answer no longer has it. */
static int tell(struct nt_otlp_told *told, enum news news, int64_t time,
                const nt_incident *incident, const nt_stacks *stacks, nt_otlp_outbox *outbox) {
    NT_CLEANUP(nt_otlp_record_deinit)
    nt_otlp_record record = {news < ENDED ? "nettraced.incident" : "nettraced.incident.end", time,
                             .severity = news < ENDED ? NT_OTLP_ERROR : NT_OTLP_INFO};
    nt_buf *attributes = &record.attributes;
    char id[2 * sizeof(told->id) + 1];

    told->last = news;
    snprintf(id, sizeof(id), "%016" PRIx64, told->id);
    nt_buf_put_span(&record.resource, nt_buf_span(&told->resource));
    nt_buf_put_text(&record.body, wordings[news].heading);
    nt_buf_put_span(&record.body,
                    incident ? nt_buf_span(&incident->summary) : nt_span_of(told->kind));
    nt_otlp_add_name(attributes, "nettraced.incident.id", id);
    nt_otlp_add_name(attributes, "nettraced.incident.kind", told->kind);
    nt_otlp_add_name(attributes, "nettraced.incident.state", wordings[news].state);
    nt_otlp_add_time(attributes, "nettraced.incident.since", told->span.from);
    if (news == HAPPENED || news == ENDED)
        nt_otlp_add_time(attributes, "nettraced.incident.until", told->span.until);
    if (incident)
        add_details(attributes, incident, stacks);
    return nt_otlp_record_send(&record, outbox);
}

static struct nt_otlp_told *find_told(nt_otlp_incidents *incidents, const nt_incident *incident) {
    uint64_t process = nt_otlp_process_key(incident->process);

    /* If `explain` has joined several, the latest stands for them. */
    for (size_t i = incidents->told.count; i-- > 0;) {
        struct nt_otlp_told *told = &incidents->told.items[i];

        if (told->process == process && strcmp(told->kind, incident->kind) == 0 &&
            incident->span.from <= told->span.until + SLACK &&
            incident->span.until >= told->span.from - SLACK)
            return told;
    }
    return NULL;
}

/* Returns NULL when out of memory. */
static struct nt_otlp_told *add_told(nt_otlp_incidents *incidents, const nt_incident *incident,
                                     const nt_otlp_host *host) {
    struct nt_otlp_told told = {.process = nt_otlp_process_key(incident->process),
                                .span = incident->span};

    snprintf(told.kind, sizeof(told.kind), "%s", incident->kind);
    told.id = XXH3_64bits_withSeed(told.kind, strlen(told.kind),
                                   told.process + (uint64_t)(told.span.from / NT_SECOND));
    nt_otlp_add_resource(&told.resource, host, incident->process);
    if (!told.resource.failed && NT_ARRAY_PUSH(&incidents->told, told))
        return &incidents->told.items[incidents->told.count - 1];
    nt_buf_deinit(&told.resource);
    return NULL;
}

static int64_t time_to_settle(const nt_incident *incident) {
    int64_t part = (incident->span.until - incident->span.from) / GROWTH_SETTLED_PARTS;

    return incident->is_growth ? NT_MAX(part, GROWTH_SETTLED_AFTER) : SETTLED_AFTER;
}

static int take_incident(nt_otlp_incidents *incidents, const nt_incident *incident,
                         const nt_stacks *stacks, int64_t now, nt_otlp_metrics *metrics) {
    struct nt_otlp_told *told = find_told(incidents, incident);
    nt_otlp_outbox *outbox = metrics->outbox;
    nt_interval span = incident->span;
    bool detached = !incident->process->active_states.count;
    int r = 0;

    if (!told && span.until < incidents->judged - NT_MAX(NEWS_WITHIN, time_to_settle(incident)))
        return 0;
    if (!told && incidents->told.count >= NT_OTLP_INCIDENTS_MAX)
        return nt_otlp_metrics_drop(metrics, NULL, NT_OTLP_LOGS, "full",
                                    span.from >= incidents->judged);
    if (!told) {
        bool is_past = span.from == span.until || (detached && !incident->ongoing);

        /* Alerts look at the last minutes, and a growth or the death that ends it began before. */
        int64_t time = is_past || incident->is_growth ? span.until : span.from;

        told = add_told(incidents, incident, &outbox->host);
        r = told ? tell(told, is_past ? HAPPENED : BEGAN, time, incident, stacks, outbox) : -ENOMEM;
    } else if (told->last == WITHDRAWN || told->last == REPLACED ||
               (!is_open(told) && span.until > told->span.until + SLACK)) {
        r = tell(told, RESUMED, span.until, incident, stacks, outbox);
    } else if (told->last == UNFOLLOWED && !incident->ongoing) {
        /* The recording has gone on after all, and shows its end. */
        told->last = RESUMED;
    }
    if (r < 0 || !is_open(told) || (told->found && span.until <= told->span.until))
        return r;
    told->found = true;
    told->span = (nt_interval){NT_MIN(told->span.from, span.from), span.until};
    if (incident->ongoing ? now - span.until > UNRECORDED_AFTER
                          : now - span.until > time_to_settle(incident) || detached)
        r = tell(told, incident->ongoing ? UNFOLLOWED : ENDED, span.until, incident, stacks,
                 outbox);
    return r;
}

/* Says what has become of one that is in sight and is no longer found, as a leak that has killed.
 */
static enum news why_missed(const struct nt_otlp_told *told, const nt_explanation *explanation) {
    for (size_t i = 0; i < explanation->incidents.count; i++) {
        const nt_incident *other = &explanation->incidents.items[i];

        if (nt_otlp_process_key(other->process) == told->process &&
            other->span.from < told->span.until && other->span.until > told->span.from)
            return REPLACED;
    }
    return WITHDRAWN;
}

int nt_otlp_incidents_take(nt_otlp_incidents *incidents, const nt_explanation *explanation,
                           nt_interval range, int64_t now, nt_otlp_metrics *metrics) {
    size_t kept = 0;
    int r = 0;

    incidents->judged = NT_MIN(incidents->judged, range.until);
    for (size_t i = 0; r >= 0 && i < explanation->incidents.count; i++)
        r = take_incident(incidents, &explanation->incidents.items[i], explanation->stacks, now,
                          metrics);
    for (size_t i = 0; i < incidents->told.count; i++) {
        struct nt_otlp_told *told = &incidents->told.items[i];
        bool in_sight = explanation->processes && nt_interval_has(range, told->span.from);

        if (r >= 0 && is_open(told) && !told->found && llabs(now - told->span.until) > MISSED_FOR)
            r = tell(told, in_sight ? why_missed(told, explanation) : UNFOLLOWED, range.until, NULL,
                     NULL, metrics->outbox);
        told->found = false;
        if (is_open(told) || llabs(range.until - told->span.until) < 2 * RANGE_OVERLAP)
            incidents->told.items[kept++] = *told;
        else
            nt_buf_deinit(&told->resource);
    }
    incidents->told.count = kept;
    incidents->judged = range.until;
    return r;
}

int nt_otlp_incidents_take_leak(nt_otlp_incidents *incidents, const nt_incident *incident,
                                const nt_stacks *stacks, nt_otlp_metrics *metrics) {
    struct nt_otlp_told *told = find_told(incidents, incident);

    if (metrics->outbox->muted || (told && is_open(told)))
        return 0;
    if (told) {
        told->span.until = NT_MAX(told->span.until, incident->span.until);
        return tell(told, RESUMED, told->span.until, incident, stacks, metrics->outbox);
    }
    if (incidents->told.count >= NT_OTLP_INCIDENTS_MAX)
        return nt_otlp_metrics_drop(metrics, NULL, NT_OTLP_LOGS, "full", 1);
    told = add_told(incidents, incident, &metrics->outbox->host);

    /* Receivers refuse or hide records that are hours old, so this one has the later time. */
    return told ? tell(told, BEGAN, told->span.until, incident, stacks, metrics->outbox) : -ENOMEM;
}

void nt_otlp_incidents_save(const nt_otlp_incidents *incidents, nt_buf *out) {
    nt_buf_put_varint(out, incidents->judged);
    nt_buf_put_varuint(out, incidents->told.count);
    for (size_t i = 0; i < incidents->told.count; i++) {
        const struct nt_otlp_told *told = &incidents->told.items[i];

        nt_buf_put_u64(out, told->id);
        nt_buf_put_u64(out, told->process);
        nt_buf_put_varint(out, told->span.from);
        nt_buf_put_varint(out, told->span.until);
        nt_buf_put_u8(out, (uint8_t)told->last);
        nt_buf_put_string(out, nt_span_of(told->kind));
        nt_buf_put_string(out, nt_buf_span(&told->resource));
    }
}

int nt_otlp_incidents_load(nt_otlp_incidents *incidents, nt_cursor *cursor) {
    incidents->judged = nt_time_clamp(nt_cursor_varint(cursor));
    for (uint64_t left = nt_cursor_varuint(cursor); left && !cursor->failed; left--) {
        if (!NT_ARRAY_PUSH(&incidents->told, (struct nt_otlp_told){0}))
            return -ENOMEM;

        struct nt_otlp_told *told = &incidents->told.items[incidents->told.count - 1];
        told->id = nt_cursor_u64(cursor);
        told->process = nt_cursor_u64(cursor);
        told->span.from = nt_time_clamp(nt_cursor_varint(cursor));
        told->span.until = nt_time_clamp(nt_cursor_varint(cursor));
        told->last = nt_cursor_u8(cursor);

        nt_span kind = nt_cursor_string(cursor);
        nt_copy(told->kind, kind.data, NT_MIN(kind.size, sizeof(told->kind) - 1));
        nt_buf_put_span(&told->resource, nt_cursor_string(cursor));
        if (told->resource.failed)
            return -ENOMEM;
    }
    return 0;
}
