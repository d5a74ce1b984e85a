#include "conf/providers.h"

#include <inttypes.h>
#include <strings.h>

#include "conf/words.h"
#include "lib/decode/layout.h"

#define NAME_MAX_SIZE 256

/* A request holds 64 KiB, with text as UTF-16. These leave room for what the sender adds. */
#define PROVIDERS_MAX 500
#define ENCODED_SIZE_MAX 60000
#define ENCODED_OVERHEAD 32

static const char *const shared_providers[] = {
    "Microsoft-Extensions-Logging",
    "Microsoft-Diagnostics-DiagnosticSource",
    "System.Diagnostics.Metrics",
};

bool conf_provider_is_shared(const conf_provider *provider) {
    for (size_t i = 0; i < NT_COUNT(shared_providers); i++)
        if (strcasecmp(provider->name, shared_providers[i]) == 0)
            return true;
    return false;
}

bool conf_provider_is_cpu(const conf_provider *provider) {
    return strcasecmp(provider->name, NT_NAME_UNIVERSAL_EVENTS) == 0;
}

bool conf_provider_is_fast_cpu(const conf_provider *provider) {
    return conf_provider_is_cpu(provider) && provider->level == NT_LEVEL_VERBOSE;
}

bool conf_provider_is_requests(const conf_provider *provider) {
    return strcasecmp(provider->name, CONF_REQUESTS_PROVIDER) == 0;
}

static void provider_deinit(conf_provider *provider) {
    free(provider->name);
    free(provider->arguments);
}

void conf_providers_deinit(conf_providers *set) {
    for (size_t i = 0; i < set->count; i++)
        provider_deinit(&set->items[i]);
    free(set->items);
    *set = (conf_providers){0};
}

conf_provider *conf_providers_find(const conf_providers *set, const char *name) {
    for (size_t i = 0; i < set->count; i++)
        if (strcasecmp(set->items[i].name, name) == 0)
            return &set->items[i];
    return NULL;
}

/* Steps over the next key=value of `*text`. False at the end. */
static bool next_argument(const char **text, nt_span *argument) {
    if (!*text || !**text)
        return false;
    *argument = (nt_span){(const uint8_t *)*text, conf_span_until(*text, ';')};
    *text += argument->size + ((*text)[argument->size] == ';');
    return true;
}

/* The first of `arguments` that has the key of `argument`. It is empty if there is none. */
static nt_span find_key_of(const char *arguments, nt_span argument) {
    size_t size = strcspn((const char *)argument.data, "=") + 1;
    nt_span other;

    while (next_argument(&arguments, &other))
        if (other.size >= size && memcmp(other.data, argument.data, size) == 0)
            return other;
    return (nt_span){0};
}

/* What lies between the quotes of key="lines\n". It is empty for any other argument. */
static nt_span lines_of(nt_span argument) {
    nt_cursor rest = nt_cursor_over(argument.data, argument.size);

    nt_cursor_until(&rest, '=');
    if (nt_cursor_u8(&rest) != '"' || !nt_span_ends_with(argument, "\n\""))
        return (nt_span){0};
    return (nt_span){rest.at, nt_cursor_left(&rest) - 1};
}

static int merge_arguments(conf_provider *provider, const char *later) {
    nt_buf merged = {0};
    nt_span argument;

    for (const char *earlier = provider->arguments; next_argument(&earlier, &argument);) {
        if (!find_key_of(later, argument).size) {
            nt_buf_put_span(&merged, argument);
            nt_buf_put_u8(&merged, ';');
        }
    }
    while (next_argument(&later, &argument)) {
        nt_span replaced = find_key_of(provider->arguments, argument);
        nt_span old = lines_of(replaced);
        nt_span new = lines_of(argument);

        if (!old.size || !new.size || memmem(new.data, new.size, old.data, old.size))
            nt_buf_put_span(&merged, argument);
        else if (memmem(old.data, old.size, new.data, new.size))
            nt_buf_put_span(&merged, replaced);
        else
            nt_buf_printf(&merged, "%.*s%.*s\"", (int)replaced.size - 1, replaced.data,
                          (int)new.size, new.data);
        nt_buf_put_text(&merged, *later ? ";" : "");
    }

    char *text = nt_buf_steal_text(&merged);
    if (!text)
        return -ENOMEM;
    free(provider->arguments);
    provider->arguments = text;
    return 0;
}

