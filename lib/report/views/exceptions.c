#include <ctype.h>
#include <inttypes.h>

#include "lib/analysis/crash.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/report/history.h"
#include "lib/report/main-route.h"

/*
 * Messages often hold ids. A site is one row, with examples, if it has more messages than this, or
 * a few that differ only in their numbers.
 */
#define MESSAGES_PER_SITE_MAX 20
#define ALIKE_MAX 4
#define EXAMPLES 3

#define TABLE_MEMORY_MAX (8 * NT_MIB)
#define TEXT_SIZE_MAX 2048
#define OTHER_MESSAGES "[other messages]"
#define OTHER_TYPES "[other types]"

/* This many exceptions in a second stand out, as does the last one this soon before a crash. */
#define BURST 10
#define FATAL_WITHIN (5 * NT_SECOND)

enum {
    SUMMARY,
    BY_TYPE,
    BY_SITE,
    CRASH,
    CRASH_CAUSE
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Exceptions thrown, whether caught or not",
                 {
                     {"thrown", "Thrown", NT_CELL_COUNT},
                     {"types", "Types", NT_CELL_COUNT},
                     {"max_per_second", "Most in 1 s", NT_CELL_COUNT},
                     {"max_per_second_time", "At", NT_CELL_TIME},
                 }},
    [BY_TYPE] = {NT_FORM_RANKED,
                 "exceptions",
                 "By type",
                 {
                     {"count", "Count", NT_CELL_COUNT},
                     {"first", "First", NT_CELL_TIME},
                     {"last", "Last", NT_CELL_TIME},
                     {"type", "Type", NT_CELL_TEXT},
                     NT_MAIN_ROUTE_COLUMNS,
                 }},
    [BY_SITE] = {NT_FORM_RANKED,
                 "sites",
                 "By message and throwing stack",
                 {
                     {"count", "Count", NT_CELL_COUNT},
                     {"first", NULL, NT_CELL_TIME},
                     {"last", "Last", NT_CELL_TIME},
                     NT_MAIN_ROUTE_COLUMNS,
                     {"type", "Type", NT_CELL_TEXT},
                     {"message", "Message", NT_CELL_TEXT},
                     {"examples", "Messages vary, as in", NT_CELL_TEXTS, .optional = true},
                     {"stack", NULL, NT_CELL_STACK},
                 }},
    [CRASH] = {NT_FORM_LISTED,
               "crashes",
               "What it died of",
               {
                   {"time", "Time", NT_CELL_TIME},
                   {"kind", "Kind", NT_CELL_TEXT},
                   {"type", "Type", NT_CELL_TEXT, .optional = true},
                   {"message", "Message", NT_CELL_TEXT, .optional = true},
                   {"inner_exceptions", NULL, NT_CELL_TEXTS},
                   {"source", NULL, NT_CELL_TEXT},
                   {"reason", "Because", NT_CELL_TEXT, .optional = true},
                   {"advice", "Where to look", NT_CELL_TEXT, .optional = true},
                   {"stack", NULL, NT_CELL_STACK},
               }},
    [CRASH_CAUSE] = {NT_FORM_LISTED,
                     "crash_causes",
                     "The innermost exception behind that",
                     {
                         {"type", "Type", NT_CELL_TEXT},
                         {"message", "Message", NT_CELL_TEXT, .optional = true},
                         {"stack", NULL, NT_CELL_STACK},
                     }},
};

struct tally {
    uint64_t count;
    int64_t first, last;
    nt_main_route routes;
};

/* This is where a type is thrown. It begins the key of a message. */
struct site_key {
    const struct tally *type;
    const nt_named_stack *stack;
};

struct site {
    struct tally tally;
    size_t messages, alike;
    bool folded;
    const char *last_message;
    const char *examples[EXAMPLES + 1]; /* These point into the keys of its first messages. */
};

struct second {
    uint64_t count;
    int64_t time; /* Its first exception was thrown then. */
};

