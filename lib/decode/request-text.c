#include "lib/decode/request-text.h"

#include <strings.h>

#include "lib/base/text.h"
#include "lib/decode/layout.h"
#include "lib/decode/normalize.h"
#include "lib/decode/redact.h"
#include "lib/nettrace/payload.h"

#define SQL_CLIENT "Microsoft.Data.SqlClient.EventSource"
#define DIAGNOSTIC "Microsoft-Diagnostics-DiagnosticSource"

enum content {
    HARMLESS,
    PATH,
    QUERY,
    STATEMENT,
    SQL_TRACE,  /* SqlClient's account of a call, which may end in its statement. */
    CONNECTION, /* A text that may hold a connection string. */
    PAIRS,      /* DiagnosticSource's keys and values. */
};

static const struct rule {
    const char *provider;
    const char *event; /* It is NULL for any that has the field. */
    const char *field;
    enum content content;
    nt_sql_dialect dialect;
} rules[] = {
    {"Microsoft.AspNetCore.Hosting", "RequestStart", "path", .content = PATH},
    {"Microsoft-AspNetCore-Hosting", "RequestStart", "path", .content = PATH},
    {"Microsoft-AspNetCore-Server-Kestrel", NULL, "path", .content = PATH},
    {"System.Net.Http", "RequestStart", "pathAndQuery", .content = PATH},
    {"System.Net.Http", "Redirect", "redirectUri", .content = PATH},
    {"Npgsql.Sql", "CommandStart", "sql", STATEMENT, NT_SQL_POSTGRES},
    {SQL_CLIENT, NULL, "commandText", STATEMENT, NT_SQL_SERVER},
    {SQL_CLIENT, NULL, "message", .content = SQL_TRACE},
    {NT_NAME_METRICS, NULL, "tags", .content = CONNECTION},
    {DIAGNOSTIC, NULL, "Arguments", PAIRS, NT_SQL_UNKNOWN},
};

/* A transform such as "Request.Path" gets only its last word as its key. */
static const struct {
    const char *key;
    enum content content;
} pair_keys[] = {
    {"Path", PATH},         {"PathAndQuery", PATH},     {"RequestUri", PATH},
    {"QueryString", QUERY}, {"CommandText", STATEMENT}, {"ConnectionString", CONNECTION},
};

/* The keys of a connection string that say who connects, in small letters. */
static const char *const credentials[] = {"user",     "user id", "user name", "userid",
                                          "username", "uid",     "password",  "pwd"};

/* This is the state of the walk over one event. */
struct rewrite {
    const char *provider, *event;
    nt_request_privacy privacy;
    nt_buf *out;
    const uint8_t *copied; /* The payload is in `out` up to here. */

    const struct rule *rule; /* This is for the top-level field that the walk is in, or NULL. */
    enum content paired;     /* The value of the last key holds this. */
    size_t depth;
    bool met_rule;
    nt_buf text, kept;
};

static nt_text_policy policy_for(enum content content, nt_request_privacy privacy) {
    if (content == HARMLESS)
        return NT_TEXT_KEEP;
    if (content == PAIRS)
        return privacy.paths == NT_TEXT_KEEP ? privacy.statements : privacy.paths;
    return content == PATH || content == QUERY ? privacy.paths : privacy.statements;
}

/* Without a field, it finds a rule that names the event. */
static const struct rule *find_rule(const char *provider, const char *event, const char *field) {
    for (const struct rule *rule = rules; rule < rules + NT_COUNT(rules); rule++)
        if ((field ? strcasecmp(rule->field, field) == 0 : rule->event != NULL) &&
            (!rule->event || strcmp(rule->event, event) == 0) &&
            strcasecmp(rule->provider, provider) == 0)
            return rule;
    return NULL;
}

bool nt_request_text_applies(const nt_metadata *metadata, nt_request_privacy privacy) {
    if (metadata->known_provider != NT_PROVIDER_OTHER)
        return false;

    nt_layout layout = nt_layout_of(metadata);
    for (size_t i = 0; i <= layout.fields.count; i++) {
        const char *field = i < layout.fields.count ? layout.fields.items[i].name : NULL;
        const struct rule *rule = find_rule(metadata->provider, layout.name, field);

        if (rule && policy_for(rule->content, privacy) != NT_TEXT_KEEP)
            return true;
    }
    return false;
}

static bool ends_in_credential(nt_span text) {
    size_t start = text.size;

    while (start && !strchr(";,=", text.data[start - 1]))
        start--;
    while (start < text.size && text.data[start] == ' ')
        start++;
    for (size_t i = 0; i < NT_COUNT(credentials); i++)
        if (nt_text_is_caseless((nt_span){text.data + start, text.size - start}, credentials[i]))
            return true;
    return false;
}

/*
 * A comma ends a value only in a list of tags, where Npgsql's connection strings have no password.
 */