static int add_provider(conf_providers *set, const conf_provider *provider) {
    conf_provider *entry = conf_providers_find(set, provider->name);

    if (!entry) {
        char *name = NT_ARRAY_RESERVE(set, set->count + 1) ? strdup(provider->name) : NULL;

        if (!name)
            return -ENOMEM;
        entry = &set->items[set->count++];
        *entry = (conf_provider){.name = name, .no_stacks = true};
    }

    uint64_t named =
        (entry->keywords & ~entry->budgeted) | (provider->keywords & ~provider->budgeted);
    entry->keywords |= provider->keywords;
    entry->budgeted = entry->keywords & ~named;
    entry->no_stacks &= provider->no_stacks;
    entry->level = NT_MAX(entry->level, provider->level);
    return provider->arguments ? merge_arguments(entry, provider->arguments) : 0;
}

int conf_providers_merge(conf_providers *set, const conf_providers *more) {
    int r = 0;

    for (size_t i = 0; r >= 0 && i < more->count; i++)
        r = add_provider(set, &more->items[i]);
    return r;
}

static int parse_keywords(const char *text, uint64_t *keywords, nt_error *error) {
    const char *digits = text + (strncasecmp(text, "0x", 2) == 0 ? 2 : 0);

    if (strcmp(text, "*") == 0 || strcmp(text, "-1") == 0) {
        *keywords = UINT64_MAX;
        return 0;
    }
    errno = 0;
    *keywords = strtoull(digits, NULL, 16);
    if (errno || digits[strspn(digits, "0123456789abcdefABCDEF")] || (*text && !*digits))
        return nt_fail(error, -EINVAL,
                       "keywords '%.40s' are not a 64-bit hexadecimal mask, such as 0x1F", text);
    return 0;
}

static int parse_level(const char *text, uint32_t *level, nt_error *error) {
    bool usual = !*text || strcasecmp(text, "info") == 0 || strcasecmp(text, "information") == 0;
    int r = usual ? NT_LEVEL_INFORMATIONAL : nt_level_parse(nt_span_of(text));

    if (r < 0)
        return nt_fail(error, r,
                       "level '%.40s' is none of 0 to 5, LogAlways, Critical, Error, Warning, "
                       "Informational and Verbose",
                       text);

    /* LogAlways means every level, but not to .NET 6, and it would lose to any other in a union. */
    *level = r == NT_LEVEL_LOG_ALWAYS ? NT_LEVEL_VERBOSE : (uint32_t)r;
    return 0;
}

/* Some arguments hold one item a line, so \n and \r stand for line ends, as for dotnet-trace. */
static void put_unescaped(nt_buf *out, const char *text) {
    static const char escapes[] = "nr\\\"";
    static const char meanings[] = "\n\r\\\"";

    for (; *text; text++) {
        const char *escape = text[0] == '\\' && text[1] ? strchr(escapes, text[1]) : NULL;

        nt_buf_put(out, escape ? &meanings[escape - escapes] : text, 1);
        text += escape != NULL;
    }
}

static int parse_arguments(char *text, nt_buf *out, nt_error *error) {
    while (text) {
        char *value = conf_split(&text, ';');

        if (!*value)
            continue;

        const char *key = conf_split(&value, '=');
        if (!value || !*key || strpbrk(key, "\"\\\r\n"))
            return nt_fail(error, -EINVAL,
                           "argument '%.40s' is not key=value; quote a value that holds ';'", key);
        if (value[conf_span_until(value, '=')])
            return nt_fail(error, -EINVAL, "the value of '%.40s' holds '='; put it in quotes", key);
        nt_buf_printf(out, "%s%s=", out->size ? ";" : "", key);
        put_unescaped(out, conf_trim(value));
    }
    return 0;
}

static int check_name(const char *name, nt_error *error) {
    if (!*name)
        return nt_fail(error, -EINVAL, "a provider has no name; write Name:Keywords:Level");
    if (strlen(name) > NAME_MAX_SIZE)
        return nt_fail(error, -E2BIG, "a provider's name is longer than %d bytes", NAME_MAX_SIZE);
    if (strpbrk(name, "=;\"'\t\r\n"))
        return nt_fail(error, -EINVAL,
                       "'%.60s' is not a provider's name; separate providers with commas, and "
                       "quote an argument's value that holds one",
                       name);
    return 0;
}

