#include <inttypes.h>
#include <math.h>

#include "lib/analysis/series-limits.h"
#include "lib/base/units.h"
#include "lib/decode/values.h"
#include "lib/report/process.h"

#define TABLE_MEMORY_MAX (8 * NT_MIB)
#define TEXT_SIZE_MAX 1024

#define KIND_LEVEL "level"
#define KIND_INCREASE "increase"

enum {
    SUMMARY,
    COUNTERS
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Counters and meters",
                 {
                     {"readings", "Readings", NT_CELL_COUNT},
                     {"series", "Series", NT_CELL_COUNT},
                     {"readings_left_out", NULL, NT_CELL_COUNT},
                     {"limit_reached", NULL, NT_CELL_FLAG},
                 }},
    [COUNTERS] = {NT_FORM_LISTED,
                  "counters",
                  "Counters",
                  {
                      {"provider", "Provider", NT_CELL_TEXT},
                      {"name", "Name", NT_CELL_TEXT},
                      {"kind", "Kind", NT_CELL_TEXT},
                      {"readings", NULL, NT_CELL_COUNT},
                      {"last", "Last", NT_CELL_REAL},
                      {"min", "Min", NT_CELL_REAL},
                      {"mean", "Mean", NT_CELL_REAL},
                      {"max", "Max", NT_CELL_REAL},
                      {"max_time", "Max at", NT_CELL_TIME},
                      {"total", NULL, NT_CELL_REAL},
                      {"unit", "Unit", NT_CELL_TEXT},
                      {"tags", "Tags", NT_CELL_TEXT},
                  }},
};

/* The events of System.Diagnostics.Metrics that carry readings, which they write as text. */
static const struct {
    const char *event;
    const char *field;
    const char *kind; /* NULL for a list such as "0.5=12;0.95=80" */
} instruments[] = {
    {"CounterRateValuePublished", "rate", KIND_INCREASE},
    {"GaugeValuePublished", "lastValue", KIND_LEVEL},
    {"UpDownCounterRateValuePublished", "value", KIND_LEVEL},
    {"HistogramValuePublished", "quantiles", NULL},
};

/* The key of a series has these parts, each ending in a zero byte, and then its kind. */
enum {
    PROVIDER,
    NAME,
    UNIT,
    TAGS,
    PARTS
};

struct series {
    uint64_t readings;
    double last, min, max, sum;
    int64_t max_time;
};

struct state {
    nt_dict series;
    uint64_t readings, left_out;
    const char *reached[NT_SERIES_LIMITS]; /* Each is the name of its argument, or NULL. */
    nt_buf key;
};

static void release(void *context) {
    struct state *state = context;

    nt_dict_deinit(&state->series);
    nt_buf_deinit(&state->key);
}

static void begin_key(nt_buf *key, const nt_value *parts) {
    nt_buf_clear(key);
    for (size_t i = 0; i < PARTS; i++) {
        nt_value part = parts[i];

        part.bytes.size = NT_MIN(part.bytes.size, TEXT_SIZE_MAX);
        nt_value_text(&part, key);
        nt_buf_put_u8(key, 0);
    }
}

static int add_reading(struct state *state, double value, int64_t time) {
    nt_span key = nt_buf_span(&state->key);

    if (state->key.failed)
        return -ENOMEM;
    if (!isfinite(value))
        return 0;
    if (state->series.bytes > TABLE_MEMORY_MAX && !nt_dict_find(&state->series, key)) {
        state->left_out++;
        return 0;
    }

    struct series *series = nt_dict_insert(&state->series, key, sizeof(*series));
    if (!series)
        return -ENOMEM;
    if (!series->readings || value > series->max) {
        series->max = value;
        series->max_time = time;
    }
    series->min = series->readings++ ? fmin(series->min, value) : value;
    series->last = value;
    series->sum += value;
    state->readings++;
    return 0;
}

static int take_counter(struct state *state, const nt_record *record, int64_t time) {
    enum {
        MEAN = PARTS,
        COUNT,
        INCREMENT,
        FIELDS
    };
    static const char *const names[FIELDS] = {[PROVIDER] = "",
                                              [NAME] = "Payload.Name",
                                              [UNIT] = "Payload.DisplayUnits",
                                              [TAGS] = "Payload.Metadata",
                                              [MEAN] = "Payload.Mean",
                                              [COUNT] = "Payload.Count",
                                              [INCREMENT] = "Payload.Increment"};
    nt_value values[FIELDS];

    /* A counter that nobody wrote to in its interval reports a mean of zero. */
    if (!nt_record_values(record, names, values, FIELDS) || nt_value_number(&values[COUNT], 1) == 0)
        return 0;
    values[PROVIDER] =
        (nt_value){.kind = NT_VALUE_UTF8, .bytes = nt_span_of(record->metadata->provider)};
    begin_key(&state->key, values);
    nt_buf_put_text(&state->key, values[INCREMENT].field ? KIND_INCREASE : KIND_LEVEL);
    return add_reading(state, nt_value_real(&values[INCREMENT], nt_value_real(&values[MEAN], NAN)),
                       time);
}

static double read_number(const char **text) {
    char *end;
    double number = strtod(*text, &end);
    bool found = end != *text;

    *text = *end ? end + 1 : end;
    return found ? number : NAN;
}