struct crash {
    int64_t time;
    nt_recorder_event event; /* Its kind is zero unless the process crashed. */
    nt_buf texts;
    nt_strings inner; /* A NULL follows the last. */
    const nt_named_stack *stack, *cause_stack;
};

struct state {
    nt_dict types;    /* This has a tally for each type's name. */
    nt_dict sites;    /* This has a site for each site_key. */
    nt_dict messages; /* This has a tally for each site_key followed by a message. */
    struct second current, busiest;
    nt_episodes bursts;
    nt_buf latest; /* This is the type and the message of the last exception. */
    int64_t latest_time;
    struct crash crash;
};

static void release(void *context) {
    struct state *state = context;

    nt_dict_deinit(&state->types);
    nt_dict_deinit(&state->sites);
    nt_dict_deinit(&state->messages);
    nt_buf_deinit(&state->latest);
    nt_buf_deinit(&state->crash.texts);
    nt_strings_deinit(&state->crash.inner);
}

static const char *name_of(const struct tally *type) {
    return (const char *)nt_dict_key(type).data;
}

static struct tally *count(nt_dict *table, nt_span key, size_t size, nt_reported *reported,
                           const nt_derived *exception) {
    struct tally *tally = nt_dict_insert(table, key, size);

    if (!tally || nt_main_route_add(&tally->routes, reported, exception, 1) < 0)
        return NULL;
    tally->last = nt_reported_utc(reported, exception->start);
    if (!tally->count++)
        tally->first = tally->last;
    return tally;
}

/* Returns the size of the number or id at the start of `text`: a word that has a digit. */
static size_t number_size(const char *text) {
    size_t size = 0;
    bool has_digit = false;

    for (; isalnum((unsigned char)text[size]) || (size && text[size] == '-'); size++)
        has_digit |= isdigit((unsigned char)text[size]) != 0;
    return has_digit ? size : 0;
}

static bool differ_only_in_numbers(const char *a, const char *b) {
    while (*a && *b) {
        size_t first = number_size(a);
        size_t second = number_size(b);

        if (!(first && second) && *a != *b)
            return false;
        a += first && second ? first : 1;
        b += first && second ? second : 1;
    }
    return *a == *b;
}

static int count_message(struct state *state, nt_reported *reported, struct site_key site_key,
                         const nt_derived *exception) {
    nt_buf *key = &reported->shared->scratch;
    struct site *site =
        (struct site *)count(&state->sites, (nt_span){(const uint8_t *)&site_key, sizeof(site_key)},
                             sizeof(*site), reported, exception);

    if (!site || site->folded)
        return site ? 0 : -ENOMEM;
    nt_buf_clear(key);
    nt_buf_put(key, &site_key, sizeof(site_key));
    nt_buf_put_span(key, nt_text_prefix(exception->exception.message, TEXT_SIZE_MAX));
    if (key->failed)
        return -ENOMEM;
    if (!nt_dict_find(&state->messages, nt_buf_span(key)) &&
        (site->messages == MESSAGES_PER_SITE_MAX || state->messages.bytes > TABLE_MEMORY_MAX)) {
        site->folded = true;
        return 0;
    }

    const struct tally *tally =
        count(&state->messages, nt_buf_span(key), sizeof(*tally), reported, exception);
    if (!tally || tally->count > 1)
        return tally ? 0 : -ENOMEM;

    const char *text = (const char *)nt_dict_key(tally).data + sizeof(site_key);
    if (site->messages < EXAMPLES)
        site->examples[site->messages] = text;
    site->alike += site->messages++ && differ_only_in_numbers(text, site->last_message);
    site->last_message = text;
    site->folded = site->alike >= ALIKE_MAX;
    return 0;
}

static void note_time(struct state *state, const nt_derived *derived, int64_t time) {
    if (!state->current.count || time / NT_SECOND != state->current.time / NT_SECOND)
        state->current = (struct second){.time = time};
    if (++state->current.count > state->busiest.count)
        state->busiest = state->current;
    state->latest_time = time;
    nt_buf_clear(&state->latest);
    nt_buf_put_span(&state->latest, derived->exception.type);
    nt_buf_put_text(&state->latest, ": ");
    nt_buf_put_span(&state->latest, derived->exception.message);
}

