#include "ship/aws-answer.h"

#include <expat.h>
#include <jansson.h>
#include <time.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

#define NAMESPACE_SEPARATOR ' '
#define PROCESS_VERSION 1

/* STS and a process have the same names for these. */
enum {
    KEY_ID,
    SECRET_KEY,
    TOKEN,
    EXPIRATION,
    LEASE_FIELDS
};

static const char *const lease_names[LEASE_FIELDS] = {"AccessKeyId", "SecretAccessKey",
                                                      "SessionToken", "Expiration"};

/* Collects the text of the first element that has each of `names`, at any depth. */
typedef struct xml_search {
    XML_Parser parser;
    const char *const *names;
    nt_buf *const *texts;
    size_t count;
    nt_buf *open; /* where text goes now, or NULL */
} xml_search;

static void on_start(void *context, const XML_Char *name, const XML_Char **attributes NT_UNUSED) {
    xml_search *search = context;
    const char *separator = strrchr(name, NAMESPACE_SEPARATOR);

    search->open = NULL;
    for (size_t i = 0; i < search->count; i++)
        if (strcmp(separator ? separator + 1 : name, search->names[i]) == 0 &&
            !search->texts[i]->size)
            search->open = search->texts[i];
}

static void on_end(void *context, const XML_Char *name NT_UNUSED) {
    ((xml_search *)context)->open = NULL;
}

static void on_text(void *context, const XML_Char *text, int size) {
    xml_search *search = context;

    if (search->open)
        nt_buf_put(search->open, text, (size_t)size);
}

/* No store sends a document type, and its entities could make the text grow without bound. */
static void on_doctype(void *context, const XML_Char *name NT_UNUSED,
                       const XML_Char *system_id NT_UNUSED, const XML_Char *public_id NT_UNUSED,
                       int has_subset NT_UNUSED) {
    XML_StopParser(((xml_search *)context)->parser, XML_FALSE);
}

static int search_xml(nt_span answer, xml_search *search, nt_error *error) {
    nt_span xml = nt_text_trim(answer);
    int r = 0;

    search->parser = XML_ParserCreateNS(NULL, NAMESPACE_SEPARATOR);
    if (!search->parser)
        return nt_fail_memory(error);
    XML_SetUserData(search->parser, search);
    XML_SetElementHandler(search->parser, on_start, on_end);
    XML_SetCharacterDataHandler(search->parser, on_text);
    XML_SetStartDoctypeDeclHandler(search->parser, on_doctype);
    if (XML_Parse(search->parser, (const char *)xml.data, (int)xml.size, true) != XML_STATUS_OK)
        r = nt_fail(error, -EBADMSG, "the answer is not the XML that was expected: %s",
                    XML_ErrorString(XML_GetErrorCode(search->parser)));
    XML_ParserFree(search->parser);
    for (size_t i = 0; i < search->count; i++)
        if (search->texts[i]->failed)
            r = nt_fail_memory(error);
    return r;
}

void ship_aws_refusal_deinit(ship_aws_refusal *refusal) {
    nt_buf_deinit(&refusal->code);
    nt_buf_deinit(&refusal->message);
    nt_buf_deinit(&refusal->endpoint);
}

void ship_aws_read_refusal(nt_span xml, ship_aws_refusal *refusal) {
    static const char *const names[] = {"Code", "Message", "Endpoint"};
    nt_buf *const texts[] = {&refusal->code, &refusal->message, &refusal->endpoint};

    search_xml(xml, &(xml_search){.names = names, .texts = texts, .count = NT_COUNT(names)}, NULL);
}

void ship_aws_put_refusal(const ship_aws_refusal *refusal, nt_buf *out) {
    const nt_buf *const parts[] = {&refusal->code, &refusal->message, &refusal->endpoint};

    for (size_t i = 0; i < NT_COUNT(parts); i++) {
        nt_buf_put_text(out, out->size && parts[i]->size ? ": " : "");
        nt_buf_put_span(out, nt_buf_span(parts[i]));
    }
}