static int add_quantiles(struct state *state, const char *list, int64_t time) {
    size_t size = state->key.size;
    int r = 0;

    while (r == 0 && *list) {
        state->key.size = size;
        nt_buf_printf(&state->key, "p%g", 100 * read_number(&list));
        r = add_reading(state, read_number(&list), time);
    }
    return r;
}

static int take_meter(struct state *state, nt_buf *text, const nt_record *record, size_t instrument,
                      int64_t time) {
    const char *const names[] = {[PROVIDER] = "meterName",
                                 [NAME] = "instrumentName",
                                 [UNIT] = "unit",
                                 [TAGS] = "tags",
                                 [PARTS] = instruments[instrument].field,
                                 [PARTS + 1] = "count"};
    nt_value values[NT_COUNT(names)];

    nt_record_values(record, names, values, NT_COUNT(names));
    begin_key(&state->key, values);
    nt_buf_clear(text);
    nt_value_text(&values[PARTS], text);

    /* .NET 6 writes numbers in the application's culture. */
    for (size_t i = 0; i < text->size; i++)
        if (text->data[i] == ',')
            text->data[i] = '.';

    const char *reading = nt_buf_text(text);
    if (text->failed)
        return -ENOMEM;
    if (!instruments[instrument].kind) {
        size_t size = state->key.size;

        /* Older runtimes do not say how many values the quantiles are of. */
        nt_buf_put_text(&state->key, KIND_INCREASE);

        int r = add_reading(state, nt_value_real(&values[PARTS + 1], NAN), time);
        state->key.size = size;
        return r < 0 ? r : add_quantiles(state, reading, time);
    }
    nt_buf_put_text(&state->key, instruments[instrument].kind);
    return add_reading(state, read_number(&reading), time);
}

static int note_limit(nt_reported *reported, void *context, const nt_derived *limit) {
    struct state *state = context;
    nt_buf *text = &reported->shared->scratch;
    nt_interval span = {nt_reported_utc(reported, limit->began),
                        nt_reported_span(reported, limit).until};

    state->reached[limit->limit.index] = limit->limit.argument;
    nt_buf_clear(text);
    nt_buf_printf(text, "The runtime reached %s, and drops new series of its meters from here",
                  limit->limit.argument);
    return nt_findings_add(&reported->findings, (nt_finding){"series_limit", .span = span}, text);
}

static int take(nt_reported *reported, void *state, const nt_record *record) {
    const nt_metadata *metadata = record->metadata;
    int64_t time = nt_reported_utc(reported, record->time);

    if (strcmp(metadata->name, NT_NAME_EVENT_COUNTERS) == 0)
        return take_counter(state, record, time);
    if (strcmp(metadata->provider, NT_NAME_METRICS) != 0)
        return 0;
    for (size_t i = 0; i < NT_COUNT(instruments); i++)
        if (strcmp(metadata->name, instruments[i].event) == 0)
            return take_meter(state, &reported->shared->scratch, record, i, time);
    return 0;
}

static void tabulate(const nt_reported *reported NT_UNUSED, const void *context,
                     nt_section *section) {
    const struct state *state = context;

    NT_ROW(section, SUMMARY, nt_cell_number(state->readings), nt_cell_number(state->series.count),
           nt_cell_number(state->left_out), nt_cell_number(state->reached[0] || state->reached[1]));
    for (size_t i = 0; i < NT_SERIES_LIMITS; i++) {
        section->incomplete |= state->reached[i] != NULL;
        if (state->reached[i])
            nt_section_remark(section,
                              "series are missing, because the runtime reached %s. Raise that "
                              "argument of " NT_NAME_METRICS ", or record fewer meters.",
                              state->reached[i]);
    }
    if (state->left_out)
        nt_section_remark(section, "%" PRIu64 " %s left out, because it has too many series.",
                          state->left_out,
                          nt_plural(state->left_out, "reading is", "readings are"));
    for (const struct series *series = NULL; (series = nt_dict_next(&state->series, series));) {
        const char *parts[PARTS + 1] = {(const char *)nt_dict_key(series).data};

        for (size_t i = 0; i < PARTS; i++)
            parts[i + 1] = parts[i] + strlen(parts[i]) + 1;
        NT_ROW(section, COUNTERS, nt_cell_text(parts[PROVIDER]), nt_cell_text(parts[NAME]),
               nt_cell_text(parts[PARTS]), nt_cell_number(series->readings),
               nt_cell_real(series->last), nt_cell_real(series->min),
               nt_cell_real(series->sum / (double)series->readings), nt_cell_real(series->max),
               nt_cell_time(series->max_time),
               nt_cell_if(strcmp(parts[PARTS], KIND_INCREASE) == 0, nt_cell_real(series->sum)),
               nt_cell_text(parts[UNIT]), nt_cell_text(parts[TAGS]));
    }
}

const nt_view nt_view_counters = {
    .name = "counters",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .topic = NT_TOPIC_COUNTERS,
    .things = "counter readings",
    .cure = "add the profile 'counters'",
    .caveat = "An increase is the growth since the reading before, not per second.",
    .by_name = true,
    .state_size = sizeof(struct state),
    .release = release,
    .wanted = NT_WANT(NT_SERIES_LIMIT),
    .notice = note_limit,
    .take = take,
    .tabulate = tabulate,
};
