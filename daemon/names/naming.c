/*
 * A naming opens its process in the inspector, has the connector supply the map of its files, and
 * then asks for names and their locations. It has at most one request of each kind under way, so
 * processes take turns. Whatever changes its state ends by calling proceed().
 */
#include "daemon/names/naming.h"

#include <xxhash.h>

#include "daemon/base/log.h"
#include "daemon/inspector/protocol.h"
#include "daemon/names/locations.h"
#include "daemon/names/namer.h"
#include "daemon/names/trust.h"
#include "daemon/names/unknowns.h"
#include "lib/base/bucket.h"
#include "lib/base/text.h"
#include "lib/nettrace/format.h"
#include "os/now.h"

/*
 * The merge waits for an address this long beyond the hold-back. That part is not the inspector's
 * to answer for: an unloadable method is held for up to two hold-backs after it was read.
 */
#define ADDRESS_PATIENCE (3 * NT_SECOND)

/* An inspector that has ended counts as missing once no successor has answered for this long. */
#define ABSENCE_MAX (2 * NT_SECOND)

/* The owner waits this long for anything. */
#define PATIENCE (10 * NT_SECOND)

/* Reading its maps takes a lock of the process, and a millisecond or two. */
#define MAPS_PER_SECOND 1
#define MAPS_AT_ONCE 20

/*
 * A short command sends most of its events as it exits, which is too late to learn where its files
 * are. So for a while after its start its maps are read unprompted, each time that it has grown
 * older by this share of its age. The rate is for all processes together.
 */
#define START_SPAN NT_SECOND
#define START_AGE_SHARE 16
#define START_MAPS_PER_SECOND 200

/* A scan rests while this many of its methods wait for the events before them. */
#define HELD_MAX 8192

/* A scan that could not read this many methods, nor most, had the wrong layout. */
#define SKIPPED_MAX 32

/* The inspector learns which files it lacks from a map, and which debug files from those. */
#define FETCHES_MAX 2

#define INSPECTORS_LOST_MAX 2

/* The version is looked for in each new map, but in no more than this many after the start. */
#define VERSION_TRIES_MAX 8

#define KNOWN_STACKS_MAX 256

/* Events give a JIT-compiled method's tier in these bits of its flags. Memory does not. */
#define METHOD_TIER_BITS UINT32_C(0x380)

enum cause {
    CAUSE_NONE,
    CAUSE_PENDING,
    CAUSE_MEMORY_DENIED,
    CAUSE_OLD_RUNTIME,
    CAUSE_UNKNOWN_BUILD,
    CAUSE_UNTESTED,
    CAUSE_DENIED,
    CAUSE_HIDDEN,
    CAUSE_EXITED,
    CAUSE_HARMFUL,
    CAUSE_NO_ANSWER,
    CAUSE_NO_INSPECTOR,
    CAUSE_NATIVE_AOT,
};

