#include "lib/merge/process.h"

#include <stdlib.h>

#include "lib/base/text.h"
#include "lib/nettrace/format.h"
#include "lib/runtime/command-line.h"

/* The daemon has a handful of sessions per process. This bounds what a forged file can claim. */
#define STANDING_MAX 128

static void standing_deinit(nt_standing *standing) {
    nt_metadata_unref(standing->metadata);
    nt_buf_deinit(&standing->payload);
    free(standing->session);
}

/* Ends what stands for `session`, or everything for NULL. */
static void end_standing(nt_process *process, const char *session) {
    size_t kept = 0;

    for (size_t i = 0; i < process->standing.count; i++) {
        nt_standing *standing = &process->standing.items[i];

        if (!session || (*session && strcmp(standing->session, session) == 0))
            standing_deinit(standing);
        else
            process->standing.items[kept++] = *standing;
    }
    process->standing.count = kept;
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
    end_standing(process, NULL);
    free(process->standing.items);
    nt_symbols_clear(&process->symbols);
    nt_map_deinit(&process->threads);
    free(process->name);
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
    if (process->name)
        return nt_process_set(&process->arguments, nt_span_of(rest + (*rest != 0)));

    int r = nt_process_set(&process->name, nt_command_line_application(command_line));
    return r < 0 ? r : nt_process_set(&process->arguments, nt_span_of(command_line));
}

int nt_process_take_info(nt_process *process, nt_span payload) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);
    char **platform[] = {&process->os, &process->architecture};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    if (process->live || process->arguments)
        return 0;
    nt_text_from_utf16(&text, nt_cursor_utf16(&cursor));

    int r = take_command_line(process, nt_buf_text(&text));
    for (size_t i = 0; r == 0 && !text.failed && i < NT_COUNT(platform); i++) {
        text.size = 0;
        nt_text_from_utf16(&text, nt_cursor_utf16(&cursor));
        r = nt_process_set(platform[i], nt_buf_span(&text));
    }
    return r < 0 ? r : nt_buf_status(&text);
}

bool nt_process_is_standing(const nt_process *process, const nt_metadata *metadata,
                            nt_span payload) {
    for (size_t i = 0; i < process->standing.count; i++) {
        const nt_standing *standing = &process->standing.items[i];

        if (standing->metadata->event_id == metadata->event_id &&
            nt_span_equal(nt_buf_span(&standing->payload), payload))
            return true;
    }
    return false;
}

static int add_standing(nt_process *process, nt_metadata *metadata, nt_span payload,
                        const char *session) {
    if (process->standing.count == STANDING_MAX)
        return 0;

    nt_standing standing = {.metadata = nt_metadata_ref(metadata), .session = strdup(session)};
    nt_buf_put_span(&standing.payload, payload);
    if (standing.session && !standing.payload.failed && NT_ARRAY_PUSH(&process->standing, standing))
        return 0;
    standing_deinit(&standing);
    return -ENOMEM;
}

int nt_process_take_story(nt_process *process, nt_metadata *metadata, nt_span payload) {
    NT_CLEANUP(nt_buf_deinit) nt_buf texts = {0};
    nt_story story;

    if (nt_process_is_standing(process, metadata, payload))
        return 0;

    int r = nt_story_read(metadata, payload, &texts, &story);
    if (r <= 0)
        return r;
    switch (story.kind) {
    case NT_STORY_ATTACH: /* a recorder that was killed never said that it had detached */
        end_standing(process, NULL);
        return add_standing(process, metadata, payload, "");
    case NT_STORY_SESSION_START:
    case NT_STORY_SHED:
        end_standing(process, story.session);
        return add_standing(process, metadata, payload, story.session);
    case NT_STORY_SESSION_STOP:
        end_standing(process, story.session);
        return 0;
    case NT_STORY_DETACH:
        end_standing(process, NULL);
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
