#include "lib/compose/composer.h"

#include <strings.h>

#include "lib/compose/naming.h"

/*
 * A window ends early once repeating its definitions costs little, since readers work faster with
 * few threads, and at the latest when it has reached the larger size.
 */
#define WINDOW_SIZE_MIN NT_MIB
#define WINDOW_SIZE_MAX (8 * NT_MIB)
#define WINDOW_DEFINITIONS_SHARE 50

/* Readers take a step of 2^31 or more between two sequence numbers as a step back. */
#define SEQUENCE_MAX (UINT32_C(1) << 30)

/* A thread's entry in a sequence point takes at most this many bytes. */
#define CHECKPOINT_SIZE 10

struct nt_composer {
    nt_composition file;
    uint64_t earlier_late; /* The files before this one had this many late records. */
    bool omits_cpu_samples;
};

nt_composer *nt_composer_new(void) {
    return calloc(1, sizeof(nt_composer));
}

void nt_composer_reset(nt_composer *composer) {
    composer->earlier_late += composer->file.late;
    nt_composition_deinit(&composer->file);
}

void nt_composer_free(nt_composer *composer) {
    if (composer)
        nt_composer_reset(composer);
    free(composer);
}

void nt_composer_omit_cpu_samples(nt_composer *composer) {
    composer->omits_cpu_samples = true;
}

uint64_t nt_composer_omitted(const nt_composer *composer) {
    return composer->file.omitted;
}

static int status_of(const nt_composition *file) {
    return file->status < 0 ? file->status : nt_writer_status(&file->writer);
}

int nt_composer_begin(nt_composer *composer, const nt_header *header) {
    nt_composer_reset(composer);
    composer->file.omits_cpu_samples = composer->omits_cpu_samples;
    nt_composition_begin(&composer->file, header);
    return status_of(&composer->file);
}

int nt_composer_emit(nt_composer *composer, nt_process *process, const nt_recorder_event *event) {
    if (nt_composition_process(&composer->file, process))
        nt_composition_write_recorder_event(&composer->file, process, event);
    return status_of(&composer->file);
}

int nt_composer_introduce(nt_composer *composer, nt_process *process) {
    nt_composition_process(&composer->file, process);
    return status_of(&composer->file);
}

/* A loss is a gap in the thread's sequence numbers. A very large one takes several windows. */
static NT_NOINLINE void lose(nt_composition *file, nt_thread *thread, uint64_t count) {
    for (uint32_t index; count && (index = nt_composition_thread(file, thread));) {
        nt_file_thread *file_thread = &file->threads.items[index - 1];

        if (file_thread->sequence >= SEQUENCE_MAX) {
            nt_composition_end_window(file);
            continue;
        }

        uint32_t step = (uint32_t)NT_MIN(count, SEQUENCE_MAX - file_thread->sequence);
        file_thread->sequence += step;
        file->unreported += !file_thread->unreported;
        file_thread->unreported = true;
        count -= step;
    }
}

int nt_composer_lose(nt_composer *composer, nt_process *process, uint64_t count) {
    nt_thread *thread = nt_process_thread(process, 0);

    if (nt_composition_require(&composer->file, thread))
        lose(&composer->file, thread, count);
    nt_thread_unref(thread);
    return status_of(&composer->file);
}

/* Each CPU sample comes with a stack of its own, though most are like an earlier one. */
static uint32_t add_stack(nt_composition *file, const nt_record *record) {
    const nt_stack *stack = record->stack;
    const nt_span frames = {(const uint8_t *)stack->frames, stack->count * sizeof(*stack->frames)};
    uint32_t unshared = 0, *id = &unshared;

    if (nt_record_is_cpu_sample(record) &&
        !(id = nt_dict_insert(&file->sampled_stacks, frames, sizeof(*id))))
        return nt_composition_require(file, false);
    if (!*id) {
        *id = nt_writer_add_stack(&file->writer, stack);
        file->window_definitions += frames.size;
    }
    return *id;
}

/* Is called for a stack that is new in this window, and again when its process's names change. */
static NT_NOINLINE uint32_t define_stack(nt_composition *file, uint32_t thread,
                                         const nt_record *record) {
    nt_side_entry *entry = nt_stack_entry(&file->stack_ids, record->stack);

    if (!nt_composition_require(file, entry) || file->status < 0)
        return 0;

    nt_file_process *file_process = file->threads.items[thread - 1].file_process;
    if (!entry->number)
        entry->number = add_stack(file, record);
    entry->revision = file_process->process->symbols.revision;
    nt_naming_stack(file, file_process, record->stack, nt_record_is_cpu_sample(record));
    return (uint32_t)entry->number;
}