static const struct naming_status statuses[] = {
    [CAUSE_NONE] = {NAMING_MEMORY, NULL, NULL, NULL},
    [CAUSE_PENDING] = {NAMING_PENDING, NULL, NULL, NULL},
    [CAUSE_MEMORY_DENIED] = {NAMING_FILES, "denied", "the daemon may not read its memory",
                             "Give the daemon CAP_SYS_PTRACE, as the packaged service has it."},
    [CAUSE_OLD_RUNTIME] = {NAMING_FILES, "old_runtime",
                           "the memory of a runtime before .NET 6 cannot be read",
                           "Move it to .NET 6 or later, or start it with a diagnostic port."},
    [CAUSE_UNKNOWN_BUILD] = {NAMING_FILES, "unknown_build",
                             "the layout of its runtime's memory is not known",
                             "Update nettraced, or start it with a diagnostic port."},
    [CAUSE_UNTESTED] = {NAMING_FILES, "untested_build",
                        "its runtime is newer than nettraced, and is read only once a few newly "
                        "compiled methods have shown that to work",
                        "Wait for it to run new code, or update nettraced."},
    [CAUSE_DENIED] = {NAMING_NOTHING, "denied", "the daemon may not look at its memory or files",
                      "Give the daemon CAP_SYS_PTRACE, as the packaged service has it."},
    [CAUSE_HIDDEN] = {NAMING_NOTHING, "hidden",
                      "it is in a PID namespace that the daemon cannot see into",
                      "Run the daemon on the host, or share the PID namespace with it."},
    [CAUSE_EXITED] = {NAMING_NOTHING, "exited", "it ended before it could be read",
                      "Start it with a diagnostic port."},
    [CAUSE_HARMFUL] = {NAMING_NOTHING, "inspector_failed",
                       "the inspector has twice died or hung while reading it",
                       "Check the file systems that it has mapped, then detach and attach it."},
    [CAUSE_NO_ANSWER] = {NAMING_NOTHING, "stuck", "looking at its memory and files does not end",
                         "Check the file systems that it has mapped."},
    [CAUSE_NO_INSPECTOR] = {NAMING_NOTHING, "no_inspector", "the inspector is not running",
                            "See the daemon's log for why."},
    [CAUSE_NATIVE_AOT] = {NAMING_NOTHING, "native_aot",
                          "it is compiled with NativeAOT, and sends no stacks",
                          "For stacks, publish it without PublishAot."},
};

/* The state of the requests to one inspector. It is cleared when that is replaced. */
struct exchange {
    bool open_sent, opened;
    bool mapped;      /* It has a map. */
    bool mapping;     /* The connector has been asked for one. */
    unsigned fetches; /* It has been asked again this often, for files that were lacking. */
    int64_t mapping_since;
    int64_t map_time;     /* The map is no older than this. */
    int64_t lookup_since; /* zero unless one is under way */
    int64_t slice_since;  /* zero unless one is under way */
    bool scan_begun;
    bool locating;
    bool identify_owed, identifying;
    bool checking; /* The lookup includes the load events to check. */
};

struct naming {
    bool is_idle;
    struct namer_client client;
    struct namer *namer;
    uint64_t process_number;
    nt_process *process;
    char *runtime;
    int64_t created;
    int64_t demanded; /* when the owner last gave it work */
    int64_t started;  /* when its runtime was let start, or zero */
    bool exited;
    bool is_native; /* All its code is, so only CPU samples have stacks. */

    struct exchange exchange;
    bool map_stale;
    nt_bucket maps;
    bool scan_owed;
    unsigned inspectors_lost;
    enum cause obstacle; /* Unless it is CAUSE_NONE, nothing more is tried. */

    bool probed; /* `memory` is known. */
    enum memory_state memory;
    bool has_files;
    struct trust trust;
    bool believed; /* Names from memory have been taken. */

    char *version; /* This is the application's, or NULL. */
    unsigned version_tries;

    struct unknowns unknowns;
    struct recent recent;
    struct locations locations;

    /* The hashes of stacks that needed nothing, while the symbols had that revision. */
    nt_map known_stacks;
    uint64_t known_revision;
    int64_t arrived; /* All its events up to this time have. */
    bool gained;     /* names, since the open file last caught up */
};

static enum cause cause_of_memory(const struct naming *naming) {
    if (trust_believes(&naming->trust))
        return CAUSE_NONE;
    if (naming->memory == MEMORY_DENIED)
        return naming->has_files ? CAUSE_MEMORY_DENIED : CAUSE_DENIED;
    if (naming->memory == MEMORY_OLD_RUNTIME)
        return CAUSE_OLD_RUNTIME;
    return naming->memory == MEMORY_UNTESTED && !trust_is_wrong(&naming->trust)
               ? CAUSE_UNTESTED
               : CAUSE_UNKNOWN_BUILD;
}

struct naming_status naming_status(const struct naming *naming) {
    const struct namer *namer = naming->namer;
    int64_t time = now();

