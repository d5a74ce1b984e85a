#include "lib/decode/redact.h"

#include <assert.h>
#include <fnmatch.h>
#include <jansson.h>
#include <strings.h>

#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/decode/layout.h"
#include "lib/decode/quotes.h"
#include "lib/nettrace/payload.h"

#define LOGGING "Microsoft-Extensions-Logging"
#define DIAGNOSTIC "Microsoft-Diagnostics-DiagnosticSource"
#define NET_TRACING "Private.InternalDiagnostics.System.Net."
#define OLD_NET_TRACING "Microsoft-System-Net-" /* .NET Core 3.1 has this name for it. */
#define TRANSACTIONS "System.Transactions.TransactionsEventSource"
#define CERTIFICATES "Dotnet-dev-certs"

/* From this level of ILogger's on, a message is likely to be about an exception. */
#define LOG_LEVEL_WARNING 3

/* This is more than any layout needs when all its strings and arrays are empty. */
#define BLANK_SIZE_MAX 4096

/* This says what a field holds. An object's or an array's strings all hold the same. */
enum content {
    HARMLESS,
    MESSAGE,   /* It is emptied. */
    ADDRESS,   /* It is a URL, which loses its query. */
    PROSE,     /* It may quote a message, and is cut there. */
    LOG_TEXT,  /* It is prose, but its event does not say whether there was an exception. */
    EXCEPTION, /* These are ILogger's TypeName, Message, HResult and VerboseMessage. */
    ARGUMENTS, /* These are ILogger's pairs of a key and a value. */
    PROPERTIES /* These are DiagnosticSource's pairs. */
};

/* These come from listing the events of each EventSource in the frameworks of .NET 3.1 to 10. */
static const struct rule {
    const char *provider; /* This is the start of its name. */
    const char *event;    /* It is NULL for any that has the field. */
    const char *field;
    enum content content;
    bool json; /* The field is a string with the pairs as a JSON object. */
} rules[] = {
    {LOGGING, "FormattedMessage", "FormattedMessage", LOG_TEXT, false},
    {LOGGING, "Message", "Exception", EXCEPTION, false},
    {LOGGING, "MessageJson", "ExceptionJson", EXCEPTION, true},
    {LOGGING, "MessageJson", "FormattedMessage", PROSE, false},
    {LOGGING, NULL, "Arguments", ARGUMENTS, false},
    {LOGGING, NULL, "ArgumentsJson", ARGUMENTS, true},
    {DIAGNOSTIC, NULL, "Arguments", PROPERTIES, false},
    {DIAGNOSTIC, "EventJson", "ArgmentsJson", PROPERTIES, true},
    {DIAGNOSTIC, "Message", "Message", MESSAGE, false},
    {NT_NAME_METRICS, "Message", "Message", MESSAGE, false},
    {NT_NAME_METRICS, "Error", "errorMessage", MESSAGE, false},
    {NT_NAME_METRICS, "ObservableInstrumentCallbackError", "errorMessage", MESSAGE, false},
    {"System.Net.Http", "RequestStart", "pathAndQuery", ADDRESS, false},
    {"System.Net.Http", "Redirect", "redirectUri", ADDRESS, false},
    {"System.Net.Http", "RequestFailed", "exceptionMessage", MESSAGE, false},
    {"System.Net.Http", "RequestFailedDetailed", "exception", MESSAGE, false},
    {"System.Net.Security", "HandshakeFailed", "exceptionMessage", MESSAGE, false},
    {"System.Net.Sockets", "AcceptFailed", "exceptionMessage", MESSAGE, false},
    {"System.Net.Sockets", "ConnectFailed", "exceptionMessage", MESSAGE, false},
    {NET_TRACING, NULL, "message", MESSAGE, false},
    {NET_TRACING, NULL, "parameters", MESSAGE, false},
    {NET_TRACING, NULL, "result", MESSAGE, false},
    {OLD_NET_TRACING, NULL, "message", MESSAGE, false},
    {OLD_NET_TRACING, NULL, "parameters", MESSAGE, false},
    {OLD_NET_TRACING, NULL, "result", MESSAGE, false},
    {"System.Data.DataCommonEventSource", "Trace", "message", MESSAGE, false},
    {TRANSACTIONS, NULL, "message", MESSAGE, false},
    {TRANSACTIONS, NULL, "error", MESSAGE, false},
    {TRANSACTIONS, NULL, "exceptionStr", MESSAGE, false},
    {TRANSACTIONS, NULL, "innerExceptionStr", MESSAGE, false},
    {"System.Threading.Tasks.Dataflow.", NULL, "exceptionData", MESSAGE, false},
    {CERTIFICATES, NULL, "e", MESSAGE, false},
    {CERTIFICATES, NULL, "ex", MESSAGE, false},
    {CERTIFICATES, NULL, "error", MESSAGE, false},
    {CERTIFICATES, NULL, "message", MESSAGE, false},
    /* Any EventSource reports here what its callbacks and counters throw. */
    {"", "EventSourceMessage", "message", MESSAGE, false},
    /* These names also cover the assembly loader, dependency injection and many libraries. */
    {"", NULL, "exception", MESSAGE, false},
    {"", NULL, "exceptionMessage", MESSAGE, false},
    {"", NULL, "errorMessage", MESSAGE, false},
};

