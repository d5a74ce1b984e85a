#include "lib/merge/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/text.h"
#include "lib/nettrace/format.h"
#include "lib/runtime/command-line.h"
#include "lib/runtime/universal.h"

/* The daemon has a handful of sessions per process. This bounds what a forged file can claim. */
#define ACTIVE_STATES_MAX 128

/* Each Resources event replaces the last, as if they were of one session. None has this name. */
#define RESOURCES_SLOT "\n"

nt_span nt_identity_key(const nt_identity *identity, char room[NT_IDENTITY_KEY_SIZE]) {
    snprintf(room, NT_IDENTITY_KEY_SIZE, "=%s/%" PRIu64 "/%" PRIu64, identity->boot_id,
             identity->pid, identity->start_time);
    return nt_span_of(room);
}

static void state_deinit(nt_active_state *state) {
    nt_metadata_unref(state->metadata);
    nt_buf_deinit(&state->payload);
    free(state->session);
}

/* Ends the active states of `session`, or all of them for NULL. */
static void end_states(nt_process *process, const char *session) {
    size_t kept = 0;

    for (size_t i = 0; i < process->active_states.count; i++) {
        nt_active_state *state = &process->active_states.items[i];

        if (!session || (*session && strcmp(state->session, session) == 0))
            state_deinit(state);
        else
            process->active_states.items[kept++] = *state;
    }
    process->active_states.count = kept;
}

nt_process *nt_process_obtain(nt_dict *registry, nt_span key, nt_name_pool *pool) {
    nt_process **registration = nt_dict_insert(registry, key, sizeof(nt_process *));

    if (!registration)
        return NULL;
    if (*registration)
        return nt_process_ref(*registration);

    nt_process *process = calloc(1, sizeof(*process));
    if (!process) {
        nt_dict_remove(registry, registration);
        return NULL;
    }
    nt_symbols_init(&process->symbols, pool);
    process->refs = 1;
    process->serial = process->symbols.revision;
    process->registry = registry;
    process->registration = registration;
    return *registration = process;
}

nt_process *nt_process_ref(nt_process *process) {
    process->refs++;
    return process;
}

void nt_process_unref(nt_process *process) {
    if (!process || --process->refs)
        return;
    nt_dict_remove(process->registry, process->registration);
    end_states(process, NULL);
    free(process->active_states.items);
    nt_symbols_clear(&process->symbols);
    nt_map_deinit(&process->threads);
    nt_process_labels_deinit(&process->labels);
    free(process->place);
    free(process->host);
    free(process->arguments);
    free(process->os);
    free(process->architecture);
    free(process);
}

int nt_process_set(char **member, nt_span text) {
    char *copy = nt_text_copy(nt_text_prefix(text, NT_LIMIT_NAME));

    if (!copy)
        return -ENOMEM;
    free(*member);
    *member = copy;
    return 0;
}

static int take_command_line(nt_process *process, const char *command_line) {
    const char *rest = command_line + strcspn(command_line, " ");

    /* Only our own files name a process in its row, and their command lines begin with the name. */
    if (*nt_process_name(process) && !process->named_by_kernel)
        return nt_process_set(&process->arguments, nt_span_of(rest + (*rest != 0)));

    int r = nt_process_labels_set(&process->labels, NT_PROCESS_SERVICE,
                                  nt_command_line_application(command_line));
    return r < 0 ? r : nt_process_set(&process->arguments, nt_span_of(command_line));
}

static int take_kernel_name(nt_process *process, nt_span name) {
    if (!name.size || (*nt_process_name(process) && !process->named_by_kernel))
        return 0;
    process->named_by_kernel = true;

    int r = nt_process_labels_set(&process->labels, NT_PROCESS_SERVICE, name);
    return NT_MIN(r, 0);
}

int nt_process_take_info(nt_process *process, nt_role role, nt_span payload) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);
    char **platform[] = {&process->os, &process->architecture};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    if (process->live || process->arguments)
        return 0;
    if (role != NT_ROLE_PROCESS_INFO)
        return take_kernel_name(process, nt_process_event_name(payload));
    nt_text_from_utf16(&text, nt_cursor_utf16(&cursor));

    int r = take_command_line(process, nt_buf_text(&text));
    for (size_t i = 0; r == 0 && !text.failed && i < NT_COUNT(platform); i++) {
        text.size = 0;
        nt_text_from_utf16(&text, nt_cursor_utf16(&cursor));
        r = nt_process_set(platform[i], nt_buf_span(&text));
    }
    return r < 0 ? r : nt_buf_status(&text);
}

void nt_process_put_title(nt_buf *out, const nt_process *process) {
    nt_buf_put_text(out, nt_process_name(process));
    if (process->place)
        nt_buf_printf(out, NT_PLACE_JOINT "%s", process->place);
}

