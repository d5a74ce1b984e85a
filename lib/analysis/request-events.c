#include "lib/analysis/request-events.h"

#include <arpa/inet.h>
#include <limits.h>
#include <xxhash.h>

#include "lib/base/text.h"
#include "lib/decode/normalize.h"

#define EF_CORE "Microsoft.EntityFrameworkCore"

#define METHOD_SIZE_MAX 16
#define STATUS_MIN 100
#define STATUS_FAILED 500
#define STATUS_MAX 999

/* This bit of SqlClient's composite state says that the command succeeded. */
#define SQL_SUCCEEDED 0x1

/* The places of these in a socket address, after its family. */
#define PORT_AT 0
#define IPV4_AT 2
#define IPV6_AT 6

const nt_origin nt_origins[NT_ORIGINS] = {
    [NT_ORIGIN_HOSTING] = {NT_NAME_HOSTING, .kind = NT_REQUEST},
    [NT_ORIGIN_HTTP] = {"System.Net.Http", NT_CALL, .call_kind = NT_CALL_HTTP},
    [NT_ORIGIN_DNS] = {"System.Net.NameResolution", NT_CALL, .call_kind = NT_CALL_DNS},
    [NT_ORIGIN_SOCKETS] = {"System.Net.Sockets", NT_CALL, .call_kind = NT_CALL_CONNECT},
    [NT_ORIGIN_NPGSQL] = {"Npgsql.Sql", NT_CALL, NT_CALL_DATABASE, .pairing = NT_PAIRED_BY_PARENT},
    [NT_ORIGIN_SQL_CLIENT] = {"Microsoft.Data.SqlClient.EventSource", NT_CALL, NT_CALL_DATABASE,
                              .pairing = NT_PAIRED_BY_OBJECT},
    [NT_ORIGIN_DIAGNOSTICS] = {"Microsoft-Diagnostics-DiagnosticSource", NT_CALL, NT_CALL_DATABASE,
                               NT_PAIRED_BY_OBJECT, .is_general = true},
};

/* The result lasts until the next call. */
static nt_span text_of(const nt_value *value, nt_step_facts *facts) {
    facts->scratch.size = 0;
    nt_value_text(value, &facts->scratch);
    return nt_buf_span(&facts->scratch);
}

static void read_request(const nt_record *record, nt_step_facts *facts) {
    static const char *const names[] = {"method", "path"};
    nt_value values[NT_COUNT(names)];

    nt_record_values(record, names, values, NT_COUNT(names));
    nt_buf_put_span(&facts->name, nt_text_prefix(text_of(&values[0], facts), METHOD_SIZE_MAX));

    /* A setting may have kept the path out of the file. */
    nt_span path = text_of(&values[1], facts);
    if (path.size)
        nt_buf_put_u8(&facts->name, ' ');
    nt_normalize_path(&facts->name, path);
}

static void read_http_start(const nt_record *record, nt_step_facts *facts) {
    static const char *const names[] = {"host", "port", "pathAndQuery"};
    nt_value values[NT_COUNT(names)];

    nt_record_values(record, names, values, NT_COUNT(names));

    nt_span host = text_of(&values[0], facts);
    bool is_ipv6 = host.size && host.data[0] != '[' && memchr(host.data, ':', host.size);
    nt_buf_put(&facts->name, "[", is_ipv6);
    nt_buf_put_span(&facts->name, host);
    nt_buf_put_text(&facts->name, is_ipv6 ? "]:" : ":");
    nt_buf_put_decimal(&facts->name, (uint16_t)nt_value_number(&values[1], 0));
    nt_normalize_path(&facts->operation, text_of(&values[2], facts));
}

static void set_status(nt_step_facts *facts, double status) {
    facts->status = status >= STATUS_MIN && status <= STATUS_MAX ? (uint16_t)status : 0;
    facts->failed = facts->status >= STATUS_FAILED;
}

/* The status is there from .NET 8 on, and is -1 if no response came. */
static void read_http_stop(const nt_record *record, nt_step_facts *facts) {
    double status = nt_values_real(nt_layout_of(record->metadata).fields, nt_record_payload(record),
                                   "statusCode", 0);

    set_status(facts, status);
}

