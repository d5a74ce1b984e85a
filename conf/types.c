/* The types of value that a key can have. */
#include "conf/section.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <sys/un.h>

#include "lib/base/units.h"

#define DIGITS "0123456789"

/* How one sort of number is read, and shown in a message about its bounds. */
typedef struct scale {
    int (*read)(const char *text, int64_t *number, nt_error *error);
    char *(*show)(int64_t number, char out[NT_UNITS_TEXT_SIZE]);
} scale;

static const char *const yes_words[] = {"yes", "true", "on", "1", "y", "enabled", NULL};
static const char *const no_words[] = {"no", "false", "off", "0", "n", "disabled", NULL};
static const char *const off_words[] = {"off", "none", "never", "unlimited", "infinity", NULL};

static int find_word(const char *const *words, const char *text) {
    for (int i = 0; words[i]; i++)
        if (conf_same_word(words[i], text))
            return i;
    return -1;
}

static int parse_bool(const conf_value *value, void *field, nt_error *error) {
    bool yes = find_word(yes_words, value->text) >= 0;

    if (!yes && find_word(no_words, value->text) < 0)
        return nt_fail(error, -EINVAL, "'%.60s' is neither yes nor no", value->text);
    *(bool *)field = yes;
    return 0;
}

static int parse_choice(const conf_value *value, void *field, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf names = {0};
    const char *const *choices = value->key->choices;
    int index = find_word(choices, value->text);

    if (index >= 0) {
        memcpy(field, &index, sizeof(index));
        return 0;
    }
    for (size_t i = 0; choices[i]; i++)
        nt_buf_printf(&names, "%s%s", i ? ", " : "", choices[i]);
    return nt_fail(error, -EINVAL, "'%.60s' is not one of: %s", value->text, nt_buf_text(&names));
}

static int read_count(const char *text, int64_t *number, nt_error *error) {
    errno = 0;
    *number = strtoll(text, NULL, 10);
    if (errno || !*text || text[strspn(text, DIGITS)])
        return nt_fail(error, -EINVAL, "'%.60s' is not a whole number; write digits only", text);
    return 0;
}

static char *show_count(int64_t number, char out[NT_UNITS_TEXT_SIZE]) {
    snprintf(out, NT_UNITS_TEXT_SIZE, "%" PRId64, number);
    return out;
}

static int read_size(const char *text, int64_t *number, nt_error *error) {
    return nt_parse_size(text, (uint64_t *)number, error);
}

static char *show_size(int64_t number, char out[NT_UNITS_TEXT_SIZE]) {
    return nt_format_size((uint64_t)number, out);
}

/* "keep_time = 7" means days to its writer, and must not delete all but seven seconds. */
static int read_duration(const char *text, int64_t *number, nt_error *error) {
    int r = nt_parse_duration(text, number, error);

    if (r >= 0 && *number != 0 && !text[strspn(text, DIGITS "." CONF_BLANKS)])
        return nt_fail(error, -EINVAL, "'%.60s' has no unit; add ms, s, m, h or d", text);
    return r;
}

/* "0.01" could mean a hundredth or 0.01%, so the sign is required. */
static int read_share(const char *text, int64_t *number, nt_error *error) {
    size_t whole = strspn(text, DIGITS);
    size_t decimals = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    const char *unit = text + whole + (decimals ? decimals + 1 : 0);
    double percent = whole + decimals ? strtod(text, NULL) : -1;

    unit += strspn(unit, CONF_BLANKS);
    if (percent < 0 || (*unit && strcmp(unit, "%") != 0))
        return nt_fail(error, -EINVAL, "'%.60s' is not a percentage, such as 1%% or 0.5%%", text);
    if (percent > 0 && !*unit)
        return nt_fail(error, -EINVAL, "'%.60s' has no unit; write a percentage, such as 1%%",
                       text);
    /* Only a true zero may read as 0, which means off. */
    *number = (int64_t)NT_MIN(percent * CONF_PERCENT + 0.5, (double)INT32_MAX);
    if (percent > 0 && *number == 0)
        *number = 1;
    return 0;
}

static char *show_share(int64_t number, char out[NT_UNITS_TEXT_SIZE]) {
    snprintf(out, NT_UNITS_TEXT_SIZE, "%g%%", (double)number / CONF_PERCENT);
    return out;
}

static int parse_number(const conf_value *value, scale in, int64_t *field, nt_error *error) {
    const conf_key *key = value->key;
    char bound[NT_UNITS_TEXT_SIZE];
    int64_t number = 0;
    bool off = key->can_be_off && find_word(off_words, value->text) >= 0;
    int r = off ? 0 : in.read(value->text, &number, error);

    if (r < 0)
        return r;
    if (number == 0 && !off && key->refuses_zero)
        return nt_fail(error, -ERANGE,
                       "'%.60s' is too little; the least is %s, and 'off' sets no limit",
                       value->text, in.show(key->min, bound));
    if (number < key->min && !(number == 0 && key->can_be_off))
        return nt_fail(error, -ERANGE, "'%.60s' is too little; the least is %s", value->text,
                       in.show(key->min, bound));
    if (key->max && number > key->max)
        return nt_fail(error, -ERANGE, "'%.60s' is too much; the most is %s", value->text,
                       in.show(key->max, bound));
    *field = number;
    return 0;
}