static bool describe_burst(const nt_episode *episode, nt_buf *text) {
    char span[NT_UNITS_TEXT_SIZE];

    if (episode->busiest == episode->count)
        nt_buf_printf(text, "%" PRIu64 " exceptions in one second", episode->count);
    else
        nt_buf_printf(
            text, "%" PRIu64 " exceptions in %s, up to %" PRIu64 " in one second", episode->count,
            nt_format_duration(episode->span.until - episode->span.from, span), episode->busiest);
    nt_buf_printf(text, "; %s %s",
                  episode->lead == episode->count      ? "each a"
                  : episode->lead > episode->count / 2 ? "most often"
                                                       : "among them",
                  name_of(episode->commonest));
    return true;
}

static const nt_episode_kind bursts = {"exceptions", BURST, describe_burst};

static int note_crash(nt_reported *reported, struct crash *crash, const nt_derived *derived) {
    const nt_crash *details = derived->crash.details;
    nt_cursor inner = nt_cursor_over(details->inner, strlen(details->inner));

    crash->time = nt_reported_utc(reported, derived->start);
    crash->stack = nt_crash_name_stack(&reported->shared->stacks, details->stack);
    crash->cause_stack = nt_crash_name_stack(&reported->shared->stacks, details->cause_stack);
    nt_strings_deinit(&crash->inner);
    while (nt_cursor_left(&inner))
        if (nt_strings_add(&crash->inner, nt_cursor_until(&inner, '\n')) < 0)
            return -ENOMEM;
    if (!crash->stack || !crash->cause_stack ||
        !NT_ARRAY_RESERVE(&crash->inner, crash->inner.count + 1))
        return -ENOMEM;
    int r = nt_recorder_event_read(derived->record->metadata, nt_record_payload(derived->record),
                                   &crash->texts, &crash->event);
    return NT_MIN(r, 0);
}

static int note_exit(nt_reported *reported, struct state *state, const nt_recorder_event *event,
                     int64_t time) {
    nt_buf *text = &reported->shared->scratch;

    /* The last exception recorded is seldom the fatal one, so the crash's own text is better. */
    if (state->crash.event.kind && nt_crash_has_text(nt_crash_kind_of(&state->crash.event.crash)))
        return 0;
    if (event->kind != NT_RECORDER_EXIT || nt_history_is_clean_exit(event) || !state->latest.size ||
        time - state->latest_time > FATAL_WITHIN)
        return 0;
    nt_buf_clear(text);
    nt_buf_printf(text, "Last exception recorded before its end: %s", nt_buf_text(&state->latest));
    return nt_findings_add(
        &reported->findings,
        (nt_finding){"last_exception", .span = {state->latest_time, state->latest_time}}, text);
}

static int notice(nt_reported *reported, void *context, const nt_derived *derived) {
    struct state *state = context;
    int64_t time = nt_reported_utc(reported, derived->start);

    if (derived->kind == NT_CRASH)
        return note_crash(reported, &state->crash, derived);
    if (derived->kind == NT_REQUEST) /* These are wanted only so that exceptions have routes. */
        return 0;
    if (derived->kind == NT_RECORDER)
        return note_exit(reported, state, derived->recorder, time);

    nt_span type = nt_text_prefix(derived->exception.type, TEXT_SIZE_MAX);
    if (state->types.bytes > TABLE_MEMORY_MAX && !nt_dict_find(&state->types, type))
        type = nt_span_of(OTHER_TYPES);
    note_time(state, derived, time);

    const nt_named_stack *stack =
        nt_stacks_name(&reported->shared->stacks, reported->process, derived->stack);
    struct site_key site_key = {count(&state->types, type, sizeof(struct tally), reported, derived),
                                stack ? stack->site : NULL};
    if (!site_key.type || !site_key.stack || state->latest.failed ||
        nt_reported_plot(reported, NT_TRACK_EXCEPTIONS, derived, 1) < 0 ||
        nt_reported_profile(reported, NT_FLAME_EXCEPTIONS, derived) < 0 ||
        nt_episodes_add(&state->bursts, &bursts, &reported->findings,
                        (nt_episode){{time, time}, .max = 1, .about = site_key.type}) < 0)
        return -ENOMEM;
    return count_message(state, reported, site_key, derived);
}