static void read_queue(const nt_record *record, nt_step_facts *facts) {
    double waited = nt_values_real(nt_layout_of(record->metadata).fields, nt_record_payload(record),
                                   "timeOnQueueMilliseconds", 0) *
                    (double)NT_MILLISECOND;

    facts->waited = waited > 0 && waited < (double)NT_DAY ? (int64_t)waited : 0;
}

static void read_lookup(const nt_record *record, nt_step_facts *facts) {
    nt_values_text(nt_layout_of(record->metadata).fields, nt_record_payload(record),
                   "hostNameOrAddress", &facts->name);
}

/* Turns "InterNetwork:16:{31,144,127,0,0,1,0,...}" into "127.0.0.1:8080". */
static void read_connect(const nt_record *record, nt_step_facts *facts) {
    static const char *const names[] = {"address"};
    uint8_t bytes[IPV6_AT + sizeof(struct in6_addr)] = {0};
    char address[INET6_ADDRSTRLEN];
    nt_value value;
    struct in6_addr ipv6;

    nt_record_values(record, names, &value, 1);

    nt_span text = text_of(&value, facts);
    nt_cursor rest = nt_cursor_over(text.data, text.size);
    nt_span family = nt_cursor_until(&rest, ':');
    bool is_ipv4 = nt_span_is(family, "InterNetwork");
    if (!is_ipv4 && !nt_span_is(family, "InterNetworkV6")) {
        nt_buf_put_span(&facts->name, family);
        return;
    }
    nt_cursor_until(&rest, '{');
    for (size_t i = 0; i < sizeof(bytes) && nt_cursor_left(&rest); i++) {
        uint64_t number;

        bytes[i] = nt_text_to_number(nt_cursor_until(&rest, ','), &number) ? (uint8_t)number : 0;
    }
    memcpy(&ipv6, bytes + IPV6_AT, sizeof(ipv6));

    unsigned port = bytes[PORT_AT] * 256U + bytes[PORT_AT + 1];
    const uint8_t *mapped = bytes + sizeof(bytes) - sizeof(struct in_addr);
    if (is_ipv4 || IN6_IS_ADDR_V4MAPPED(&ipv6))
        nt_buf_printf(
            &facts->name, "%s:%u",
            inet_ntop(AF_INET, is_ipv4 ? bytes + IPV4_AT : mapped, address, sizeof(address)), port);
    else
        nt_buf_printf(&facts->name, "[%s]:%u", inet_ntop(AF_INET6, &ipv6, address, sizeof(address)),
                      port);
}

static void read_npgsql(const nt_record *record, nt_step_facts *facts) {
    static const char *const names[] = {"sql"};
    nt_value value;

    nt_record_values(record, names, &value, 1);
    nt_buf_put_text(&facts->name, "PostgreSQL");
    nt_normalize_statement(&facts->operation, text_of(&value, facts), NT_SQL_POSTGRES);
}

static void read_sql_start(const nt_record *record, nt_step_facts *facts) {
    static const char *const names[] = {"objectId", "dataSource", "database", "commandText"};
    nt_value values[NT_COUNT(names)];

    nt_record_values(record, names, values, NT_COUNT(names));
    facts->object = (uint32_t)nt_value_number(&values[0], 0);
    nt_value_text(&values[1], &facts->name);
    nt_buf_put_u8(&facts->name, '/');
    nt_value_text(&values[2], &facts->name);
    nt_normalize_statement(&facts->operation, text_of(&values[3], facts), NT_SQL_SERVER);
}

static void read_sql_stop(const nt_record *record, nt_step_facts *facts) {
    /* The spelling depends on SqlClient's version. */
    static const char *const names[] = {"objectId", "compositestate", "compositeState"};
    nt_value values[NT_COUNT(names)];

    nt_record_values(record, names, values, NT_COUNT(names));
    facts->object = (uint32_t)nt_value_number(&values[0], 0);
    facts->failed =
        !(nt_value_number(&values[1], nt_value_number(&values[2], SQL_SUCCEEDED)) & SQL_SUCCEEDED);
}

struct argument_search {
    const char *key;
    nt_step_facts *facts;
    bool at_key;
    nt_value found;
};

