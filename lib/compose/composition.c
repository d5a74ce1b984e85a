/*
 * Much of a file's form serves TraceEvent:
 *
 *  - It makes one process of two that share a pid, and tracks threads by id alone. So ids are
 *    unique within a file, with substitutes that Linux never gives out.
 *  - After a sequence point, a stale stack id silently loses the stack, a stale label id is fatal,
 *    and a first sequence number above 1 reads as loss. So all of those begin anew.
 *  - It fails on an empty event block, and version 3.1.23 also on a reused metadata id or a Level
 *    label. So metadata is never flushed, and such labels become metadata rows.
 *  - The runtime sends a ProcessInfo whenever any session stops, which would add thread time that
 *    never was. So a file has only the one that introduces the process.
 */
#include "lib/compose/composition.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/base/text.h"

/* Readers keep ids in 32 bits, with a sign. */
#define ID_MAX INT32_MAX

/* This covers the last blocks' headers, the sequence point, and the closing events' metadata. */
#define FILE_CLOSING_SIZE 384

/* This covers a Late event, and a process's own row apart from its name and host. */
#define PROCESS_CLOSING_SIZE 256

#define RECORDER_KIND_KEY(kind) ((UINT64_C(1) << 32) | (kind))
#define ROLE_KEY(role, version) ((uint64_t)(role) << 8 | (version))

static const char *or_empty(const char *text) {
    return text ? text : "";
}

static void begin_window(nt_composition *file) {
    for (size_t i = 0; i < file->threads.count; i++)
        nt_thread_unref(file->threads.items[i].thread);
    file->threads.count = 0;
    file->unreported = 0;
    nt_side_table_deinit(&file->thread_indexes);
    nt_side_table_deinit(&file->stack_ids);
    nt_dict_deinit(&file->sampled_stacks);
    for (size_t i = 0; i < NT_LABEL_LISTS_KEPT; i++)
        nt_event_labels_unref(file->label_lists[i].labels);
    memset(file->label_lists, 0, sizeof(file->label_lists));
    file->window_start = nt_composition_size(file);
    file->window_definitions = 0;
}

void nt_composition_begin(nt_composition *file, const nt_header *header) {
    file->time = NT_MAX(header->clock.time, 0);
    file->closing_size = FILE_CLOSING_SIZE;
    file->host = strdup(or_empty(nt_header_get(header, NT_KEY_HOST)));
    nt_composition_require(file, file->host);
    nt_writer_begin(&file->writer, header);
    begin_window(file);
}

void nt_composition_deinit(nt_composition *file) {
    begin_window(file);
    free(file->threads.items);
    for (nt_file_process *file_process = NULL;
         (file_process = nt_dict_next(&file->processes, file_process));) {
        nt_map_deinit(&file_process->tids);
        nt_map_deinit(&file_process->modules);
        nt_mappings_deinit(&file_process->mappings);
        nt_dict_deinit(&file_process->locations);
        nt_map_deinit(&file_process->pending);
        nt_method_table_deinit(&file_process->touched);
        nt_process_unref(file_process->process);
    }
    nt_dict_deinit(&file->processes);
    nt_map_deinit(&file->taken_pids);
    nt_map_deinit(&file->taken_tids);
    nt_metadata_ids_deinit(&file->metadata_ids);
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&file->own_metadata, entry));)
        nt_metadata_unref(entry->pointer);
    nt_map_deinit(&file->own_metadata);
    nt_dict_deinit(&file->mapping_metadata);
    nt_buf_deinit(&file->row);
    nt_buf_deinit(&file->payload);
    nt_writer_deinit(&file->writer);
    free(file->host);
    *file = (nt_composition){0};
}

void nt_composition_end_window(nt_composition *file) {
    NT_ARRAY(nt_writer_checkpoint) checkpoints = {0};

    for (size_t i = 0; i < file->threads.count; i++) {
        nt_writer_checkpoint checkpoint = {(uint32_t)i + 1, file->threads.items[i].sequence};

        if (file->threads.items[i].unreported)
            nt_composition_require(file, NT_ARRAY_PUSH(&checkpoints, checkpoint));
    }
    nt_writer_sequence_point(&file->writer, file->time, checkpoints.items, checkpoints.count);
    free(checkpoints.items);
    begin_window(file);
}

static void write_own(nt_composition *file, nt_process *process, nt_metadata *metadata,
                      const nt_buf *payload) {
    nt_writer_event event = {.size = (uint32_t)payload->size};
    nt_thread *thread = nt_process_thread(process, 0);

    if (nt_composition_require(file, thread && metadata && !payload->failed)) {
        event.thread = event.capture = nt_composition_thread(file, thread);
        event.metadata = nt_composition_metadata(file, metadata);
        nt_composition_write(file, &event, payload->data);
    }
    nt_thread_unref(thread);
}