    if (naming->is_native || naming->obstacle)
        return statuses[naming->is_native ? CAUSE_NATIVE_AOT : naming->obstacle];
    if (namer_lacks_inspector(namer) && time - namer->absent_since > ABSENCE_MAX)
        return statuses[CAUSE_NO_INSPECTOR];
    if (naming->probed)
        return statuses[cause_of_memory(naming)];
    if (time - naming->created > PATIENCE)
        return statuses[namer->running ? CAUSE_NO_ANSWER : CAUSE_NO_INSPECTOR];
    return statuses[CAUSE_PENDING];
}

const char *naming_version(const struct naming *naming) {
    return naming->version ? naming->version : "";
}

static void drop_names_from_memory(struct naming *naming) {
    nt_symbols *symbols = &naming->process->symbols;

    naming->believed = false;
    recent_drop_held(&naming->recent);
    for (const nt_method *method = nt_method_table_floor(&symbols->methods, UINT64_MAX); method;) {
        uint64_t start = method->start;

        if ((method->flags & (NT_METHOD_JITTED | METHOD_TIER_BITS)) == NT_METHOD_JITTED)
            nt_symbols_remove(symbols, method);
        method = nt_method_table_floor(&symbols->methods, start - 1);
    }
}

static void log_wrong_build(const struct naming *naming, const char *evidence) {
    unsigned long pid = naming->process->identity.pid;

    log_write(LOG_WARNING, pid,
              "the memory of .NET %s in pid %lu is not laid out as expected (%s), so no names are "
              "read from that build's memory",
              naming->runtime, pid, evidence);
}

/* `lacking` is a series of encoded wanted_file, for the connector to open. */
static void ask_for_map(struct naming *naming, nt_span lacking) {
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};
    struct exchange *exchange = &naming->exchange;

    nt_buf_put_u8(&body, !exchange->mapped && !lacking.size);
    nt_buf_put_span(&body, lacking);
    exchange->mapping = !body.failed;
    exchange->fetches = lacking.size ? exchange->fetches + 1 : 0;
    if (!body.failed)
        wire_send(&naming->namer->link->wire,
                  &(struct message){MESSAGE_INSPECT, naming->process_number, naming->client.number,
                                    nt_buf_span(&body)},
                  -1);
}

static void renew_map(struct naming *naming, int64_t time) {
    naming->map_stale = false;
    naming->exchange.mapping_since = time;
    ask_for_map(naming, (nt_span){0});
}

static void ask_for_names(struct naming *naming, int64_t time) {
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};
    struct trust *trust = &naming->trust;
    const unknown_list *asked = &naming->unknowns.asked;
    struct look_up look_up = {.compiled = trust->build && !trust_is_wrong(trust)};

    if (!trust->build || !trust_is_open(trust))
        nt_method_table_deinit(&trust->checks);
    unknowns_ask(&naming->unknowns, LOOK_UP_ADDRESSES_MAX - TRUST_CHECKS_MAX,
                 naming->exchange.map_time);
    if (!asked->count && !trust->checks.count)
        return;
    for (size_t i = 0; i < asked->count; i++) {
        look_up.modules += asked->items[i].is_module;
        look_up.mapped += asked->items[i].is_mapped;
    }
    nt_buf_put(&body, &look_up, sizeof(look_up));
    for (size_t i = 0; i < asked->count; i++)
        nt_buf_put_u64(&body, asked->items[i].address);
    for (const nt_method *check = NULL; (check = nt_method_table_next(&trust->checks, check));)
        nt_buf_put_u64(&body, check->start);
    namer_send(naming->namer, MESSAGE_LOOK_UP, naming->client.number, nt_buf_span(&body));
    naming->exchange.lookup_since = time;
    naming->exchange.checking = trust->checks.count;
}

static void ask_for_locations(struct naming *naming) {
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};
    struct exchange *exchange = &naming->exchange;
    bool is_last_map = naming->exited && !exchange->mapping;

    locations_ask(&naming->locations, is_last_map ? INT64_MAX : exchange->map_time, &body);
    exchange->locating = body.size && !body.failed;
    if (exchange->locating)
        namer_send(naming->namer, MESSAGE_LOCATE, naming->client.number, nt_buf_span(&body));
}