static_assert(NT_COUNT(rules) <= 64, "a set of rules is a 64-bit mask");

/* A pair whose key matches one of these has a message as its value. */
static const char *const message_keys[] = {
    "*exception",    "*error",        "*exception*message",  "*error*message",
    "*fail*message", "*stack*trace*", "*status*description",
};

/* An event is walked twice: to collect its messages, and then to write it. */
struct redaction {
    uint64_t rules;
    nt_quotes quotes;
    nt_buf *out; /* It is NULL during the first walk. */
    const uint8_t *copied;

    const struct rule *rule; /* This is for the top-level field that the walk is in, or NULL. */
    size_t depth;
    bool met_rule;
    uint64_t level;
    nt_buf key, text, kept;
};

static uint64_t find_rules(const nt_metadata *metadata, const char *event) {
    uint64_t found = 0;

    for (size_t i = 0; i < NT_COUNT(rules); i++)
        if ((!rules[i].event || strcmp(rules[i].event, event) == 0) &&
            strncasecmp(rules[i].provider, metadata->provider, strlen(rules[i].provider)) == 0)
            found |= UINT64_C(1) << i;
    return found;
}

static const struct rule *rule_for(uint64_t found, const nt_field *field) {
    bool has_text = field->type == NT_TYPE_STRING16 || field->children.count > 0;

    for (size_t i = 0; has_text && i < NT_COUNT(rules); i++)
        if ((found >> i & 1) && strcasecmp(rules[i].field, field->name) == 0)
            return &rules[i];
    return NULL;
}

static bool is_throw(const nt_metadata *metadata) {
    return metadata->known_provider == NT_PROVIDER_RUNTIME &&
           metadata->event_id == NT_CLR_EXCEPTION_THROWN;
}

bool nt_redact_applies(const nt_metadata *metadata) {
    nt_layout layout = nt_layout_of(metadata);
    uint64_t found = find_rules(metadata, layout.name);

    for (size_t i = 0; i < NT_COUNT(rules); i++)
        if ((found >> i & 1) && rules[i].event)
            return true;
    for (size_t i = 0; i < layout.fields.count; i++)
        if (rule_for(found, &layout.fields.items[i]))
            return true;
    return is_throw(metadata);
}