bool nt_process_is_active_state(const nt_process *process, const nt_metadata *metadata,
                                nt_span payload) {
    for (size_t i = 0; i < process->active_states.count; i++) {
        const nt_active_state *state = &process->active_states.items[i];

        if (state->metadata->event_id == metadata->event_id &&
            nt_span_equal(nt_buf_span(&state->payload), payload))
            return true;
    }
    return false;
}

static int add_state(nt_process *process, nt_metadata *metadata, nt_span payload,
                     const char *session) {
    if (process->active_states.count == ACTIVE_STATES_MAX)
        return 0;

    nt_active_state state = {.metadata = nt_metadata_ref(metadata), .session = strdup(session)};
    nt_buf_put_span(&state.payload, payload);
    if (state.session && !state.payload.failed && NT_ARRAY_PUSH(&process->active_states, state))
        return 0;
    state_deinit(&state);
    return -ENOMEM;
}

static int take_labels(nt_process *process, const nt_recorder_event *event) {
    int r = 0;

    for (nt_process_label label = 0; r >= 0 && label < NT_PROCESS_LABELS; label++) {
        /* Files without Relabel events have a new name only in their rows, which thus know best. */
        if (label == NT_PROCESS_SERVICE && event->kind == NT_RECORDER_ATTACH &&
            *nt_process_name(process))
            continue;
        r = nt_process_labels_set(&process->labels, label, nt_span_of(event->labels[label]));
    }
    return NT_MIN(r, 0);
}

/*
 * Puts new labels into the active Attach, so that later files have only those. A reader does the
 * same, and so still knows the next file's Attach for a repeat.
 */
static int relabel_attach(nt_process *process, const nt_recorder_event *relabel) {
    nt_active_state *state = process->active_states.count ? process->active_states.items : NULL;
    NT_CLEANUP(nt_buf_deinit) nt_buf texts = {0};
    nt_recorder_event attach;
    nt_buf payload = {0};

    if (!state || state->metadata->event_id != NT_RECORDER_ATTACH)
        return 0;

    int r = nt_recorder_event_read(state->metadata, nt_buf_span(&state->payload), &texts, &attach);
    if (r <= 0)
        return r;
    memcpy(attach.labels, relabel->labels, sizeof(attach.labels));
    nt_recorder_event_write(&payload, &attach);

    /* The old metadata may be that of another release, with other fields. */
    nt_metadata *metadata = payload.failed ? NULL : nt_recorder_event_metadata(NT_RECORDER_ATTACH);
    if (!metadata) {
        nt_buf_deinit(&payload);
        return -ENOMEM;
    }
    nt_metadata_unref(state->metadata);
    nt_buf_deinit(&state->payload);
    state->metadata = metadata;
    state->payload = payload;
    return 0;
}

int nt_process_take_recorder_event(nt_process *process, nt_metadata *metadata, nt_span payload) {
    NT_CLEANUP(nt_buf_deinit) nt_buf texts = {0};
    nt_recorder_event event;

    if (nt_process_is_active_state(process, metadata, payload))
        return 0;

    int r = nt_recorder_event_read(metadata, payload, &texts, &event);
    if (r <= 0)
        return r;
    switch (event.kind) {
    case NT_RECORDER_ATTACH: /* A recorder that was killed never said that it had detached. */
        end_states(process, NULL);
        r = take_labels(process, &event);
        return r < 0 ? r : add_state(process, metadata, payload, "");
    case NT_RECORDER_RELABEL:
        r = take_labels(process, &event);
        return r < 0 ? r : relabel_attach(process, &event);
    case NT_RECORDER_UNSUPPORTED:
        return add_state(process, metadata, payload, "");
    case NT_RECORDER_RESOURCES:
        end_states(process, RESOURCES_SLOT);
        return add_state(process, metadata, payload, RESOURCES_SLOT);
    case NT_RECORDER_SESSION_START:
    case NT_RECORDER_SHED:
        end_states(process, event.session);
        return add_state(process, metadata, payload, event.session);
    case NT_RECORDER_SESSION_STOP:
        end_states(process, event.session);
        return 0;
    case NT_RECORDER_DETACH:
        end_states(process, NULL);
        return 0;
    default:
        return 0;
    }
}

nt_thread *nt_process_thread(nt_process *process, uint64_t local_tid) {
    nt_thread *thread = nt_map_get(&process->threads, local_tid);

    if (thread)
        return nt_thread_ref(thread);
    thread = malloc(sizeof(*thread));

    nt_map_entry *entry = thread ? nt_map_insert(&process->threads, local_tid) : NULL;
    if (!entry) {
        free(thread);
        return NULL;
    }
    *thread = (nt_thread){
        .refs = 1,
        .process = nt_process_ref(process),
        .local_tid = local_tid,
        .tid = process->local_pid ? 0 : local_tid,
    };
    entry->pointer = thread;
    return thread;
}

void nt_thread_free(nt_thread *thread) {
    nt_map_remove(&thread->process->threads, thread->local_tid);
    nt_process_unref(thread->process);
    free(thread->name);
    free(thread);
}