static void ask_for_version(struct naming *naming, int64_t time) {
    const char *name = nt_process_labels_get(&naming->process->labels, NT_PROCESS_ASSEMBLY);

    naming->exchange.identify_owed = false;
    if (naming->version || naming->is_native || !*name ||
        naming->version_tries == VERSION_TRIES_MAX)
        return;
    naming->version_tries += !naming->started || time - naming->started > START_SPAN;
    naming->exchange.identifying = true;
    namer_send(naming->namer, MESSAGE_IDENTIFY, naming->client.number,
               nt_text_prefix(nt_span_of(name), LOCATE_NAME_MAX));
}

static void take_version(struct naming *naming, nt_span text) {
    naming->exchange.identifying = false;
    if (text.size)
        naming->version = nt_text_copy(nt_text_prefix(text, NT_LIMIT_NAME));
}

static bool can_scan(const struct naming *naming) {
    const nt_symbols *symbols = &naming->process->symbols;

    return naming->scan_owed && trust_believes(&naming->trust) && !naming->exited &&
           nt_symbols_memory(symbols) < symbols->memory_limit &&
           recent_held(&naming->recent) < HELD_MAX;
}

/* Sends whatever can be sent. */
static void proceed(struct naming *naming, int64_t time) {
    struct exchange *exchange = &naming->exchange;
    struct unknowns *unknowns = &naming->unknowns;

    naming->is_idle = false;
    /* Any process of the same build can have proved it wrong. */
    if (naming->believed && trust_is_wrong(&naming->trust))
        drop_names_from_memory(naming);
    if (!naming->obstacle && naming->exited && !exchange->mapped && !exchange->mapping)
        naming->obstacle = CAUSE_EXITED;
    if (naming->obstacle) {
        unknowns_give_up(unknowns, &unknowns->wanted);
        locations_deinit(&naming->locations);
    }
    if (naming->obstacle || (naming->exited && !exchange->mapping))
        unknowns_give_up(unknowns, &unknowns->waiting);
    if (naming->obstacle || !naming->namer->running)
        return;
    if (!exchange->open_sent)
        namer_open(naming->namer, &naming->client, naming->runtime);
    exchange->open_sent = true;
    if (exchange->opened && !exchange->mapping && !naming->exited &&
        (!exchange->mapped || naming->map_stale || unknowns->waiting.count) &&
        nt_bucket_take(&naming->maps, time, 1, MAPS_PER_SECOND, MAPS_AT_ONCE))
        renew_map(naming, time);
    if (exchange->mapped && !exchange->lookup_since)
        ask_for_names(naming, time);
    if (exchange->mapped && !exchange->locating)
        ask_for_locations(naming);
    if (exchange->identify_owed && !exchange->identifying)
        ask_for_version(naming, time);
    if (exchange->mapped && !exchange->slice_since && can_scan(naming)) {
        uint8_t anew = !exchange->scan_begun;

        namer_send(naming->namer, MESSAGE_SCAN, naming->client.number, BODY_OF(anew));
        exchange->slice_since = time;
        exchange->scan_begun = true;
    }
}