static int review(nt_reported *reported, void *context) {
    return nt_episodes_finish(&((struct state *)context)->bursts, &bursts, &reported->findings);
}

/* The key of the tally begins with its site_key. */
static void tabulate_site(nt_section *section, const struct tally *tally, const char *message,
                          const char *const *examples) {
    struct site_key site_key;

    memcpy(&site_key, nt_dict_key(tally).data, sizeof(site_key));
    NT_ROW(section, BY_SITE, nt_cell_number(tally->count), nt_cell_time(tally->first),
           nt_cell_time(tally->last), nt_main_route_name(&tally->routes),
           nt_main_route_share(&tally->routes, tally->count), nt_cell_text(name_of(site_key.type)),
           nt_cell_text(message), nt_cell_if(examples, (nt_cell){.texts = examples}),
           nt_cell_stack(site_key.stack));
}

static nt_cell known(const char *text) {
    return nt_cell_text(*text ? text : NULL);
}

static void tabulate_crash(nt_section *section, const struct crash *crash) {
    const nt_crash *details = &crash->event.crash;

    section->busy = true;
    NT_ROW(section, CRASH, nt_cell_time(crash->time), nt_cell_text(details->kind),
           known(details->type), known(details->message),
           (nt_cell){.texts = (const char *const *)crash->inner.items}, known(details->source),
           known(details->problem), known(details->advice), nt_cell_stack(crash->stack));
    if (*details->cause_type)
        NT_ROW(section, CRASH_CAUSE, nt_cell_text(details->cause_type),
               known(details->cause_message), nt_cell_stack(crash->cause_stack));
}

static void tabulate(const nt_reported *reported, const void *context, nt_section *section) {
    const struct state *state = context;

    NT_ROW(section, SUMMARY, nt_cell_number(reported->tracks[NT_TRACK_EXCEPTIONS].total.count),
           nt_cell_number(state->types.count), nt_cell_number(state->busiest.count),
           nt_cell_if(state->busiest.count, nt_cell_time(state->busiest.time)));
    for (const struct tally *type = NULL; (type = nt_dict_next(&state->types, type));)
        NT_ROW(section, BY_TYPE, nt_cell_number(type->count), nt_cell_time(type->first),
               nt_cell_time(type->last), nt_cell_text(name_of(type)),
               nt_main_route_name(&type->routes), nt_main_route_share(&type->routes, type->count));
    for (const struct tally *tally = NULL; (tally = nt_dict_next(&state->messages, tally));) {
        nt_span site_key = {nt_dict_key(tally).data, sizeof(struct site_key)};
        const struct site *site = nt_dict_find(&state->sites, site_key);

        if (!site->folded)
            tabulate_site(section, tally, (const char *)site_key.data + site_key.size, NULL);
    }
    for (const struct site *site = NULL; (site = nt_dict_next(&state->sites, site));)
        if (site->folded)
            tabulate_site(section, &site->tally, site->examples[0] ?: OTHER_MESSAGES,
                          site->examples);
    if (state->crash.event.kind)
        tabulate_crash(section, &state->crash);
}

const nt_view nt_view_exceptions = {
    .name = "exceptions",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_EXCEPTIONS,
    .things = "exceptions",
    .cure = "use the profile 'default'. The overview says if a storm of them was shed",
    .caveat = "An exception counts again at each await that it passes.",
    .state_size = sizeof(struct state),
    .release = release,
    .wanted =
        NT_WANT(NT_EXCEPTION) | NT_WANT(NT_CRASH) | NT_WANT(NT_RECORDER) | NT_WANT(NT_REQUEST),
    .notice = notice,
    .review = review,
    .tabulate = tabulate,
};