/* An activity id ends in a checksum, and other labels tend to end in a random id. */
static size_t hash_labels(const nt_event_labels *labels) {
    size_t hash = labels->others.size ? labels->others.data[labels->others.size - 1] : 0;

    for (size_t i = NT_GUID_SIZE - sizeof(uint32_t); i < NT_GUID_SIZE; i++)
        hash = hash * 31 + labels->activity.bytes[i];
    return hash;
}

static bool same_labels(const nt_event_labels *a, const nt_event_labels *b) {
    return a == b || (nt_guid_equal(&a->activity, &b->activity) &&
                      nt_guid_equal(&a->related_activity, &b->related_activity) &&
                      nt_span_equal(nt_buf_span(&a->others), nt_buf_span(&b->others)));
}

/* Returns the id of the label list for a record that has labels or is late, or 0 if it is empty. */
static NT_NOINLINE uint32_t labels_id(nt_composition *file, uint32_t thread,
                                      const nt_record *record) {
    if (file->status < 0)
        return 0;

    nt_file_process *file_process = file->threads.items[thread - 1].file_process;
    uint64_t pid = file_process->process->identity.pid;
    bool late = record->time < file->time;
    nt_label_list *shared = NULL;

    /* Records can share a list unless it must hold their time, or ids under a substitute pid. */
    if (late) {
        nt_composition_reserve_closing(file, file_process);
        file_process->longest_delay =
            NT_MAX(file_process->longest_delay, file->time - record->time);
        file_process->late++;
        file->late++;
    } else if (file_process->pid == pid) {
        shared = &file->label_lists[hash_labels(record->labels) % NT_LABEL_LISTS_KEPT];
        if (shared->labels && same_labels(shared->labels, record->labels))
            return shared->id;
    }

    nt_event_labels labels = record->labels ? *record->labels : (nt_event_labels){0};
    labels.late = late;
    labels.original_time = record->time;
    nt_event_labels_change_pid(&labels, pid, file_process->pid);
    nt_buf_clear(&file->row);
    nt_event_labels_write(&file->row, &labels);
    if (!nt_composition_require(file, !file->row.failed) || !file->row.size)
        return 0;

    uint32_t id = nt_writer_add_labels(&file->writer, nt_buf_span(&file->row));
    if (shared) {
        nt_event_labels_unref(shared->labels);
        *shared = (nt_label_list){nt_event_labels_ref(record->labels), id};
    }
    return id;
}

static NT_ALWAYS_INLINE void add_event(nt_composition *file, const nt_record *record) {
    nt_writer_event event = {0};

    event.thread = event.capture = nt_composition_thread(file, record->thread);
    if (NT_UNLIKELY(record->capture != record->thread))
        event.capture = nt_composition_thread(file, record->capture);
    event.metadata = nt_composition_metadata(file, record->metadata);
    if (record->stack) {
        const nt_side_entry *entry = nt_side_table_find(&file->stack_ids, record->stack);

        if (NT_LIKELY(entry && entry->revision == nt_record_process(record)->symbols.revision))
            event.stack = (uint32_t)entry->number;
        else
            event.stack = define_stack(file, event.thread, record);
    }
    if (record->labels || NT_UNLIKELY(record->time < file->time))
        event.labels = labels_id(file, event.thread, record);
    event.processor = record->processor;
    event.size = record->size;
    nt_composition_write(file, &event, record->payload);
}

/* Writes a process's last events: the names of its methods, and its count of late events. */
static void finish_process(nt_composition *file, nt_file_process *file_process, bool file_ends) {
    nt_naming_finish(file, file_process, file_ends);
    if (file_process->late)
        nt_composition_write_recorder_event(
            file, file_process->process,
            &(nt_recorder_event){.kind = NT_RECORDER_LATE,
                                 .count = (int64_t)file_process->late,
                                 .delay = file_process->longest_delay});
    file_process->late = 0;
    file_process->longest_delay = 0;
    file->closing_size -= file_process->closing_size;
    file_process->closing_size = 0;
}

/*
 * A file may outlast thousands of short-lived processes, so one that has been detached is finished
 * at once and let go, with its method table.
 */
static void add_recorder_event(nt_composition *file, const nt_record *record, bool is_last) {
    add_event(file, record);

    nt_file_process *detached =
        is_last ? nt_composition_find(file, nt_record_process(record)) : NULL;
    if (detached) {
        finish_process(file, detached, false);
        nt_composition_dismiss(file, detached);
    }
}

static void add_cpu_sample(nt_composition *file, const nt_record *record) {
    add_event(file, record);
    nt_naming_announce_samples(file, nt_record_process(record));
}

