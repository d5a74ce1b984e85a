#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/report/subject.h"

/* Messages often hold ids. Past these limits, new ones are counted together. */
#define MESSAGES_PER_SITE_MAX 20
#define TABLE_MEMORY_MAX (8 * NT_MIB)
#define TEXT_SIZE_MAX 2048
#define OTHER_MESSAGES "[other messages]"
#define OTHER_TYPES "[other types]"

/* What stands out: this many in one second, and the last one shortly before a bad end. */
#define BURST 10
#define FATAL_WITHIN (5 * NT_SECOND)

enum {
    SUMMARY,
    BY_TYPE,
    BY_SITE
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
                 }},
    [BY_SITE] = {NT_FORM_RANKED,
                 "sites",
                 "By message and throwing stack",
                 {
                     {"count", "Count", NT_CELL_COUNT},
                     {"first", NULL, NT_CELL_TIME},
                     {"last", "Last", NT_CELL_TIME},
                     {"type", "Type", NT_CELL_TEXT},
                     {"message", "Message", NT_CELL_TEXT},
                     {"stack", NULL, NT_CELL_STACK},
                 }},
};

struct tally {
    uint64_t count;
    int64_t first, last;
};

/* Where a type is thrown. It begins the key of a message. */
struct site {
    const struct tally *type;
    const nt_named_stack *stack;
};

struct second {
    uint64_t count;
    int64_t time; /* of its first exception */
};

struct state {
    nt_dict types;    /* tallies */
    nt_dict sites;    /* how many messages each has */
    nt_dict messages; /* tallies */
    struct second current, busiest;
    nt_buf latest; /* its type and message */
    int64_t latest_time;
};

static void release(void *context) {
    struct state *state = context;

    nt_dict_deinit(&state->types);
    nt_dict_deinit(&state->sites);
    nt_dict_deinit(&state->messages);
    nt_buf_deinit(&state->latest);
}

static const char *name_of(const struct tally *type) {
    return (const char *)nt_dict_key(type).data;
}

static struct tally *count(nt_dict *table, nt_span key, int64_t time) {
    struct tally *tally = nt_dict_insert(table, key, sizeof(*tally));

    if (tally && !tally->count++)
        tally->first = time;
    if (tally)
        tally->last = time;
    return tally;
}

static int count_message(struct state *state, nt_buf *key, struct site site, nt_span message,
                         int64_t time) {
    size_t *messages = nt_dict_insert(
        &state->sites, (nt_span){(const uint8_t *)&site, sizeof(site)}, sizeof(*messages));

    nt_buf_clear(key);
    nt_buf_put(key, &site, sizeof(site));
    nt_buf_put_span(key, nt_text_prefix(message, TEXT_SIZE_MAX));
    if (!messages || key->failed)
        return -ENOMEM;
    if (!nt_dict_find(&state->messages, nt_buf_span(key)) &&
        (++*messages > MESSAGES_PER_SITE_MAX || state->messages.bytes > TABLE_MEMORY_MAX)) {
        key->size = sizeof(site);
        nt_buf_put_text(key, OTHER_MESSAGES);
    }
    return !key->failed && count(&state->messages, nt_buf_span(key), time) ? 0 : -ENOMEM;
}

static void note_time(struct state *state, const nt_happening *happening, int64_t time) {
    if (!state->current.count || time / NT_SECOND != state->current.time / NT_SECOND)
        state->current = (struct second){.time = time};
    if (++state->current.count > state->busiest.count)
        state->busiest = state->current;
    state->latest_time = time;
    nt_buf_clear(&state->latest);
    nt_buf_put_span(&state->latest, happening->exception.type);
    nt_buf_put_text(&state->latest, ": ");
    nt_buf_put_span(&state->latest, happening->exception.message);
}

static int notice(nt_subject *subject, void *context, const nt_happening *happening) {
    struct state *state = context;
    int64_t time = nt_subject_utc(subject, happening->start);
    nt_span type = nt_text_prefix(happening->exception.type, TEXT_SIZE_MAX);

    if (state->types.bytes > TABLE_MEMORY_MAX && !nt_dict_find(&state->types, type))
        type = nt_span_of(OTHER_TYPES);
    note_time(state, happening, time);

    struct site site = {
        count(&state->types, type, time),
        nt_stacks_name(&subject->setting->stacks, subject->process, happening->stack),
    };
    if (!site.type || !site.stack || state->latest.failed ||
        nt_subject_plot(subject, NT_TRACK_EXCEPTIONS, happening, 1) < 0 ||
        nt_subject_profile(subject, NT_FLAME_EXCEPTIONS, happening) < 0)
        return -ENOMEM;
    return count_message(state, &subject->setting->scratch, site, happening->exception.message,
                         time);
}

static int tell(nt_subject *subject, void *context, const nt_story *story, int64_t time) {
    struct state *state = context;

    if (story->kind != NT_STORY_EXIT || !state->latest.size ||
        time - state->latest_time > FATAL_WITHIN ||
        (strcmp(story->reason, NT_EXIT_EXITED) == 0 && story->code == 0))
        return 0;
    return nt_subject_add_finding(subject, state->latest_time, "last_exception",
                                  "Last exception recorded before its end: %s",
                                  nt_buf_text(&state->latest));
}

static int review(nt_subject *subject, const void *context) {
    const struct state *state = context;
    const struct tally *most = nt_dict_next(&state->types, NULL);

    if (state->busiest.count < BURST)
        return 0;
    for (const struct tally *type = most; (type = nt_dict_next(&state->types, type));)
        if (type->count > most->count)
            most = type;
    return nt_subject_add_finding(subject, state->busiest.time, "exceptions",
                                  "%" PRIu64 " exceptions in one second; %" PRIu64 " in all, %s %s",
                                  state->busiest.count,
                                  subject->tracks[NT_TRACK_EXCEPTIONS].total.count,
                                  state->types.count > 1 ? "most often" : "each a", name_of(most));
}

static void tabulate(const nt_subject *subject, const void *context, nt_section *section) {
    const struct state *state = context;

    NT_ROW(section, SUMMARY, nt_cell_number(subject->tracks[NT_TRACK_EXCEPTIONS].total.count),
           nt_cell_number(state->types.count), nt_cell_number(state->busiest.count),
           nt_cell_if(state->busiest.count, nt_cell_time(state->busiest.time)));
    for (const struct tally *type = NULL; (type = nt_dict_next(&state->types, type));)
        NT_ROW(section, BY_TYPE, nt_cell_number(type->count), nt_cell_time(type->first),
               nt_cell_time(type->last), nt_cell_text(name_of(type)));
    for (const struct tally *tally = NULL; (tally = nt_dict_next(&state->messages, tally));) {
        const char *key = (const char *)nt_dict_key(tally).data;
        struct site site;

        memcpy(&site, key, sizeof(site));
        NT_ROW(section, BY_SITE, nt_cell_number(tally->count), nt_cell_time(tally->first),
               nt_cell_time(tally->last), nt_cell_text(name_of(site.type)),
               nt_cell_text(key + sizeof(site)), nt_cell_stack(site.stack));
    }
}

const nt_view nt_view_exceptions = {
    .name = "exceptions",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_EXCEPTIONS,
    .things = "exceptions",
    .cure = "use the profile 'default'. The overview says if a storm of them was shed",
    .state_size = sizeof(struct state),
    .release = release,
    .wanted = NT_WANT(NT_EXCEPTION),
    .notice = notice,
    .tell = tell,
    .review = review,
    .tabulate = tabulate,
};