static bool is_message_key(enum content content, const char *key) {
    /* A transform such as "exception.Message" gets only its last word as its key. */
    if (content == EXCEPTION || content == PROPERTIES)
        if (strcasecmp(key, "Message") == 0)
            return true;
    for (size_t i = 0; i < NT_COUNT(message_keys); i++)
        if (fnmatch(message_keys[i], key, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* Notes the messages in a string during the first walk, and during the second appends the rest. */
static void redact_text(struct redaction *redaction, const char *key, nt_span text, nt_buf *kept) {
    enum content content = redaction->rule->content;
    nt_quotes *quotes = &redaction->quotes;

    if (content == LOG_TEXT && redaction->level >= LOG_LEVEL_WARNING)
        content = MESSAGE;

    bool is_pair = content == EXCEPTION || content == ARGUMENTS || content == PROPERTIES;
    if (content == EXCEPTION && strcmp(key, "VerboseMessage") == 0) {
        if (redaction->out)
            nt_quotes_put_frames(quotes, text, kept);
        else
            nt_quotes_add_report(quotes, text);
    } else if (content == MESSAGE || (is_pair && is_message_key(content, key))) {
        if (!redaction->out)
            nt_quotes_add_message(quotes, text);
    } else if (content == EXCEPTION && (!strcmp(key, "TypeName") || !strcmp(key, "HResult"))) {
        nt_buf_put_span(kept, text);
    } else if (content == ADDRESS) {
        nt_cursor address = nt_cursor_over(text.data, text.size);

        /* This is how .NET 9 and later hide a query. */
        nt_buf_put_span(kept, nt_cursor_until(&address, '?'));
        nt_buf_put_text(kept, nt_cursor_left(&address) ? "?*" : "");
    } else if (redaction->out) {
        nt_buf_put_span(kept, nt_quotes_cut(quotes, text));
    }
}

/* Values are strings or null. Whatever is not such an object becomes an empty one. */
static void redact_json(struct redaction *redaction, nt_span text, nt_buf *kept) {
    NT_CLEANUP(nt_buf_deinit) nt_buf rest = {0};
    json_t *pairs = json_loadb((const char *)text.data, text.size, 0, NULL);
    bool understood = json_is_object(pairs);
    bool changed = false;
    const char *key;
    json_t *value;

    json_object_foreach(pairs, key, value) {
        understood &= json_is_string(value) || json_is_null(value);
        if (!json_is_string(value))
            continue;
        nt_buf_clear(&rest);
        redact_text(redaction, key, nt_span_of(json_string_value(value)), &rest);
        if (redaction->out && rest.size != json_string_length(value)) {
            understood &= json_string_set(value, nt_buf_text(&rest)) == 0;
            changed = true;
        }
    }
    /* Without its messages, nothing else in the event can be checked for quotes of them. */
    if (!understood && redaction->rule->content == EXCEPTION)
        redaction->quotes.lines.failed = true;
    if (!understood)
        nt_buf_put_text(kept, "{}");
    else if (!changed)
        nt_buf_put_span(kept, text);
    else
        nt_json_tree(&(nt_json){.out = kept}, NULL, pairs, false);
    json_decref(pairs);
}

static int redact_string(struct redaction *redaction, const nt_value *value) {
    const char *name = value->field->name;
    bool in_pair = redaction->depth > 0 && redaction->rule->content != MESSAGE;
    bool is_key = in_pair && strcmp(name, "Key") == 0;
    nt_buf *text = is_key ? &redaction->key : &redaction->text;
    nt_buf *kept = &redaction->kept;

    nt_buf_clear(text);
    nt_buf_clear(kept);
    nt_text_from_utf16(text, value->bytes);
    if (in_pair && strcmp(name, "Value") == 0)
        name = nt_buf_text(&redaction->key);
    if (is_key)
        return nt_buf_status(text);
    if (redaction->rule->json)
        redact_json(redaction, nt_buf_span(text), kept);
    else
        redact_text(redaction, name, nt_buf_span(text), kept);
    if (text->failed || kept->failed || redaction->key.failed)
        return -ENOMEM;
    if (redaction->out) {
        nt_buf_put(redaction->out, redaction->copied,
                   (size_t)(value->bytes.data - redaction->copied));
        nt_text_to_utf16(redaction->out, nt_buf_span(kept));
        redaction->copied = value->bytes.data + value->bytes.size + sizeof(uint16_t);
    }
    return 0;
}

static int visit(void *context, const nt_value *value) {
    struct redaction *redaction = context;
    nt_type type = value->field->type;

    /* These point into the payload, so nothing in it could move. */
    if (type == NT_TYPE_REL_LOC || type == NT_TYPE_DATA_LOC)
        return -EBADMSG;
    if (value->kind == NT_VALUE_END_OBJECT || value->kind == NT_VALUE_END_ARRAY) {
        redaction->depth--;
        return 0;
    }
    if (redaction->depth == 0) {
        redaction->rule = rule_for(redaction->rules, value->field);
        redaction->met_rule |= redaction->rule != NULL;
        if (strcmp(value->field->name, "Level") == 0)
            redaction->level = value->number;
    }
    redaction->depth += value->kind == NT_VALUE_BEGIN_OBJECT || value->kind == NT_VALUE_BEGIN_ARRAY;
    if (!redaction->rule || (value->kind != NT_VALUE_UTF16 && value->kind != NT_VALUE_UTF8))
        return 0;
    return type == NT_TYPE_STRING16 ? redact_string(redaction, value) : -EBADMSG;
}

/* Throws are by far the most frequent of these events, and only their start needs to be read. */
static void redact_throw(nt_buf *out, nt_span payload) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);

    nt_buf_put_span(out, nt_cursor_utf16(&cursor)); /* This is the type. */
    nt_buf_put_u16(out, 0);
    nt_cursor_utf16(&cursor);
    nt_buf_put_u16(out, 0);
    nt_buf_put(out, cursor.at, nt_cursor_left(&cursor));
}

void nt_redact_all(nt_buf *out, nt_fields fields, size_t size) {
    static const uint8_t zeros[BLANK_SIZE_MAX];
    int needed = nt_payload_walk(fields, (nt_span){zeros, sizeof(zeros)}, NT_LAYOUT_POINTER_SIZE,
                                 NULL, NULL);

    if (needed > 0 && (size_t)needed > size)
        size = (size_t)needed;
    for (; size > sizeof(zeros); size -= sizeof(zeros))
        nt_buf_put(out, zeros, sizeof(zeros));
    nt_buf_put(out, zeros, size);
}

void nt_redact(nt_buf *out, const nt_metadata *metadata, nt_span payload) {
    if (is_throw(metadata)) {
        redact_throw(out, payload);
        return;
    }

    nt_layout layout = nt_layout_of(metadata);
    struct redaction redaction = {.rules = find_rules(metadata, layout.name)};
    size_t start = out->size;
    int r = nt_payload_walk(layout.fields, payload, NT_LAYOUT_POINTER_SIZE, visit, &redaction);

    if (r > 0 && (size_t)r == payload.size && redaction.met_rule) {
        redaction.out = out;
        redaction.copied = payload.data;
        r = nt_payload_walk(layout.fields, payload, NT_LAYOUT_POINTER_SIZE, visit, &redaction);
        nt_buf_put(out, redaction.copied, (size_t)(payload.data + payload.size - redaction.copied));
    }
    if (r < 0 || !redaction.out) {
        out->size = start;
        nt_redact_all(out, layout.fields, payload.size);
    }
    nt_quotes_deinit(&redaction.quotes);
    nt_buf_deinit(&redaction.key);
    nt_buf_deinit(&redaction.text);
    nt_buf_deinit(&redaction.kept);
}