void nt_composition_write_role(nt_composition *file, nt_process *process, nt_role role,
                               uint8_t version) {
    nt_map_entry *own = nt_map_insert(&file->own_metadata, ROLE_KEY(role, version));

    if (own && !own->pointer)
        own->pointer = nt_role_metadata(role, version);
    write_own(file, process, own ? own->pointer : NULL, &file->payload);
    nt_buf_clear(&file->payload);
}

void nt_composition_write_recorder_event(nt_composition *file, nt_process *process,
                                         const nt_recorder_event *event) {
    nt_map_entry *own = nt_map_insert(&file->own_metadata, RECORDER_KIND_KEY(event->kind));

    if (own && !own->pointer)
        own->pointer = nt_recorder_event_metadata(event->kind);
    nt_recorder_event_write(&file->payload, event);
    write_own(file, process, own ? own->pointer : NULL, &file->payload);
    nt_buf_clear(&file->payload);
}

/* Takes `wanted` as an id if it is usable and free, and otherwise a substitute. */
static uint64_t claim(nt_composition *file, nt_map *taken, uint64_t wanted, bool usable) {
    uint64_t id = wanted;

    if (!usable || wanted > ID_MAX || nt_map_find(taken, wanted))
        do
            id = NT_ID_LIMIT + ++file->substitutes;
        while (nt_map_find(taken, id));
    nt_composition_require(file, nt_map_insert(taken, id));
    return id;
}

/* Writes the events from which readers learn what a process is called and which runtime it has. */
static void introduce(nt_composition *file, nt_process *process) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};

    /* Readers name a process by its command line's first word, less anything up to a slash. */
    for (const char *at = nt_process_name(process); *at; at++)
        nt_buf_put_u8(&line, strchr(" /\\\"", *at) ? '_' : (uint8_t)*at);
    if (*or_empty(process->arguments))
        nt_buf_printf(&line, " %s", process->arguments);
    nt_process_info_write(&file->payload, nt_buf_text(&line), or_empty(process->os),
                          or_empty(process->architecture));
    nt_composition_require(file, !line.failed);
    nt_composition_write_role(file, process, NT_ROLE_PROCESS_INFO, NT_PROCESS_INFO_VERSION);
    if (process->symbols.runtime_info.size) {
        nt_buf_put_span(&file->payload, nt_buf_span(&process->symbols.runtime_info));
        nt_composition_write_role(file, process, NT_ROLE_RUNTIME_INFO, 0);
    }
}

bool nt_composition_omits(nt_composition *file, const nt_process *process,
                          const nt_metadata *metadata, nt_span payload) {
    nt_recorder_event event;

    if (!file->omits_cpu_samples)
        return false;

    int r = nt_recorder_event_read(metadata, payload, &file->row, &event);
    if (!nt_composition_require(file, r >= 0) || r == 0 || !*event.session)
        return false;

    /* The samples always have a session of their own. */
    nt_cursor providers = nt_cursor_over(event.providers, strlen(event.providers));
    if (event.kind == NT_RECORDER_SESSION_START || event.kind == NT_RECORDER_SHED)
        return !strchr(event.providers, ',') &&
               nt_text_is_caseless(nt_cursor_until(&providers, ':'), NT_NAME_UNIVERSAL_EVENTS);

    /* Other events give only the session's name, which a profile may have too. */
    for (size_t i = 0; i < process->active_states.count; i++) {
        const nt_active_state *state = &process->active_states.items[i];

        if (strcmp(state->session, event.session) == 0)
            return nt_composition_omits(file, process, state->metadata,
                                        nt_buf_span(&state->payload));
    }
    return false;
}

nt_file_process *nt_composition_process(nt_composition *file, nt_process *process) {
    size_t known = file->processes.count;
    nt_file_process *file_process =
        nt_dict_insert(&file->processes, nt_dict_key(process->registration), sizeof(*file_process));

    if (!nt_composition_require(file, file_process) || file_process->process)
        return file_process;
    file_process->process = nt_process_ref(process);
    if (file->processes.count > known) {
        file_process->pid = claim(file, &file->taken_pids, process->identity.pid, true);
        introduce(file, process);
    }
    for (size_t i = 0; i < process->active_states.count; i++) {
        const nt_active_state *state = &process->active_states.items[i];

        if (!nt_composition_omits(file, process, state->metadata, nt_buf_span(&state->payload)))
            write_own(file, process, state->metadata, &state->payload);
    }
    return file_process;
}

