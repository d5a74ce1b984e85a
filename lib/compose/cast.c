#include <inttypes.h>
#include <stdio.h>

#include "lib/compose/composer-private.h"

/* Readers keep ids in 32 bits, with a sign. */
#define ID_MAX INT32_MAX

/* A process's own row without its name and host, and a Late event, at most. */
#define MEMBER_CLOSING_SIZE 256

static nt_span key_of(const nt_process *process) {
    return nt_dict_key(process->registration);
}

/* Takes `wanted` if it is usable and free, and else a substitute. */
static uint64_t claim(nt_composer *composer, nt_map *taken, uint64_t wanted, bool usable) {
    uint64_t id = wanted;

    if (!usable || wanted > ID_MAX || nt_map_find(taken, wanted))
        do
            id = NT_ID_LIMIT + ++composer->file.substitutes;
        while (nt_map_find(taken, id));
    nt_composer_require(composer, nt_map_insert(taken, id));
    return id;
}

static const char *or_empty(const char *text) {
    return text ? text : "";
}

/* Readers name a process by its command line's first word, less anything up to a slash. */
static void write_process_info(nt_composer *composer, nt_member *member) {
    const nt_process *process = member->process;
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};

    for (const char *at = nt_process_name(process); *at; at++)
        nt_buf_put_u8(&line, strchr(" /\\\"", *at) ? '_' : (uint8_t)*at);
    if (*or_empty(process->arguments))
        nt_buf_printf(&line, " %s", process->arguments);
    nt_process_info_write(&composer->payload, nt_buf_text(&line), or_empty(process->os),
                          or_empty(process->architecture));
    nt_composer_require(composer, !line.failed);
    nt_composer_write_role(composer, member, NT_ROLE_PROCESS_INFO, NT_PROCESS_INFO_VERSION);
}

static void introduce(nt_composer *composer, nt_member *member) {
    const nt_process *process = member->process;

    write_process_info(composer, member);
    if (process->symbols.runtime_info.size) {
        nt_buf_put_span(&composer->payload, nt_buf_span(&process->symbols.runtime_info));
        nt_composer_write_role(composer, member, NT_ROLE_RUNTIME_INFO, 0);
    }
}

static void restate(nt_composer *composer, nt_member *member) {
    const nt_process *process = member->process;

    for (size_t i = 0; i < process->standing.count; i++)
        nt_composer_write_own(composer, member, process->standing.items[i].metadata,
                              nt_buf_span(&process->standing.items[i].payload));
}

nt_member *nt_cast_find(const nt_composer *composer, const nt_process *process) {
    nt_member *member = nt_dict_find(&composer->file.members, key_of(process));
    return member && member->process ? member : NULL;
}

/* A process that was dismissed may have been freed since. If it returns, it keeps its ids. */
static nt_member *enrol(nt_composer *composer, const nt_process *process, bool *is_new) {
    nt_composition *file = &composer->file;
    size_t count = file->members.count;
    nt_member *member = nt_dict_insert(&file->members, key_of(process), sizeof(*member));

    *is_new = file->members.count > count;
    if (*is_new)
        member->pid = claim(composer, &file->taken_pids, process->identity.pid, true);
    return member;
}

nt_member *nt_cast_member(nt_composer *composer, nt_process *process) {
    bool is_new;
    nt_member *member = enrol(composer, process, &is_new);

    if (!nt_composer_require(composer, member) || member->process)
        return member;
    member->process = nt_process_ref(process);
    if (is_new)
        introduce(composer, member);
    restate(composer, member);
    return member;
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

static void describe_process(nt_buf *row, const nt_member *member) {
    const nt_process *process = member->process;
    const nt_identity *identity = &process->identity;

    nt_buf_put_u8(row, NT_THREAD_INFO_PID);
    nt_buf_put_varuint(row, member->pid);
    if (*identity->boot_id) {
        put_text(row, NT_ROW_BOOT_ID, identity->boot_id);
        put_number(row, NT_ROW_START_TIME, identity->start_time);
    }
    if (*identity->boot_id || member->pid != identity->pid)
        put_number(row, NT_ROW_PID, identity->pid);
    if (process->local_pid)
        put_number(row, NT_ROW_LOCAL_PID, process->local_pid);
}

static void describe_thread(nt_composer *composer, nt_member *member, const nt_thread *thread) {
    nt_map_entry *id = nt_map_insert(&member->tids, thread->local_tid);
    nt_buf *row = &composer->row;

    if (!nt_composer_require(composer, id))
        return;
    if (!id->number)
        id->number = claim(composer, &composer->file.taken_tids, thread->tid, thread->tid != 0);
    nt_buf_put_u8(row, NT_THREAD_INFO_TID);
    nt_buf_put_varuint(row, id->number);
    if (thread->tid && id->number != thread->tid)
        put_number(row, NT_ROW_TID, thread->tid);
    if (member->process->local_pid)
        put_number(row, NT_ROW_LOCAL_TID, thread->local_tid);
    if (thread->name) {
        nt_buf_put_u8(row, NT_THREAD_INFO_NAME);
        nt_buf_put_string(row, nt_span_of(thread->name));
    }
}

static void write_row(nt_composer *composer, nt_member *member, const nt_thread *thread) {
    const nt_process *process = member->process;
    nt_buf *row = &composer->row;

    nt_buf_clear(row);
    describe_process(row, member);
    if (thread->local_tid) {
        describe_thread(composer, member, thread);
        return;
    }
    if (process->name)
        put_text(row, NT_ROW_SERVICE, process->name);
    if (process->host && strcmp(process->host, or_empty(composer->file.host)) != 0)
        put_text(row, NT_ROW_HOST, process->host);
}

uint32_t nt_cast_add_thread(nt_composer *composer, nt_thread *thread) {
    nt_composition *file = &composer->file;
    nt_member *member = nt_cast_member(composer, thread->process);

    if (file->status < 0)
        return 0;
    /* Introducing the process has just used its own row. */
    if (thread->mark.epoch == file->window)
        return thread->mark.id;
    write_row(composer, member, thread);
    if (!nt_composer_require(composer, !composer->row.failed) ||
        !nt_composer_require(
            composer, NT_ARRAY_PUSH(&file->slots, (nt_slot){.thread = thread, .member = member})))
        return 0;
    nt_thread_ref(thread);
    thread->mark.epoch = file->window;
    thread->mark.id = nt_writer_add_thread(&file->writer, nt_buf_span(&composer->row));
    file->window_definitions += composer->row.size;
    return thread->mark.id;
}

void nt_cast_reserve_closing(nt_composer *composer, nt_member *member) {
    const nt_process *process = member->process;

    if (member->closing_size)
        return;
    member->closing_size =
        MEMBER_CLOSING_SIZE + strlen(nt_process_name(process)) + strlen(or_empty(process->host));
    composer->file.closing_size += member->closing_size;
}

void nt_cast_clear(nt_composition *file) {
    for (nt_member *member = NULL; (member = nt_dict_next(&file->members, member));) {
        nt_map_deinit(&member->tids);
        nt_map_deinit(&member->modules);
        nt_map_deinit(&member->pending);
        nt_method_table_deinit(&member->touched);
        nt_process_unref(member->process);
    }
    nt_dict_deinit(&file->members);
    nt_map_deinit(&file->taken_pids);
    nt_map_deinit(&file->taken_tids);
}