static int visit_argument(void *context, const nt_value *value) {
    struct argument_search *search = context;

    if (value->kind != NT_VALUE_UTF16)
        return 0;
    if (search->at_key && !search->found.field)
        search->found = *value;
    search->at_key = strcmp(value->field->name, "Key") == 0 &&
                     nt_span_is(text_of(value, search->facts), search->key);
    return 0;
}

/* Works like text_of(), for an argument of a DiagnosticSource event. */
static nt_span argument(const nt_record *record, const char *key, nt_step_facts *facts) {
    struct argument_search search = {key, .facts = facts};

    nt_payload_walk(nt_layout_of(record->metadata).fields, nt_record_payload(record),
                    NT_LAYOUT_POINTER_SIZE, visit_argument, &search);
    return text_of(&search.found, facts);
}

static bool is_from(const nt_record *record, const char *source, nt_step_facts *facts) {
    static const char *const names[] = {"SourceName"};
    nt_value value;

    nt_record_values(record, names, &value, 1);
    return nt_span_is(text_of(&value, facts), source);
}

/* The profile `sql` asks for these arguments. The number stands apart from SqlClient's. */
static void read_command_id(const nt_record *record, nt_step_facts *facts) {
    nt_span id =
        is_from(record, EF_CORE, facts) ? argument(record, "CommandId", facts) : (nt_span){0};

    facts->irrelevant = !id.size;
    facts->object = XXH3_64bits(id.data, id.size) >> 2 | UINT64_C(1) << 62;
}

static void read_ef_start(const nt_record *record, nt_step_facts *facts) {
    read_command_id(record, facts);
    nt_buf_put_span(&facts->name, argument(record, "DataSource", facts));
    nt_buf_put_text(&facts->name, facts->name.size ? "" : "EF Core");
    nt_normalize_statement(&facts->operation, argument(record, "CommandText", facts),
                           NT_SQL_UNKNOWN);
}

static void read_ef_stop(const nt_record *record, nt_step_facts *facts) {
    read_command_id(record, facts);
    facts->failed = argument(record, "Failure", facts).size;
}

/* The profile `trace-ids` asks for this one. */
static void read_response(const nt_record *record, nt_step_facts *facts) {
    uint64_t status = 0;

    if (is_from(record, "Microsoft.AspNetCore", facts))
        nt_text_to_number(argument(record, "StatusCode", facts), &status);
    set_status(facts, (double)status);
    facts->irrelevant = !facts->status;
}

static const nt_request_event events[] = {
    {NT_ORIGIN_HOSTING, "RequestStart", NT_STEP_START, read_request},
    {NT_ORIGIN_HOSTING, "UnhandledException", NT_STEP_FAILURE, NULL},
    {NT_ORIGIN_HOSTING, "RequestStop", NT_STEP_STOP, NULL},
    {NT_ORIGIN_HTTP, "RequestStart", NT_STEP_START, read_http_start},
    {NT_ORIGIN_HTTP, "RequestLeftQueue", NT_STEP_LEFT_QUEUE, read_queue},
    {NT_ORIGIN_HTTP, "RequestFailed", NT_STEP_FAILURE, NULL},
    {NT_ORIGIN_HTTP, "RequestStop", NT_STEP_STOP, read_http_stop},
    {NT_ORIGIN_DNS, "ResolutionStart", NT_STEP_START, read_lookup},
    {NT_ORIGIN_DNS, "ResolutionFailed", NT_STEP_FAILURE, NULL},
    {NT_ORIGIN_DNS, "ResolutionStop", NT_STEP_STOP, NULL},
    {NT_ORIGIN_SOCKETS, "ConnectStart", NT_STEP_START, read_connect},
    {NT_ORIGIN_SOCKETS, "ConnectFailed", NT_STEP_FAILURE, NULL},
    {NT_ORIGIN_SOCKETS, "ConnectStop", NT_STEP_STOP, NULL},
    {NT_ORIGIN_NPGSQL, "CommandStart", NT_STEP_START, read_npgsql},
    {NT_ORIGIN_NPGSQL, "CommandStop", NT_STEP_STOP, NULL},
    {NT_ORIGIN_SQL_CLIENT, "BeginExecute", NT_STEP_START, read_sql_start},
    {NT_ORIGIN_SQL_CLIENT, "EndExecute", NT_STEP_STOP, read_sql_stop},
    {NT_ORIGIN_DIAGNOSTICS, "Activity2Start", NT_STEP_START, read_ef_start},
    {NT_ORIGIN_DIAGNOSTICS, "Activity2Stop", NT_STEP_STOP, read_ef_stop},
    {NT_ORIGIN_DIAGNOSTICS, "Event", NT_STEP_RESPONSE, read_response},
};