static void take_map(struct naming *naming, nt_span body) {
    nt_cursor cursor = nt_cursor_over(body.data, body.size);
    struct exchange *exchange = &naming->exchange;
    struct mapped_answer answer;

    nt_cursor_copy(&cursor, &answer, sizeof(answer));

    nt_span lacking = {cursor.at, nt_cursor_left(&cursor)};
    for (struct wanted_file wanted; wanted_file_next(&cursor, &wanted);)
        continue;
    if (cursor.failed || answer.state >= MEMORY_STATES)
        return;
    naming->probed = true;
    naming->has_files = answer.files;
    naming->memory = (enum memory_state)answer.state;
    if (naming->memory <= MEMORY_UNTESTED)
        trust_set_build(&naming->trust, &naming->namer->builds,
                        answer.build ? answer.build : naming->client.number,
                        naming->memory == MEMORY_READABLE);
    if (lacking.size && exchange->fetches < FETCHES_MAX) {
        ask_for_map(naming, lacking);
        return;
    }
    /* Files that the inspector still lacks were mapped between two readings of the maps. */
    naming->map_stale |= lacking.size;
    exchange->mapping = false;
    exchange->mapped = true;
    exchange->identify_owed = true;
    exchange->map_time = exchange->mapping_since;
    unknowns_want_again(&naming->unknowns, &naming->unknowns.waiting);
}

static void take_failure(struct naming *naming, const struct message *message) {
    struct exchange *exchange = &naming->exchange;
    int32_t status = 0;

    message_body(message, &status, sizeof(status));
    /* The first reading has left a map, though only of the files that other processes use too. */
    exchange->mapped |= exchange->fetches > 0;
    naming->map_stale |= exchange->fetches > 0;
    exchange->mapping = false;
    naming->exited |= status == -ESRCH;
    if (!exchange->mapped && status == -ENXIO)
        naming->obstacle = CAUSE_HIDDEN;
    if (!exchange->mapped && status == -EACCES)
        naming->obstacle = CAUSE_DENIED;
    unknowns_give_up(&naming->unknowns, &naming->unknowns.waiting);
}

static void take_method(struct naming *naming, enum record_kind kind, nt_span payload) {
    const struct exchange *exchange = &naming->exchange;
    nt_symbols *symbols = &naming->process->symbols;
    int64_t asked = NT_MIN(exchange->lookup_since ? exchange->lookup_since : INT64_MAX,
                           exchange->slice_since ? exchange->slice_since : INT64_MAX);
    nt_method method;

    if (nt_method_event_read(payload, symbols->pool, &method) < 0)
        return;
    if (kind == RECORD_COMPILED && !trust_check(&naming->trust, &method))
        log_wrong_build(naming, "a method differs from its load event");
    if (kind == RECORD_PRECOMPILED || trust_believes(&naming->trust)) {
        naming->believed |= kind != RECORD_PRECOMPILED;
        naming->gained |= recent_take_reading(&naming->recent, symbols, &method,
                                              kind == RECORD_UNLOADABLE, asked);
    }
    nt_method_name_unref(method.name);
}

static void take_native(struct naming *naming, nt_span payload) {
    nt_symbols *symbols = &naming->process->symbols;
    nt_native_function function;
    nt_span name;

    naming->gained |=
        native_decode(payload, &function, &name) &&
        nt_symbols_add_mapping(symbols, function.mapping_start, function.mapping_end,
                               function.mapping_offset, function.path, function.build_id) >= 0 &&
        nt_symbols_add_native(symbols, function.start, function.end, name) >= 0;
}

static void take_names(struct naming *naming, nt_span body) {
    nt_cursor cursor = nt_cursor_over(body.data, body.size);
    nt_symbols *symbols = &naming->process->symbols;
    enum record_kind kind;

    for (nt_span payload; record_next(&cursor, &kind, &payload);) {
        if (kind == RECORD_LOCATION) {
            nt_symbols_apply(symbols, naming->namer->location_metadata, payload);
            naming->gained = true;
        } else if (kind == RECORD_NO_PDB) {
            locations_take_no_pdb(&naming->locations, payload);
        } else if (kind == RECORD_NATIVE) {
            take_native(naming, payload);
        } else if (kind != RECORD_IMAGE && kind != RECORD_MODULE) {
            take_method(naming, kind, payload);
        } else if (kind == RECORD_IMAGE || trust_believes(&naming->trust)) {
            nt_symbols_preview(symbols, naming->namer->module_metadata, payload);
        }
    }
}

static void end_locating(struct naming *naming) {
    naming->map_stale |= locations_answered(&naming->locations);
    naming->exchange.locating = false;
}