nt_file_process *nt_composition_find(const nt_composition *file, const nt_process *process) {
    nt_file_process *file_process =
        nt_dict_find(&file->processes, nt_dict_key(process->registration));

    return file_process && file_process->process ? file_process : NULL;
}

void nt_composition_dismiss(nt_composition *file, nt_file_process *file_process) {
    for (size_t i = 0; i < file->threads.count; i++) {
        nt_file_thread *file_thread = &file->threads.items[i];

        if (file_thread->file_process == file_process && file_thread->thread) {
            /* Another thread may come to have this one's address. */
            nt_side_table_probe(&file->thread_indexes, file_thread->thread)->number = 0;
            nt_thread_unref(file_thread->thread);
            file_thread->thread = NULL;
        }
    }
    nt_process_unref(file_process->process);
    file_process->process = NULL;
}

void nt_composition_reserve_closing(nt_composition *file, nt_file_process *file_process) {
    const nt_process *process = file_process->process;

    if (file_process->closing_size)
        return;
    file_process->closing_size =
        PROCESS_CLOSING_SIZE + strlen(nt_process_name(process)) + strlen(or_empty(process->host));
    file->closing_size += file_process->closing_size;
}

static void put_text(nt_buf *row, const char *key, const char *value) {
    nt_buf_put_u8(row, NT_THREAD_INFO_KEY_VALUE);
    nt_buf_put_string(row, nt_span_of(key));
    nt_buf_put_string(row, nt_span_of(value));
}

static void put_number(nt_buf *row, const char *key, uint64_t value) {
    char text[24];

    snprintf(text, sizeof(text), "%" PRIu64, value);
    put_text(row, key, text);
}

/* Puts the thread's row into `file->row`. docs/file-format.md describes its key-values. */
static void encode_row(nt_composition *file, nt_file_process *file_process,
                       const nt_thread *thread) {
    const nt_process *process = file_process->process;
    const nt_identity *identity = &process->identity;
    nt_buf *row = &file->row;

    nt_buf_clear(row);
    nt_buf_put_u8(row, NT_THREAD_INFO_PID);
    nt_buf_put_varuint(row, file_process->pid);
    if (*identity->boot_id) {
        put_text(row, NT_ROW_BOOT_ID, identity->boot_id);
        put_number(row, NT_ROW_START_TIME, identity->start_time);
    }
    if (*identity->boot_id || file_process->pid != identity->pid)
        put_number(row, NT_ROW_PID, identity->pid);
    if (process->local_pid)
        put_number(row, NT_ROW_LOCAL_PID, process->local_pid);

    /* Only the process's own row has its names. */
    if (!thread->local_tid) {
        if (*nt_process_name(process))
            put_text(row, NT_ROW_SERVICE, nt_process_name(process));
        if (process->host && strcmp(process->host, or_empty(file->host)) != 0)
            put_text(row, NT_ROW_HOST, process->host);
        return;
    }

    nt_map_entry *id = nt_map_insert(&file_process->tids, thread->local_tid);
    if (!nt_composition_require(file, id))
        return;
    if (!id->number)
        id->number = claim(file, &file->taken_tids, thread->tid, thread->tid != 0);
    nt_buf_put_u8(row, NT_THREAD_INFO_TID);
    nt_buf_put_varuint(row, id->number);
    if (thread->tid && id->number != thread->tid)
        put_number(row, NT_ROW_TID, thread->tid);
    if (process->local_pid)
        put_number(row, NT_ROW_LOCAL_TID, thread->local_tid);
    if (thread->name) {
        nt_buf_put_u8(row, NT_THREAD_INFO_NAME);
        nt_buf_put_string(row, nt_span_of(thread->name));
    }
}

uint32_t nt_composition_add_thread(nt_composition *file, nt_thread *thread) {
    nt_file_thread file_thread = {thread, nt_composition_process(file, thread->process), 0, false};
    nt_side_entry *entry = nt_side_table_add(&file->thread_indexes, thread);

    if (!nt_composition_require(file, entry) || file->status < 0)
        return 0;
    /* Introducing a process defines its own row, which may be the one that is wanted here. */
    if (entry->number)
        return (uint32_t)entry->number;
    encode_row(file, file_thread.file_process, thread);
    if (!nt_composition_require(file,
                                !file->row.failed && NT_ARRAY_PUSH(&file->threads, file_thread)))
        return 0;
    nt_thread_ref(thread);
    entry->number = nt_writer_add_thread(&file->writer, nt_buf_span(&file->row));
    file->window_definitions += file->row.size;
    return (uint32_t)entry->number;
}
