#include "lib/merge/rows.h"

#include <ctype.h>

#include "lib/base/text.h"

void nt_rows_init(nt_rows *rows, nt_merger *merger, nt_process *owner, uint64_t origin) {
    *rows = (nt_rows){
        .merger = merger,
        .owner = owner ? nt_process_ref(owner) : NULL,
        .origin = origin,
    };
}

void nt_rows_deinit(nt_rows *rows) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&rows->processes, entry));)
        nt_process_unref(entry->pointer);
    nt_map_deinit(&rows->processes);
    nt_process_unref(rows->owner);
}

static uint64_t number_or(const nt_thread_row *row, const char *key, uint64_t number) {
    nt_text_to_number(nt_thread_row_get(row, key), &number);
    return number;
}

/* Returns the process behind the pid that the row shows, or NULL when out of memory. */
static nt_process *process_of(nt_rows *rows, const nt_thread_row *row) {
    nt_map_entry *entry = nt_map_insert(&rows->processes, row->pid);

    if (!entry || entry->pointer)
        return entry ? entry->pointer : NULL;

    nt_identity identity = {
        .pid = number_or(row, NT_ROW_PID, row->pid),
        .start_time = number_or(row, NT_ROW_START_TIME, 0),
    };
    nt_span boot_id = nt_thread_row_get(row, NT_ROW_BOOT_ID);
    bool identified = boot_id.size && boot_id.size < NT_BOOT_ID_SIZE;
    for (size_t i = 0; identified && i < boot_id.size; i++) {
        identified = isxdigit(boot_id.data[i]) || boot_id.data[i] == '-';
        identity.boot_id[i] = (char)boot_id.data[i];
    }

    nt_process *process = identified
                              ? nt_merger_process(rows->merger, &identity)
                              : nt_merger_foreign_process(rows->merger, rows->origin, row->pid);
    if (!process)
        return NULL;

    /* Without an identity, only its substitute tells a process from another with the same pid. */
    process->local_pid = number_or(row, NT_ROW_LOCAL_PID,
                                   !identified && identity.pid != row->pid ? identity.pid : 0);
    process->files_end = NT_MAX(process->files_end, rows->file_end);
    return entry->pointer = process;
}

static int set_if_given(char **member, nt_span text) {
    if (!text.size || (*member && nt_span_is(text, *member)))
        return 0;
    return nt_process_set(member, text);
}

nt_thread *nt_rows_resolve(nt_rows *rows, const nt_thread_row *row) {
    if (rows->owner)
        return nt_process_thread(rows->owner, row->tid);

    nt_process *process = process_of(rows, row);
    uint64_t local_tid = number_or(row, NT_ROW_LOCAL_TID, 0);
    uint64_t tid = number_or(row, NT_ROW_TID, local_tid && row->tid > NT_ID_LIMIT ? 0 : row->tid);
    nt_thread *thread = process ? nt_process_thread(process, local_tid ? local_tid : tid) : NULL;

    if (!thread)
        return NULL;
    if (tid)
        thread->tid = tid;

    const char *host = nt_header_get(rows->header, NT_KEY_HOST);
    int r = set_if_given(&thread->name, nt_thread_row_get(row, NULL));
    if (r == 0 && host && !process->host)
        r = nt_process_set(&process->host, nt_span_of(host));
    if (r == 0)
        r = set_if_given(&process->host, nt_thread_row_get(row, NT_ROW_HOST));
    if (r == 0)
        r = nt_process_labels_set(&process->labels, NT_PROCESS_SERVICE,
                                  nt_thread_row_get(row, NT_ROW_SERVICE));
    if (r < 0) {
        nt_thread_unref(thread);
        return NULL;
    }
    return thread;
}
