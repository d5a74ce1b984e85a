#include "lib/export/export-ids.h"

#include <inttypes.h>

void nt_export_ids_init(nt_export_ids *ids, size_t process_size, size_t thread_size) {
    *ids = (nt_export_ids){
        .process_size = NT_MAX(process_size, sizeof(nt_export_process)),
        .thread_size = NT_MAX(thread_size, sizeof(nt_export_thread)),
    };
}

void nt_export_ids_deinit(nt_export_ids *ids) {
    for (nt_export_process *process = NULL; (process = nt_export_ids_next(ids, process));) {
        free(process->name);
        free(process->place);
        nt_process_labels_deinit(&process->labels);
        nt_map_deinit(&process->threads);
    }
    for (size_t i = 0; i < ids->threads.count; i++) {
        free(ids->threads.items[i]->name);
        free(ids->threads.items[i]);
    }
    free(ids->threads.items);
    nt_dict_deinit(&ids->processes);
    nt_side_table_deinit(&ids->by_thread);
    nt_map_deinit(&ids->taken_pids);
    nt_map_deinit(&ids->taken_tids);
}

uint32_t nt_export_ids_spare(nt_export_ids *ids) {
    return (uint32_t)NT_ID_LIMIT + ++ids->substitutes;
}

/* Returns `wanted` if that id is free, or else a substitute. Returns zero when out of memory. */
static uint32_t claim(nt_export_ids *ids, nt_map *taken, uint64_t wanted) {
    if (wanted == 0 || wanted > NT_ID_LIMIT || nt_map_find(taken, wanted))
        return nt_export_ids_spare(ids);
    return nt_map_insert(taken, wanted) ? (uint32_t)wanted : 0;
}

static const char *name_of(const nt_process *process) {
    if (*nt_process_name(process))
        return nt_process_name(process);
    return process->identity.pid ? "unknown" : "host";
}

static nt_export_process *find_process(nt_export_ids *ids, const nt_process *process) {
    nt_export_process *entry =
        nt_dict_insert(&ids->processes, nt_dict_key(process->registration), ids->process_size);

    /* Its first thread may have come before its Attach. */
    for (nt_process_label label = 0; entry && label < NT_PROCESS_LABELS; label++)
        if (nt_process_labels_set(&entry->labels, label,
                                  nt_span_of(nt_process_labels_get(&process->labels, label))) < 0)
            return NULL;
    if (!entry || entry->name)
        return entry;
    entry->pid = process->identity.pid;
    entry->first_thread = (uint32_t)ids->threads.count;
    entry->id = claim(ids, &ids->taken_pids, entry->pid);
    entry->name = entry->id ? strdup(name_of(process)) : NULL;
    return entry->name ? entry : NULL;
}

static bool add_thread(nt_export_ids *ids, nt_export_process *process, const nt_thread *thread) {
    nt_export_thread *entry = calloc(1, ids->thread_size);
    uint64_t tid = nt_thread_id(thread);

    if (!entry)
        return false;
    *entry = (nt_export_thread){
        .id = claim(ids, &ids->taken_tids, tid),
        .tid = tid,
        .local_tid = thread->local_tid,
        .position = (uint32_t)ids->threads.count,
        .process = process,
        .name = thread->name ? strdup(thread->name) : NULL,
    };
    if (entry->id && (entry->name || !thread->name) && NT_ARRAY_PUSH(&ids->threads, entry))
        return true;
    free(entry->name);
    free(entry);
    return false;
}

nt_export_thread *nt_export_ids_add(nt_export_ids *ids, nt_thread *thread) {
    nt_export_process *process = find_process(ids, thread->process);
    nt_map_entry *position = process ? nt_map_insert(&process->threads, thread->local_tid) : NULL;

    if (!position)
        return NULL;
    if (!position->number) {
        if (!add_thread(ids, process, thread))
            return NULL;
        position->number = ids->threads.count;
    }

    nt_side_entry *entry = nt_side_table_add(&ids->by_thread, thread);
    if (!entry)
        return NULL;
    entry->revision = thread->process->serial;
    return entry->pointer = ids->threads.items[position->number - 1];
}

int nt_export_ids_tell_apart(nt_export_ids *ids) {
    NT_CLEANUP(nt_namesakes_deinit) nt_namesakes namesakes = {.scope = NT_PLACE_OF_PROCESS};
    int r = 0;

    for (nt_export_process *each = NULL; (each = nt_export_ids_next(ids, each));)
        nt_namesakes_add(&namesakes, &each->labels);
    for (nt_export_process *each = NULL; r == 0 && (each = nt_export_ids_next(ids, each));)
        r = nt_namesakes_set_place(&namesakes, &each->place, &each->labels);
    return r;
}

void nt_export_ids_put_process(nt_buf *out, const nt_export_process *process) {
    nt_buf_put_text(out, process->name);
    if (process->place)
        nt_buf_printf(out, NT_PLACE_JOINT "%s", process->place);
}

void nt_export_ids_put_thread(nt_buf *out, const nt_export_thread *thread) {
    if (thread->tid)
        nt_buf_printf(out, "Thread %" PRIu64, thread->tid);
    else
        nt_buf_put_text(out, "Process");
    if (thread->name)
        nt_buf_printf(out, " (%s)", thread->name);
}