static void end_lookup(struct naming *naming) {
    struct exchange *exchange = &naming->exchange;

    unknowns_answered(&naming->unknowns, exchange->map_time);
    if (exchange->checking)
        nt_method_table_deinit(&naming->trust.checks);
    exchange->checking = false;
    exchange->lookup_since = 0;
}

static void end_slice(struct naming *naming, const struct message *message) {
    struct scanned scanned = {0};

    message_body(message, &scanned, sizeof(scanned));
    naming->exchange.slice_since = 0;

    /* If `scan_begun` has been cleared, another scan was asked for meanwhile. */
    if (scanned.more || !naming->exchange.scan_begun)
        return;
    naming->scan_owed = false;
    if (scanned.skipped > NT_MAX(scanned.found, SKIPPED_MAX) && trust_is_open(&naming->trust)) {
        naming->trust.build->wrong = true;
        log_wrong_build(naming, "most methods cannot be read");
    }
}

static void on_message(struct namer_client *client, const struct message *message) {
    struct naming *naming = NT_CONTAINER_OF(client, struct naming, client);
    struct exchange *exchange = &naming->exchange;

    if (message->type == MESSAGE_OPENED)
        exchange->opened = exchange->open_sent;
    else if (message->type == MESSAGE_MAPPED && exchange->mapping)
        take_map(naming, message->body);
    else if (message->type == MESSAGE_INSPECT_FAILED && exchange->mapping)
        take_failure(naming, message);
    else if (message->type == MESSAGE_NAMES &&
             (exchange->lookup_since || exchange->slice_since || exchange->locating))
        take_names(naming, message->body);
    else if (message->type == MESSAGE_LOOKED_UP && exchange->lookup_since)
        end_lookup(naming);
    else if (message->type == MESSAGE_SCANNED && exchange->slice_since)
        end_slice(naming, message);
    else if (message->type == MESSAGE_LOCATED && exchange->locating)
        end_locating(naming);
    else if (message->type == MESSAGE_IDENTIFIED && exchange->identifying)
        take_version(naming, message->body);
    else if (message->type == MESSAGE_WANT_MAP)
        naming->map_stale = true;
    if (message->type != MESSAGE_NAMES)
        locations_review(&naming->locations, now() - PATIENCE);
    proceed(naming, now());
}

static void on_lost(struct namer_client *client, bool blamed) {
    struct naming *naming = NT_CONTAINER_OF(client, struct naming, client);

    naming->is_idle = false;
    naming->exchange = (struct exchange){0};
    unknowns_want_again(&naming->unknowns, &naming->unknowns.asked);
    unknowns_want_again(&naming->unknowns, &naming->unknowns.waiting);
    if (!blamed || ++naming->inspectors_lost < INSPECTORS_LOST_MAX)
        return;
    naming->obstacle = CAUSE_HARMFUL;
    log_write(LOG_WARNING, naming->process->identity.pid, "pid %lu is not inspected again: %s",
              (unsigned long)naming->process->identity.pid, statuses[CAUSE_HARMFUL].reason);
}

static bool on_poll(struct namer_client *client) {
    struct naming *naming = NT_CONTAINER_OF(client, struct naming, client);
    struct exchange *exchange = &naming->exchange;
    int64_t time = now(), age = time - naming->started;

    if (!naming->started || age > START_SPAN || naming->exited || naming->obstacle)
        return false;
    if (exchange->mapped && !exchange->mapping &&
        time - exchange->mapping_since >= age / START_AGE_SHARE &&
        nt_bucket_take(&naming->namer->polled_maps, time, 1, START_MAPS_PER_SECOND, MAPS_AT_ONCE))
        renew_map(naming, time);
    return true;
}