static void put_without_credentials(nt_buf *kept, nt_span text, bool is_tags) {
    nt_cursor rest = nt_cursor_over(text.data, text.size);

    while (nt_cursor_left(&rest)) {
        nt_span before = nt_cursor_until(&rest, '=');

        nt_buf_put(kept, before.data, (size_t)(rest.at - before.data));
        if (!ends_in_credential(before))
            continue;
        for (uint8_t quote = 0; nt_cursor_left(&rest); nt_cursor_u8(&rest)) {
            uint8_t byte = *rest.at;

            if (!quote && (byte == ';' || (byte == ',' && is_tags)))
                break;
            if (byte == quote || (!quote && (byte == '"' || byte == '\'')))
                quote ^= byte;
        }
    }
}

/* SqlClient writes "Command Text" in several spellings, and then the statement. */
static nt_span before_statement(nt_span text) {
    static const char *const marks[] = {"Command Text", "CommandText", "commandText"};

    for (size_t i = 0; text.size && i < NT_COUNT(marks); i++) {
        const uint8_t *mark = memmem(text.data, text.size, marks[i], strlen(marks[i]));

        text.size = mark ? (size_t)(mark - text.data) : text.size;
    }
    return text;
}

static void put_kept(struct rewrite *rewrite, enum content content, nt_span text) {
    bool drop = policy_for(content, rewrite->privacy) == NT_TEXT_DROP;

    if (content == CONNECTION)
        put_without_credentials(&rewrite->kept, text, rewrite->rule->content == CONNECTION);
    else if (content == PATH && !drop)
        nt_normalize_path(&rewrite->kept, text);
    else if (content == STATEMENT && !drop)
        nt_normalize_statement(&rewrite->kept, text, rewrite->rule->dialect);
    /* The message of a command's start or end only repeats its other fields. */
    else if (content == SQL_TRACE && !strstr(rewrite->event, "Execute"))
        put_without_credentials(&rewrite->kept, before_statement(text), false);
}

static int rewrite_string(struct rewrite *rewrite, const nt_value *value) {
    enum content content = rewrite->rule->content;

    nt_buf_clear(&rewrite->text);
    nt_buf_clear(&rewrite->kept);
    nt_text_from_utf16(&rewrite->text, value->bytes);
    if (rewrite->text.failed)
        return -ENOMEM;
    if (content == PAIRS) {
        content = rewrite->paired;
        rewrite->paired = HARMLESS;
        for (size_t i = 0; strcmp(value->field->name, "Key") == 0 && i < NT_COUNT(pair_keys); i++)
            if (nt_text_is_caseless(nt_buf_span(&rewrite->text), pair_keys[i].key))
                rewrite->paired = pair_keys[i].content;
    }
    if (policy_for(content, rewrite->privacy) == NT_TEXT_KEEP)
        return 0;
    put_kept(rewrite, content, nt_buf_span(&rewrite->text));
    nt_buf_put(rewrite->out, rewrite->copied, (size_t)(value->bytes.data - rewrite->copied));
    nt_text_to_utf16(rewrite->out, nt_buf_span(&rewrite->kept));
    rewrite->copied = value->bytes.data + value->bytes.size + sizeof(uint16_t);
    return nt_buf_status(&rewrite->kept);
}

static int visit(void *context, const nt_value *value) {
    struct rewrite *rewrite = context;
    nt_type type = value->field->type;

    /* These point into the payload, so nothing in it could move. */
    if (type == NT_TYPE_REL_LOC || type == NT_TYPE_DATA_LOC)
        return -EBADMSG;
    if (value->kind == NT_VALUE_END_OBJECT || value->kind == NT_VALUE_END_ARRAY) {
        rewrite->depth--;
        return 0;
    }
    if (rewrite->depth == 0) {
        rewrite->rule = find_rule(rewrite->provider, rewrite->event, value->field->name);
        rewrite->met_rule |= rewrite->rule != NULL;
    }
    rewrite->depth += value->kind == NT_VALUE_BEGIN_OBJECT || value->kind == NT_VALUE_BEGIN_ARRAY;
    if (!rewrite->rule || (value->kind != NT_VALUE_UTF16 && value->kind != NT_VALUE_UTF8))
        return 0;
    return type == NT_TYPE_STRING16 ? rewrite_string(rewrite, value) : -EBADMSG;
}

void nt_request_text_apply(nt_buf *out, const nt_metadata *metadata, nt_span payload,
                           nt_request_privacy privacy) {
    nt_layout layout = nt_layout_of(metadata);
    struct rewrite rewrite = {metadata->provider, layout.name, privacy, out,
                              .copied = payload.data};
    size_t start = out->size;
    int r = nt_payload_walk(layout.fields, payload, NT_LAYOUT_POINTER_SIZE, visit, &rewrite);

    if (r > 0 && (size_t)r == payload.size && rewrite.met_rule) {
        nt_buf_put(out, rewrite.copied, (size_t)(payload.data + payload.size - rewrite.copied));
    } else {
        out->size = start;
        nt_redact_all(out, layout.fields, payload.size);
    }
    nt_buf_deinit(&rewrite.text);
    nt_buf_deinit(&rewrite.kept);
}