static int parse_count(const conf_value *value, void *field, nt_error *error) {
    return parse_number(value, (scale){read_count, show_count}, field, error);
}

static int parse_size(const conf_value *value, void *field, nt_error *error) {
    return parse_number(value, (scale){read_size, show_size}, field, error);
}

static int parse_duration(const conf_value *value, void *field, nt_error *error) {
    return parse_number(value, (scale){read_duration, nt_format_duration}, field, error);
}

static int parse_share(const conf_value *value, void *field, nt_error *error) {
    return parse_number(value, (scale){read_share, show_share}, field, error);
}

static void drop_per_second(char *text) {
    char *slash = strrchr(text, '/');

    if (slash && (strcasecmp(slash, "/s") == 0 || strcasecmp(slash, "/sec") == 0)) {
        *slash = '\0';
        conf_trim(text);
    }
}

static int parse_rate(const conf_value *value, void *field, nt_error *error) {
    drop_per_second(value->text);
    return parse_size(value, field, error);
}

static int parse_frequency(const conf_value *value, void *field, nt_error *error) {
    drop_per_second(value->text);
    return parse_count(value, field, error);
}

static void clear_text(void *field) {
    free(*(char **)field);
    *(char **)field = NULL;
}

static int parse_text(const conf_value *value, void *field, nt_error *error) {
    *(char **)field = strdup(value->text);
    return *(char **)field ? 0 : nt_fail_memory(error);
}

static int parse_path(const conf_value *value, void *field, nt_error *error) {
    const char *file = value->place.layer == CONF_LAYER_FILE ? value->place.source : NULL;
    const char *slash = file && value->text[0] != '/' ? strrchr(file, '/') : NULL;
    nt_buf path = {0};

    if (file && strchr("~$", value->text[0]))
        return nt_fail(error, -EINVAL, "'%c' is not expanded here; write the whole path",
                       value->text[0]);
    if (slash)
        nt_buf_put(&path, file, (size_t)(slash + 1 - file));
    nt_buf_put_text(&path, value->text);
    *(char **)field = nt_buf_steal_text(&path);
    return *(char **)field ? 0 : nt_fail_memory(error);
}

/* libuv would cut a longer path and say nothing. */
static int parse_socket(const conf_value *value, void *field, nt_error *error) {
    size_t limit = sizeof((struct sockaddr_un){0}.sun_path) - 1;
    int r = parse_path(value, field, error);
    const char *path = *(char **)field;

    if (path && value->place.layer != CONF_LAYER_DEFAULT && strlen(path) > limit)
        return nt_fail(error, -E2BIG,
                       "a socket's path holds at most %zu bytes; choose a shorter one", limit);
    return r;
}

static void clear_list(void *field) {
    nt_strings_deinit(field);
}

static int parse_list(const conf_value *value, void *field, nt_error *error) {
    return conf_list_add_items(field, value->text) < 0 ? nt_fail_memory(error) : 0;
}

static int parse_lines(const conf_value *value, void *field, nt_error *error) {
    return nt_strings_add(field, nt_span_of(value->text)) < 0 ? nt_fail_memory(error) : 0;
}

static int parse_paths(const conf_value *value, void *field, nt_error *error) {
    char *path = NULL;
    int r = parse_path(value, &path, error);

    if (path && nt_strings_add(field, nt_span_of(path)) < 0)
        r = nt_fail_memory(error);
    free(path);
    return r;
}

static void clear_providers(void *field) {
    conf_providers_deinit(field);
}

static int parse_providers(const conf_value *value, void *field, nt_error *error) {
    return conf_providers_parse(field, value->text, error);
}

const conf_type conf_type_bool = {parse_bool, NULL, false};
const conf_type conf_type_choice = {parse_choice, NULL, false};
const conf_type conf_type_count = {parse_count, NULL, false};
const conf_type conf_type_size = {parse_size, NULL, false};
const conf_type conf_type_rate = {parse_rate, NULL, false};
const conf_type conf_type_frequency = {parse_frequency, NULL, false};
const conf_type conf_type_duration = {parse_duration, NULL, false};
const conf_type conf_type_share = {parse_share, NULL, false};
const conf_type conf_type_text = {parse_text, clear_text, false};
const conf_type conf_type_path = {parse_path, clear_text, false};
const conf_type conf_type_socket = {parse_socket, clear_text, false};
const conf_type conf_type_list = {parse_list, clear_list, true};
const conf_type conf_type_lines = {parse_lines, clear_list, true};
const conf_type conf_type_paths = {parse_paths, clear_list, true};
const conf_type conf_type_providers = {parse_providers, clear_providers, true};
