#include "lib/export/roster.h"

#include <inttypes.h>

void nt_roster_init(nt_roster *roster, size_t process_size, size_t thread_size) {
    *roster = (nt_roster){
        .process_size = NT_MAX(process_size, sizeof(nt_roster_process)),
        .thread_size = NT_MAX(thread_size, sizeof(nt_roster_thread)),
    };
}

void nt_roster_deinit(nt_roster *roster) {
    for (nt_roster_process *process = NULL; (process = nt_roster_next(roster, process));) {
        free(process->name);
        nt_map_deinit(&process->threads);
        nt_tracker_deinit(&process->tracker);
    }
    for (size_t i = 0; i < roster->threads.count; i++) {
        free(roster->threads.items[i]->name);
        free(roster->threads.items[i]);
    }
    free(roster->threads.items);
    nt_dict_deinit(&roster->processes);
    nt_map_deinit(&roster->taken_pids);
    nt_map_deinit(&roster->taken_tids);
}

uint32_t nt_roster_spare_id(nt_roster *roster) {
    return (uint32_t)NT_ID_LIMIT + ++roster->substitutes;
}

/* Zero when out of memory. */
static uint32_t claim(nt_roster *roster, nt_map *taken, uint64_t wanted) {
    if (wanted == 0 || wanted > NT_ID_LIMIT || nt_map_find(taken, wanted))
        return nt_roster_spare_id(roster);
    return nt_map_insert(taken, wanted) ? (uint32_t)wanted : 0;
}

static const char *name_of(const nt_process *process) {
    if (*nt_process_name(process))
        return process->name;
    return process->identity.pid ? "unknown" : "host";
}

static nt_roster_process *find_process(nt_roster *roster, const nt_process *process) {
    nt_roster_process *entry = nt_dict_insert(
        &roster->processes, nt_dict_key(process->registration), roster->process_size);

    if (!entry || entry->name)
        return entry;
    entry->pid = process->identity.pid;
    entry->first_thread = (uint32_t)roster->threads.count;
    entry->id = claim(roster, &roster->taken_pids, entry->pid);
    entry->name = entry->id ? strdup(name_of(process)) : NULL;
    return entry->name ? entry : NULL;
}

static bool add_thread(nt_roster *roster, nt_roster_process *process, const nt_thread *thread) {
    nt_roster_thread *entry = calloc(1, roster->thread_size);
    uint64_t tid = nt_thread_id(thread);

    if (!entry)
        return false;
    *entry = (nt_roster_thread){
        .id = claim(roster, &roster->taken_tids, tid),
        .tid = tid,
        .position = (uint32_t)roster->threads.count,
        .process = process,
        .name = thread->name ? strdup(thread->name) : NULL,
    };
    if (entry->id && (entry->name || !thread->name) && NT_ARRAY_PUSH(&roster->threads, entry))
        return true;
    free(entry->name);
    free(entry);
    return false;
}

nt_roster_thread *nt_roster_add(nt_roster *roster, nt_thread *thread) {
    nt_roster_process *process = find_process(roster, thread->process);
    nt_map_entry *position = process ? nt_map_insert(&process->threads, thread->local_tid) : NULL;

    if (!position)
        return NULL;
    if (!position->number) {
        if (!add_thread(roster, process, thread))
            return NULL;
        position->number = roster->threads.count;
    }
    thread->mark = (nt_mark){(uintptr_t)roster, (uint32_t)position->number - 1};
    return roster->threads.items[thread->mark.id];
}

void nt_roster_put_thread(nt_buf *out, const nt_roster_thread *thread) {
    if (thread->tid)
        nt_buf_printf(out, "Thread %" PRIu64, thread->tid);
    else
        nt_buf_put_text(out, "Process");
    if (thread->name)
        nt_buf_printf(out, " (%s)", thread->name);
}