static int parse_provider(conf_providers *set, char *text, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf arguments = {0};
    conf_provider provider = {.name = conf_split(&text, ':')};
    int r = check_name(provider.name, error);

    if (r < 0)
        return r;
    r = parse_keywords(text ? conf_split(&text, ':') : "", &provider.keywords, error);
    if (r >= 0)
        r = parse_level(text ? conf_split(&text, ':') : "", &provider.level, error);
    if (r >= 0)
        r = parse_arguments(text, &arguments, error);
    if (r < 0)
        return nt_error_prefix(error, r, "provider %s", provider.name);

    provider.arguments = arguments.size ? (char *)nt_buf_text(&arguments) : NULL;
    if (arguments.failed || add_provider(set, &provider) < 0)
        return nt_fail_memory(error);
    return 0;
}

static bool quotes_pair_up(const char *text) {
    bool paired = true;

    for (; *text; text++)
        paired ^= *text == '"';
    return paired;
}

int conf_providers_parse(conf_providers *set, const char *text, nt_error *error) {
    if (strlen(text) > ENCODED_SIZE_MAX)
        return nt_fail(error, -E2BIG, "the providers do not fit in a request; name fewer");
    if (!quotes_pair_up(text))
        return nt_fail(error, -EINVAL, "a quote in the providers is not closed");

    char *copy = strdup(text);
    int r = copy ? 0 : nt_fail_memory(error);

    for (char *rest = copy; rest && r >= 0;) {
        char *item = conf_split(&rest, ',');

        if (*item)
            r = parse_provider(set, item, error);
        if (r >= 0 && set->count > PROVIDERS_MAX)
            r = conf_providers_check(set, true, error);
    }
    free(copy);
    return r;
}

static void put_escaped(nt_buf *out, const char *text) {
    for (; *text; text++) {
        if (*text == '\n' || *text == '\r')
            nt_buf_put_text(out, *text == '\n' ? "\\n" : "\\r");
        else if (*text == '\\')
            nt_buf_put_text(out, "\\\\");
        else
            nt_buf_put(out, text, 1);
    }
}

void conf_providers_format(const conf_providers *set, nt_buf *out) {
    for (size_t i = 0; i < set->count; i++) {
        const conf_provider *provider = &set->items[i];

        nt_buf_printf(out, "%s%s:0x%" PRIX64 ":%" PRIu32, i ? "," : "", provider->name,
                      provider->keywords, provider->level);
        if (provider->arguments) {
            nt_buf_put_u8(out, ':');
            put_escaped(out, provider->arguments);
        }
    }
}

static bool provider_equal(const conf_provider *a, const conf_provider *b) {
    return b && a->keywords == b->keywords && a->level == b->level &&
           a->no_stacks == b->no_stacks &&
           strcmp(a->arguments ? a->arguments : "", b->arguments ? b->arguments : "") == 0;
}

bool conf_providers_equal(const conf_providers *a, const conf_providers *b) {
    for (size_t i = 0; i < a->count; i++)
        if (!provider_equal(&a->items[i], conf_providers_find(b, a->items[i].name)))
            return false;
    return a->count == b->count;
}

int conf_providers_check(const conf_providers *set, bool force, nt_error *error) {
    const conf_provider *runtime = conf_providers_find(set, NT_NAME_RUNTIME);
    size_t size = 0;

    for (size_t i = 0; i < set->count; i++) {
        const conf_provider *provider = &set->items[i];

        size += ENCODED_OVERHEAD + 2 * strlen(provider->name);
        size += provider->arguments ? 2 * strlen(provider->arguments) : 0;
    }
    if (set->count > PROVIDERS_MAX || size > ENCODED_SIZE_MAX)
        return nt_fail(error, -E2BIG, "the providers do not fit in a request; name fewer");
    if (runtime && (runtime->keywords & NT_KEYWORD_FORCE_GC) && !force)
        return nt_fail(error, -EPERM,
                       "keyword 0x%" PRIX64 " of %s forces a full GC whenever a session starts or "
                       "stops; use the mask 0x%" PRIX64 ", or force it",
                       NT_KEYWORD_FORCE_GC, runtime->name,
                       runtime->keywords & ~NT_KEYWORD_FORCE_GC);
    return 0;
}
