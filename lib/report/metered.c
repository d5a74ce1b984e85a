#include "lib/report/metered.h"

#include <math.h>

#include "lib/base/text.h"
#include "lib/report/routes.h"

#define INSTRUMENT "http.server.request.duration"
#define ROWS_MAX 2000
#define SECONDS_MAX 4e9 /* It still fits in nanoseconds. */
#define NO_ROUTE "[no route]"
#define TAG_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789._"
#define P99 "99="

enum {
    NAME,
    TAGS,
    QUANTILES,
    COUNT,
    SUM,
    FIELDS
};

/* Returns whether a tag begins here. Values are not escaped, and a route may hold a comma. */
static bool is_tag(const char *at) {
    size_t size = strspn(at, TAG_LETTERS);

    return size && at[size] == '=';
}

static nt_span find_tag(const char *tags, const char *key) {
    for (const char *at = tags, *end; *at; at = end + (*end == ',')) {
        end = strchrnul(at, ',');
        while (*end && !is_tag(end + 1))
            end = strchrnul(end + 1, ',');
        if (strncmp(at, key, strlen(key)) == 0)
            return (nt_span){(const uint8_t *)at + strlen(key), (size_t)(end - at) - strlen(key)};
    }
    return nt_span_of("");
}

static const char *text_of(const nt_value *value, nt_buf *scratch) {
    scratch->size = 0;
    nt_value_text(value, scratch);
    return nt_buf_text(scratch);
}

/* The text is such as "0.5=0.012;0.99=0.08", where older runtimes write the culture's comma. */
static double read_p99(const nt_value *quantiles, nt_buf *scratch) {
    char *found = strstr(text_of(quantiles, scratch), P99);
    char *comma = found ? strchr(found, ',') : NULL;

    if (comma)
        *comma = '.';
    return found ? strtod(found + strlen(P99), NULL) : 0;
}

static double as_seconds(double real) {
    return real > 0 && real < SECONDS_MAX ? real : 0;
}

int nt_metered_take(nt_metered *metered, const nt_record *record, nt_buf *scratch) {
    static const char *const names[FIELDS] = {"instrumentName", "tags", "quantiles", "count",
                                              "sum"};
    NT_CLEANUP(nt_buf_deinit) nt_buf key = {0};
    nt_value values[FIELDS];
    uint64_t status = 0;

    if (strcmp(record->metadata->name, "HistogramValuePublished") != 0 ||
        strcmp(record->metadata->provider, NT_NAME_METRICS) != 0 ||
        !nt_record_values(record, names, values, FIELDS))
        return 0;
    nt_buf_clear(scratch);

    double count = nt_value_real(&values[COUNT], 0);
    if (!(count >= 1 && count <= INT32_MAX) ||
        strcmp(text_of(&values[NAME], scratch), INSTRUMENT) != 0)
        return nt_buf_status(scratch);

    const char *tags = text_of(&values[TAGS], scratch);
    nt_span route = find_tag(tags, "http.route=");
    nt_text_to_number(find_tag(tags, "http.response.status_code="), &status);
    nt_buf_put_span(&key,
                    nt_text_prefix(find_tag(tags, "http.request.method="), NT_ROUTE_SIZE_MAX));
    /* The templates of controllers have no leading slash. */
    nt_buf_put_text(&key, route.size && route.data[0] != '/' ? " /" : " ");
    nt_buf_put_span(&key,
                    route.size ? nt_text_prefix(route, NT_ROUTE_SIZE_MAX) : nt_span_of(NO_ROUTE));
    nt_buf_put_u8(&key, 0);
    nt_buf_put_u64(&key, status);
    if (metered->count >= ROWS_MAX && !nt_dict_find(metered, nt_buf_span(&key))) {
        status = 0;
        key.size = 0;
        nt_buf_put_text(&key, NT_OTHER_ROUTES);
    }

    nt_metered_row *row =
        key.failed ? NULL : nt_dict_insert(metered, nt_buf_span(&key), sizeof(*row));
    if (!row)
        return -ENOMEM;
    row->status = status;
    row->count += (uint64_t)count;
    row->seconds = as_seconds(row->seconds + as_seconds(nt_value_real(&values[SUM], 0)));
    row->worst_p99 = fmax(row->worst_p99, as_seconds(read_p99(&values[QUANTILES], scratch)));
    return nt_buf_status(scratch);
}
