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

/* A growth that still goes on seems to have ended earlier, by up to a part of its length. */
#define GROWTH_SETTLED_AFTER NT_MINUTE
#define GROWTH_SETTLED_PARTS 4

/* An incident near a threshold comes and goes between answers, so it may be missing this long. */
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

struct nt_otlp_sent_incident {
    uint64_t id, process;
    nt_interval span;
    enum news last;
    bool found; /* It is in the answer that is being taken. */
    char kind[KIND_SIZE];
    nt_buf resource;
};

static bool is_open(const struct nt_otlp_sent_incident *sent) {
    return sent->last < HAPPENED;
}

void nt_otlp_incidents_deinit(nt_otlp_incidents *incidents) {
    for (size_t i = 0; i < incidents->sent.count; i++)
        nt_buf_deinit(&incidents->sent.items[i].resource);
    free(incidents->sent.items);
    *incidents = (nt_otlp_incidents){0};
}

bool nt_otlp_incidents_are_open(const nt_otlp_incidents *incidents) {
    for (size_t i = 0; i < incidents->sent.count; i++)
        if (is_open(&incidents->sent.items[i]))
            return true;
    return false;
}

nt_interval nt_otlp_incidents_range(const nt_otlp_incidents *incidents, int64_t until) {
    int64_t from = NT_MIN(incidents->judged, until) - RANGE_OVERLAP;

    for (size_t i = 0; i < incidents->sent.count; i++)
        if (is_open(&incidents->sent.items[i]))
            from = NT_MIN(from, NT_MAX(incidents->sent.items[i].span.from, until - FOLLOWED_FOR));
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
static int emit(struct nt_otlp_sent_incident *sent, enum news news, int64_t time,
                const nt_incident *incident, const nt_stacks *stacks, nt_otlp_outbox *outbox) {
    NT_CLEANUP(nt_otlp_record_deinit)
    nt_otlp_record record = {news < ENDED ? "nettraced.incident" : "nettraced.incident.end", time,
                             .severity = news < ENDED ? NT_OTLP_ERROR : NT_OTLP_INFO};
    nt_buf *attributes = &record.attributes;
    char id[2 * sizeof(sent->id) + 1];

    sent->last = news;
    snprintf(id, sizeof(id), "%016" PRIx64, sent->id);
    nt_buf_put_span(&record.resource, nt_buf_span(&sent->resource));
    nt_buf_put_text(&record.body, wordings[news].heading);
    nt_buf_put_span(&record.body,
                    incident ? nt_buf_span(&incident->summary) : nt_span_of(sent->kind));
    nt_otlp_add_name(attributes, "nettraced.incident.id", id);
    nt_otlp_add_name(attributes, "nettraced.incident.kind", sent->kind);
    nt_otlp_add_name(attributes, "nettraced.incident.state", wordings[news].state);
    nt_otlp_add_time(attributes, "nettraced.incident.since", sent->span.from);
    if (news == HAPPENED || news == ENDED)
        nt_otlp_add_time(attributes, "nettraced.incident.until", sent->span.until);
    if (incident)
        add_details(attributes, incident, stacks);
    return nt_otlp_record_send(&record, outbox);
}

static struct nt_otlp_sent_incident *find_sent(nt_otlp_incidents *incidents,
                                               const nt_incident *incident) {
    uint64_t process = nt_otlp_process_key(incident->process);

    /* If `explain` has joined several, the latest stands for them. */
    for (size_t i = incidents->sent.count; i-- > 0;) {
        struct nt_otlp_sent_incident *sent = &incidents->sent.items[i];

        if (sent->process == process && strcmp(sent->kind, incident->kind) == 0 &&
            incident->span.from <= sent->span.until + SLACK &&
            incident->span.until >= sent->span.from - SLACK)
            return sent;
    }
    return NULL;
}

/* Returns NULL when out of memory. */
static struct nt_otlp_sent_incident *
add_sent(nt_otlp_incidents *incidents, const nt_incident *incident, const nt_otlp_host *host) {
    struct nt_otlp_sent_incident sent = {.process = nt_otlp_process_key(incident->process),
                                         .span = incident->span};

    snprintf(sent.kind, sizeof(sent.kind), "%s", incident->kind);
    sent.id = XXH3_64bits_withSeed(sent.kind, strlen(sent.kind),
                                   sent.process + (uint64_t)(sent.span.from / NT_SECOND));
    nt_otlp_add_resource(&sent.resource, host, incident->process);
    if (!sent.resource.failed && NT_ARRAY_PUSH(&incidents->sent, sent))
        return &incidents->sent.items[incidents->sent.count - 1];
    nt_buf_deinit(&sent.resource);
    return NULL;
}

static int64_t time_to_settle(const nt_incident *incident) {
    int64_t part = (incident->span.until - incident->span.from) / GROWTH_SETTLED_PARTS;

    return incident->is_growth ? NT_MAX(part, GROWTH_SETTLED_AFTER) : SETTLED_AFTER;
}

static int take_incident(nt_otlp_incidents *incidents, const nt_incident *incident,
                         const nt_stacks *stacks, int64_t now, nt_otlp_metrics *metrics) {
    struct nt_otlp_sent_incident *sent = find_sent(incidents, incident);
    nt_otlp_outbox *outbox = metrics->outbox;
    nt_interval span = incident->span;
    bool detached = !incident->process->active_states.count;
    int r = 0;

    if (!sent && span.until < incidents->judged - NT_MAX(NEWS_WITHIN, time_to_settle(incident)))
        return 0;
    /* Ranges overlap, so one that is left out is counted only in the range in which it began. */
    if (!sent && incidents->sent.count >= NT_OTLP_INCIDENTS_MAX)
        return nt_otlp_metrics_drop(metrics, NULL, NT_OTLP_LOGS, "full",
                                    span.from >= incidents->judged);
    if (!sent) {
        bool is_past = span.from == span.until || (detached && !incident->ongoing);

        /* Alerts look only at the last minutes, so what began long ago is dated at its end. */
        int64_t time = is_past || incident->is_growth ? span.until : span.from;

        sent = add_sent(incidents, incident, &outbox->host);
        r = sent ? emit(sent, is_past ? HAPPENED : BEGAN, time, incident, stacks, outbox) : -ENOMEM;
    } else if (sent->last == WITHDRAWN || sent->last == REPLACED ||
               (!is_open(sent) && span.until > sent->span.until + SLACK)) {
        r = emit(sent, RESUMED, span.until, incident, stacks, outbox);
    } else if (sent->last == UNFOLLOWED && !incident->ongoing) {
        /* The recording has gone on after all, and shows its end. */
        sent->last = RESUMED;
    }
    if (r < 0 || !is_open(sent) || (sent->found && span.until <= sent->span.until))
        return r;
    sent->found = true;
    sent->span = (nt_interval){NT_MIN(sent->span.from, span.from), span.until};
    if (incident->ongoing ? now - span.until > UNRECORDED_AFTER
                          : now - span.until > time_to_settle(incident) || detached)
        r = emit(sent, incident->ongoing ? UNFOLLOWED : ENDED, span.until, incident, stacks,
                 outbox);
    return r;
}

/*
 * Says why an incident within the range is no longer found. A leak is replaced by the kill that it
 * led to, for example.
 */
static enum news why_missed(const struct nt_otlp_sent_incident *sent,
                            const nt_explanation *explanation) {
    for (size_t i = 0; i < explanation->incidents.count; i++) {
        const nt_incident *other = &explanation->incidents.items[i];

        if (nt_otlp_process_key(other->process) == sent->process &&
            other->span.from < sent->span.until && other->span.until > sent->span.from)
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
    for (size_t i = 0; i < incidents->sent.count; i++) {
        struct nt_otlp_sent_incident *sent = &incidents->sent.items[i];
        bool in_sight = explanation->processes && nt_interval_has(range, sent->span.from);

        if (r >= 0 && is_open(sent) && !sent->found && llabs(now - sent->span.until) > MISSED_FOR)
            r = emit(sent, in_sight ? why_missed(sent, explanation) : UNFOLLOWED, range.until, NULL,
                     NULL, metrics->outbox);
        sent->found = false;
        if (is_open(sent) || llabs(range.until - sent->span.until) < 2 * RANGE_OVERLAP)
            incidents->sent.items[kept++] = *sent;
        else
            nt_buf_deinit(&sent->resource);
    }
    incidents->sent.count = kept;
    incidents->judged = range.until;
    return r;
}

int nt_otlp_incidents_take_leak(nt_otlp_incidents *incidents, const nt_incident *incident,
                                const nt_stacks *stacks, nt_otlp_metrics *metrics) {
    struct nt_otlp_sent_incident *sent = find_sent(incidents, incident);

    if (metrics->outbox->muted || (sent && is_open(sent)))
        return 0;
    if (sent) {
        sent->span.until = NT_MAX(sent->span.until, incident->span.until);
        return emit(sent, RESUMED, sent->span.until, incident, stacks, metrics->outbox);
    }
    if (incidents->sent.count >= NT_OTLP_INCIDENTS_MAX)
        return nt_otlp_metrics_drop(metrics, NULL, NT_OTLP_LOGS, "full", 1);
    sent = add_sent(incidents, incident, &metrics->outbox->host);

    /* Receivers refuse or hide records that are hours old, so this one has the later time. */
    return sent ? emit(sent, BEGAN, sent->span.until, incident, stacks, metrics->outbox) : -ENOMEM;
}

void nt_otlp_incidents_save(const nt_otlp_incidents *incidents, nt_buf *out) {
    nt_buf_put_varint(out, incidents->judged);
    nt_buf_put_varuint(out, incidents->sent.count);
    for (size_t i = 0; i < incidents->sent.count; i++) {
        const struct nt_otlp_sent_incident *sent = &incidents->sent.items[i];

        nt_buf_put_u64(out, sent->id);
        nt_buf_put_u64(out, sent->process);
        nt_buf_put_varint(out, sent->span.from);
        nt_buf_put_varint(out, sent->span.until);
        nt_buf_put_u8(out, (uint8_t)sent->last);
        nt_buf_put_string(out, nt_span_of(sent->kind));
        nt_buf_put_string(out, nt_buf_span(&sent->resource));
    }
}

int nt_otlp_incidents_load(nt_otlp_incidents *incidents, nt_cursor *cursor) {
    incidents->judged = nt_time_clamp(nt_cursor_varint(cursor));
    for (uint64_t left = nt_cursor_varuint(cursor); left && !cursor->failed; left--) {
        if (!NT_ARRAY_PUSH(&incidents->sent, (struct nt_otlp_sent_incident){0}))
            return -ENOMEM;

        struct nt_otlp_sent_incident *sent = &incidents->sent.items[incidents->sent.count - 1];
        sent->id = nt_cursor_u64(cursor);
        sent->process = nt_cursor_u64(cursor);
        sent->span.from = nt_time_clamp(nt_cursor_varint(cursor));
        sent->span.until = nt_time_clamp(nt_cursor_varint(cursor));
        sent->last = nt_cursor_u8(cursor);

        nt_span kind = nt_cursor_string(cursor);
        nt_copy(sent->kind, kind.data, NT_MIN(kind.size, sizeof(sent->kind) - 1));
        nt_buf_put_span(&sent->resource, nt_cursor_string(cursor));
        if (sent->resource.failed)
            return -ENOMEM;
    }
    return 0;
}