struct naming *naming_new(struct namer *namer, uint64_t process_number, nt_process *process,
                          const char *runtime) {
    struct naming *naming = malloc(sizeof(*naming));
    int64_t time = now();

    if (!naming)
        return NULL;
    *naming = (struct naming){
        .client = {.pid = process->identity.pid,
                   .on_message = on_message,
                   .on_lost = on_lost,
                   .on_poll = on_poll},
        .namer = namer,
        .process_number = process_number,
        .runtime =
            nt_text_copy(nt_text_prefix(nt_span_of(runtime ? runtime : ""), VERSION_SIZE_MAX)),
        .created = time,
        .demanded = time,
        .unknowns = {.symbols = &process->symbols, .recent = &naming->recent},
        .locations = {.symbols = &process->symbols, .recent = &naming->recent},
    };
    if (!naming->runtime || namer_join(namer, &naming->client) < 0) {
        free(naming->runtime);
        free(naming);
        return NULL;
    }
    naming->process = nt_process_ref(process);
    proceed(naming, time);
    return naming;
}

void naming_free(struct naming *naming) {
    if (!naming)
        return;
    namer_leave(naming->namer, &naming->client);
    trust_deinit(&naming->trust, &naming->namer->builds);
    unknowns_deinit(&naming->unknowns);
    locations_deinit(&naming->locations);
    recent_deinit(&naming->recent);
    nt_map_deinit(&naming->known_stacks);
    nt_process_unref(naming->process);
    free(naming->version);
    free(naming->runtime);
    free(naming);
}

void naming_rescan(struct naming *naming) {
    naming->demanded = now();
    naming->scan_owed = true;
    naming->exchange.scan_begun = false;
    naming->map_stale |= naming->exchange.mapped || naming->exchange.mapping;
    recent_drop_held(&naming->recent);
    unknowns_forget(&naming->unknowns);
    proceed(naming, naming->demanded);
}

static void note(struct naming *naming, struct unknown unknown) {
    if (!unknowns_is_new(&naming->unknowns, unknown.address, unknown.is_module))
        return;
    naming->is_idle = false;
    unknown.seen = naming->demanded = now();
    unknowns_add(&naming->unknowns, unknown);
}

void naming_see_event(struct naming *naming, const nt_metadata *metadata, nt_span payload) {
    nt_symbols *symbols = &naming->process->symbols;
    nt_role role = nt_role_of(metadata);
    nt_method method;

    naming->is_idle = false;
    nt_map_deinit(&naming->known_stacks);
    /*
     * A module enters the table before the merge gets to it, so that its methods are located in
     * time.
     */
    if (role == NT_ROLE_MODULE_LOAD) {
        unknowns_forget(&naming->unknowns);
        nt_symbols_preview(symbols, metadata, payload);
    }
    /* This does not wait for a tick, since a file can only be had while its process lives. */
    if (role == NT_ROLE_MODULE_LOAD || role == NT_ROLE_MODULE_UNLOAD) {
        naming->map_stale = true;
        proceed(naming, now());
    }
    if ((role != NT_ROLE_METHOD_LOAD && role != NT_ROLE_METHOD_UNLOAD) ||
        nt_method_event_read(payload, symbols->pool, &method) < 0)
        return;
    naming->gained |= recent_take_event(&naming->recent, symbols, role, &method, now());

    /* No event tells of a module that was loaded before the attach. */
    if (role == NT_ROLE_METHOD_LOAD && (!naming->probed || trust_believes(&naming->trust)))
        note(naming, (struct unknown){.address = method.module_id, .is_module = true});
    if (role == NT_ROLE_METHOD_LOAD && !naming->exchange.checking)
        trust_expect(&naming->trust, &method);
    nt_method_name_unref(method.name);
}

/* Returns whether the stack needs nothing. */
static bool see_stack(struct naming *naming, const nt_stack *stack, bool is_sampled) {
    for (size_t i = 0; i < nt_stack_frames(stack); i++)
        note(naming, (struct unknown){.address = stack->frames[i], .is_sampled = is_sampled});
    if (naming->obstacle)
        return false;

    int64_t time = now();
    enum locations_need need = locations_see_stack(&naming->locations, stack, time);
    if (need == LOCATIONS_NEED_ASKING) {
        naming->is_idle = false;
        naming->demanded = time;
    }
    return need == LOCATIONS_NEED_NOTHING;
}