const nt_origin *nt_origin_find(nt_span provider) {
    /* A report asks this for each event, so the first letters rule out most. They are capitals. */
    for (size_t i = 0; provider.size && i < NT_ORIGINS; i++)
        if ((provider.data[0] & ~('a' - 'A')) == nt_origins[i].provider[0] &&
            nt_text_is_caseless(provider, nt_origins[i].provider))
            return &nt_origins[i];
    return NULL;
}

const nt_request_event *nt_request_event_find(const nt_metadata *metadata) {
    const nt_origin *origin = nt_origin_find(nt_span_of(metadata->provider));

    for (size_t i = 0; origin && i < NT_COUNT(events); i++)
        if (&nt_origins[events[i].origin] == origin && !strcmp(events[i].name, metadata->name))
            return &events[i];
    return NULL;
}

static int status_of(const nt_step_facts *facts) {
    return facts->name.failed || facts->operation.failed || facts->scratch.failed ? -ENOMEM : 0;
}

static int read_facts(const nt_request_event *event, const nt_record *record,
                      nt_step_facts *facts) {
    event->read(record, facts);
    facts->name.size = nt_text_prefix(nt_buf_span(&facts->name), NT_ROUTE_SIZE_MAX).size;
    facts->operation.size =
        nt_text_prefix(nt_buf_span(&facts->operation), NT_OPERATION_SIZE_MAX).size;
    return status_of(facts);
}

/* Takes a Start event of which only the name and the operation are read. */
static int read_start(nt_step_reader *reader, const nt_request_event *event,
                      const nt_record *record) {
    uint64_t layout = (uint64_t)(event - events) << CHAR_BIT | record->metadata->version;
    uint64_t hash = XXH3_64bits(record->payload, record->size) + layout;
    nt_step_facts *facts = &reader->facts;

    if (!reader->recent && !(reader->recent = calloc(NT_RECENT_STARTS, sizeof(*reader->recent))))
        return -ENOMEM;

    struct nt_recent_start *recent = &reader->recent[hash % NT_RECENT_STARTS];
    if (recent->hash == hash && recent->texts.size) {
        nt_buf_put(&facts->name, recent->texts.data, recent->name_size);
        nt_buf_put_span(&facts->operation,
                        nt_span_after(nt_buf_span(&recent->texts), recent->name_size));
        return status_of(facts);
    }

    int r = read_facts(event, record, facts);
    nt_buf_clear(&recent->texts);
    nt_buf_put_span(&recent->texts, nt_buf_span(&facts->name));
    nt_buf_put_span(&recent->texts, nt_buf_span(&facts->operation));
    recent->hash = hash;
    recent->name_size = facts->name.size;
    if (r == 0 && !recent->texts.failed)
        return 0;
    nt_buf_clear(&recent->texts);
    return -ENOMEM;
}

int nt_step_reader_read(nt_step_reader *reader, const nt_request_event *event,
                        const nt_record *record) {
    nt_step_facts *facts = &reader->facts;

    nt_buf_clear(&facts->name);
    nt_buf_clear(&facts->operation);
    nt_buf_clear(&facts->scratch);
    facts->object = 0;
    facts->waited = 0;
    facts->status = 0;
    facts->failed = facts->irrelevant = false;
    if (!event->read)
        return 0;
    if (event->step == NT_STEP_START && nt_origins[event->origin].pairing != NT_PAIRED_BY_OBJECT)
        return read_start(reader, event, record);
    return read_facts(event, record, facts);
}

void nt_step_reader_deinit(nt_step_reader *reader) {
    for (size_t i = 0; reader->recent && i < NT_RECENT_STARTS; i++)
        nt_buf_deinit(&reader->recent[i].texts);
    free(reader->recent);
    nt_buf_deinit(&reader->facts.name);
    nt_buf_deinit(&reader->facts.operation);
    nt_buf_deinit(&reader->facts.scratch);
    *reader = (nt_step_reader){0};
}