/* Reads a time of RFC 3339 to the second. Some programs write the year 9999 for "never". */
static bool read_time(const char *text, int64_t *utc) {
    struct tm date = {0};
    struct tm zone = {0};
    const char *at = strptime(text, "%Y-%m-%d", &date);

    if (!at || !*at || !strchr("Tt ", *at) || !(at = strptime(at + 1, "%H:%M:%S", &date)))
        return false;
    if (*at == '.')
        at += 1 + strspn(at + 1, "0123456789");
    if (!(at = strptime(at, "%z", &zone)) || *at)
        return false;
    *utc = nt_time_from_ticks(timegm(&date) - zone.tm_gmtoff, 1);
    return true;
}

static int fill_lease(const nt_span values[LEASE_FIELDS], ship_lease *lease, nt_error *error) {
    char **keys[] = {&lease->keys.key_id, &lease->keys.password, &lease->keys.token};
    char *expiration = NULL;
    int r = 0;

    for (size_t i = 0; i < LEASE_FIELDS; i++) {
        char **field = i == EXPIRATION ? &expiration : keys[i];

        r = ship_secret_set(nt_text_trim(values[i]), field, error);
        if (r < 0)
            return nt_error_prefix(error, r, "%s", lease_names[i]);
        if (!*field && (i == KEY_ID || i == SECRET_KEY))
            return nt_fail(error, -EBADMSG, "the answer has no %s", lease_names[i]);
    }
    lease->expires = NT_TIME_MAX;
    if (expiration && !read_time(expiration, &lease->expires))
        r = nt_fail(error, -EBADMSG, "Expiration is not a time such as 2026-12-25T03:12:00Z");
    free(expiration);
    return r;
}

int ship_aws_read_sts(nt_span xml, ship_lease *lease, nt_error *error) {
    nt_buf found[LEASE_FIELDS] = {{0}};
    nt_buf *const texts[] = {&found[KEY_ID], &found[SECRET_KEY], &found[TOKEN], &found[EXPIRATION]};
    xml_search search = {.names = lease_names, .texts = texts, .count = LEASE_FIELDS};
    nt_span values[LEASE_FIELDS];
    int r = search_xml(xml, &search, error);

    for (size_t i = 0; i < LEASE_FIELDS; i++) {
        values[i] = nt_buf_span(&found[i]);
        if (r >= 0 && !nt_text_trim(values[i]).size)
            r = nt_fail(error, -EBADMSG, "the answer has no %s", lease_names[i]);
    }
    if (r >= 0)
        r = fill_lease(values, lease, error);
    for (size_t i = 0; i < LEASE_FIELDS; i++)
        nt_buf_deinit(&found[i]);
    return r;
}

int ship_aws_read_process(nt_span json, ship_lease *lease, nt_error *error) {
    json_error_t problem;
    nt_span values[LEASE_FIELDS];

    if (!nt_text_trim(json).size)
        return nt_fail(error, -EBADMSG, "it printed nothing");

    /* Jansson's own message would quote the text near the fault. */
    json_auto_t *root = json_loadb((const char *)json.data, json.size, 0, &problem);
    if (!root)
        return nt_fail(error, -EBADMSG, "what it printed is not JSON, at line %d, column %d",
                       problem.line, problem.column);
    if (json_number_value(json_object_get(root, "Version")) != PROCESS_VERSION)
        return nt_fail(error, -EBADMSG, "the answer needs \"Version\": %d", PROCESS_VERSION);
    for (size_t i = 0; i < LEASE_FIELDS; i++) {
        const json_t *value = json_object_get(root, lease_names[i]);

        if (value && !json_is_null(value) && !json_is_string(value))
            return nt_fail(error, -EBADMSG, "%s is not a string", lease_names[i]);
        values[i] = nt_span_of(json_string_value(value) ?: "");
    }
    return fill_lease(values, lease, error);
}