/* Deals with the events that the composer writes in its own way. Returns whether this is one. */
static NT_NOINLINE bool take_bookkeeping(nt_composition *file, const nt_record *record) {
    nt_process *process = nt_record_process(record);
    bool from_recorder = nt_record_is_from_recorder(record);
    nt_role role = nt_role_of(record->metadata);

    if (role == NT_ROLE_PROCESS_INFO || role == NT_ROLE_EXISTING_PROCESS ||
        role == NT_ROLE_RUNTIME_INFO ||
        (from_recorder &&
         nt_process_is_active_state(process, record->metadata, nt_record_payload(record))))
        nt_composition_process(file, process);
    else if (from_recorder)
        add_recorder_event(file, record, record->metadata->event_id == NT_RECORDER_DETACH);
    else if (nt_record_is_cpu_sample(record))
        add_cpu_sample(file, record);
    else
        return nt_role_is_bookkeeping(role);
    return true;
}

static NT_NOINLINE bool is_omitted(nt_composition *file, const nt_record *record) {
    const nt_metadata *metadata = record->metadata;

    if (nt_record_is_from_recorder(record))
        return nt_composition_omits(file, nt_record_process(record), metadata,
                                    nt_record_payload(record));
    if (strcasecmp(metadata->provider, NT_NAME_UNIVERSAL_EVENTS) != 0)
        return metadata->known_provider == NT_PROVIDER_UNIVERSAL_SYSTEM;
    file->omitted++;
    return true;
}

int nt_composer_add(nt_composer *composer, const nt_record *record) {
    nt_composition *file = &composer->file;

    file->time = NT_MAX(file->time, record->time);
    if (NT_UNLIKELY(!record->metadata))
        lose(file, record->capture, record->lost);
    else if (NT_UNLIKELY(file->omits_cpu_samples) && is_omitted(file, record))
        return file->status;
    else if (record->metadata->known_provider == NT_PROVIDER_OTHER ||
             !take_bookkeeping(file, record))
        add_event(file, record);
    return file->status;
}

/*
 * The event is written even if it repeats an active state: the merger has taken it in by now, but
 * the file may not have. A process with active states has been attached again since its Detach.
 */
int nt_composer_emit_record(nt_composer *composer, const nt_record *record) {
    nt_composition *file = &composer->file;

    file->time = NT_MAX(file->time, record->time);
    add_recorder_event(file, record,
                       record->metadata->event_id == NT_RECORDER_DETACH &&
                           !nt_record_process(record)->active_states.count);
    return status_of(file);
}

bool nt_composer_holds(const nt_composer *composer, const nt_process *process) {
    return nt_composition_find(&composer->file, process) != NULL;
}

int nt_composer_catch_up(nt_composer *composer, nt_process *process) {
    nt_file_process *file_process = nt_composition_find(&composer->file, process);

    if (file_process)
        nt_naming_catch_up(&composer->file, file_process);
    return status_of(&composer->file);
}

bool nt_composer_empty(const nt_composer *composer) {
    return composer->file.processes.count == 0;
}

size_t nt_composer_buffered(const nt_composer *composer) {
    return composer->file.writer.out.size + nt_writer_pending(&composer->file.writer);
}

uint64_t nt_composer_size(const nt_composer *composer) {
    const nt_composition *file = &composer->file;

    return nt_composition_size(file) + file->closing_size + file->unreported * CHECKPOINT_SIZE;
}

uint64_t nt_composer_late(const nt_composer *composer) {
    return composer->earlier_late + composer->file.late;
}

nt_buf *nt_composer_flush(nt_composer *composer) {
    nt_composition *file = &composer->file;
    uint64_t window_size = nt_composition_size(file) - file->window_start;
    bool worth_ending = window_size >= WINDOW_SIZE_MIN &&
                        window_size >= file->window_definitions * WINDOW_DEFINITIONS_SHARE;

    if (file->threads.count && (file->unreported || worth_ending || window_size >= WINDOW_SIZE_MAX))
        nt_composition_end_window(file);
    nt_writer_seal(&file->writer);
    return status_of(file) < 0 ? NULL : &file->writer.out;
}

void nt_composer_advance(nt_composer *composer, int64_t time) {
    composer->file.time = NT_MAX(composer->file.time, time);
}

int nt_composer_end(nt_composer *composer) {
    nt_composition *file = &composer->file;

    for (nt_file_process *file_process = NULL;
         (file_process = nt_dict_next(&file->processes, file_process));)
        if (file_process->process)
            finish_process(file, file_process, true);
    nt_composition_end_window(file);
    nt_writer_end(&file->writer);
    file->closing_size = 0;
    return status_of(file);
}