void naming_see_stack(struct naming *naming, const nt_stack *stack) {
    uint64_t hash = XXH3_64bits(stack->frames, stack->count * sizeof(*stack->frames));
    uint64_t revision = naming->process->symbols.revision;

    if (naming->known_revision != revision || naming->known_stacks.count == KNOWN_STACKS_MAX)
        nt_map_deinit(&naming->known_stacks);
    naming->known_revision = revision;
    if (!nt_map_find(&naming->known_stacks, hash) && see_stack(naming, stack, false))
        nt_map_insert(&naming->known_stacks, hash);
}

void naming_see_sample(struct naming *naming, const nt_stack *stack) {
    see_stack(naming, stack, true);
}

void naming_see_watermark(struct naming *naming, int64_t watermark) {
    naming->arrived = watermark;
}

void naming_started(struct naming *naming) {
    naming->started = now();
    namer_start_polling(naming->namer);
}

void naming_set_native(struct naming *naming) {
    naming->is_native = true;
}

void naming_exited(struct naming *naming) {
    naming->exited = true;
    locations_review(&naming->locations, now() - PATIENCE);
    proceed(naming, now());
}

static bool awaits_answers(const struct naming *naming) {
    return unknowns_open(&naming->unknowns) || locations_open(&naming->locations);
}

static bool has_work(const struct naming *naming) {
    const struct exchange *exchange = &naming->exchange;

    if (awaits_answers(naming) || recent_held(&naming->recent))
        return true;
    return !naming->obstacle &&
           (!exchange->mapped || exchange->mapping || naming->map_stale || can_scan(naming));
}

int64_t naming_tick(struct naming *naming, int64_t time) {
    struct recorder *recorder = naming->namer->recorder;
    struct unknowns *unknowns = &naming->unknowns;

    naming->gained |= recent_advance(&naming->recent, &naming->process->symbols, naming->arrived,
                                     recorder->watermark, time);
    unknowns_want_again(unknowns, &unknowns->held);
    if (naming->gained)
        recorder_catch_up(recorder, naming->process);
    naming->gained = false;
    if (unknowns_first_seen(&unknowns->waiting, time) < time - PATIENCE)
        unknowns_give_up(unknowns, &unknowns->waiting);
    locations_review(&naming->locations, time - PATIENCE);
    proceed(naming, time);
    naming->is_idle = !has_work(naming);
    if (namer_lacks_inspector(naming->namer) || !awaits_answers(naming))
        return INT64_MAX;

    int64_t hold_back = recorder->config->limits->hold_back;
    int64_t overdue = time - hold_back - ADDRESS_PATIENCE;
    int64_t seen = locations_first_seen(&naming->locations, overdue, time);
    seen = unknowns_first_seen(&unknowns->wanted, seen);
    seen = unknowns_first_seen(&unknowns->asked, seen);
    seen = unknowns_first_seen(&unknowns->waiting, seen);
    seen = unknowns_first_seen(&unknowns->held, seen);

    /* The event of a stack is at most the hold-back older than its arrival, or else it is late. */
    return seen < overdue ? INT64_MAX : seen - hold_back;
}

bool naming_is_idle(const struct naming *naming) {
    return naming->is_idle;
}

/* A scan is only for the stacks to come, so nobody waits for it. */
bool naming_settled(const struct naming *naming) {
    if (now() - naming->demanded > PATIENCE)
        return true;
    if (naming->is_native)
        return !naming->gained && !awaits_answers(naming);
    return !naming->gained && (naming_status(naming).reach == NAMING_NOTHING ||
                               (naming->probed && !awaits_answers(naming)));
}

size_t naming_take_unnamed(struct naming *naming) {
    size_t count = naming->unknowns.unnamed;

    naming->unknowns.unnamed = 0;
    return count;
}
