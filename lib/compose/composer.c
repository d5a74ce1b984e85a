#include "lib/compose/composer-private.h"

/*
 * A window ends early once repeating its definitions costs little, since readers work faster with
 * few threads, and at the latest when it has reached the larger size.
 */
#define WINDOW_SIZE_MIN NT_MIB
#define WINDOW_SIZE_MAX (8 * NT_MIB)
#define WINDOW_DEFINITIONS_SHARE 50

/* Readers take a step of 2^31 or more between two sequence numbers as a step back. */
#define SEQUENCE_MAX (UINT32_C(1) << 30)

/* A thread's entry in a sequence point, at most. */
#define CHECKPOINT_SIZE 10

/* The headers of the last blocks, the sequence point, and the metadata of the closing events. */
#define FILE_CLOSING_SIZE 384

#define OWN_STORY_KEY(kind) ((UINT64_C(1) << 32) | (kind))
#define OWN_ROLE_KEY(role, version) ((uint64_t)(role) << 8 | (version))

nt_composer *nt_composer_new(void) {
    return calloc(1, sizeof(nt_composer));
}

static void release_slots(nt_composition *file) {
    for (size_t i = 0; i < file->slots.count; i++)
        nt_thread_unref(file->slots.items[i].thread);
    file->slots.count = 0;
    file->unreported = 0;
}

void nt_composer_reset(nt_composer *composer) {
    nt_composition *file = &composer->file;

    release_slots(file);
    free(file->slots.items);
    nt_cast_clear(file);
    nt_dict_deinit(&file->rows);
    nt_dict_deinit(&file->layouts);
    nt_dict_deinit(&file->taken_event_ids);
    nt_writer_deinit(&file->writer);
    free(file->host);
    *file = (nt_composition){0};
    nt_buf_deinit(&composer->row);
    nt_buf_deinit(&composer->payload);
}

void nt_composer_free(nt_composer *composer) {
    if (!composer)
        return;
    nt_composer_reset(composer);
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&composer->own_metadata, entry));)
        nt_metadata_unref(entry->pointer);
    nt_map_deinit(&composer->own_metadata);
    free(composer);
}

static int status_of(const nt_composer *composer) {
    return composer->file.status < 0 ? composer->file.status
                                     : nt_writer_status(&composer->file.writer);
}

static uint64_t size_so_far(const nt_composition *file) {
    return file->writer.flushed + nt_writer_pending(&file->writer);
}

static void begin_window(nt_composer *composer) {
    composer->file.window = ++composer->last_epoch;
    composer->file.window_start = size_so_far(&composer->file);
    composer->file.window_definitions = 0;
}

int nt_composer_begin(nt_composer *composer, const nt_header *header) {
    nt_composition *file = &composer->file;
    const char *host = nt_header_get(header, NT_KEY_HOST);

    nt_composer_reset(composer);
    file->epoch = ++composer->last_epoch;
    file->time = NT_MAX(header->clock.time, 0);
    file->closing_size = FILE_CLOSING_SIZE;
    file->host = strdup(host ? host : "");
    nt_composer_require(composer, file->host);
    nt_writer_begin(&file->writer, header);
    begin_window(composer);
    return status_of(composer);
}

/* Losses that no event has shown yet are reported here. */
static void end_window(nt_composer *composer) {
    nt_composition *file = &composer->file;
    NT_ARRAY(nt_writer_checkpoint) checkpoints = {0};

    for (size_t i = 0; i < file->slots.count; i++) {
        nt_writer_checkpoint checkpoint = {(uint32_t)i + 1, file->slots.items[i].sequence};

        if (file->slots.items[i].unreported)
            nt_composer_require(composer, NT_ARRAY_PUSH(&checkpoints, checkpoint));
    }
    nt_writer_sequence_point(&file->writer, file->time, checkpoints.items, checkpoints.count);
    free(checkpoints.items);
    release_slots(file);
    begin_window(composer);
}

static inline uint32_t thread_index(nt_composer *composer, nt_thread *thread) {
    if (NT_LIKELY(thread->mark.epoch == composer->file.window))
        return thread->mark.id;
    return nt_cast_add_thread(composer, thread);
}

static inline uint32_t metadata_id(nt_composer *composer, nt_metadata *metadata) {
    if (NT_UNLIKELY(metadata->mark.epoch != composer->file.epoch))
        metadata->mark = (nt_mark){composer->file.epoch, nt_kinds_define(composer, metadata)};
    return metadata->mark.id;
}

/* Gives the event its time and sequence number, and writes it. */
static NT_ALWAYS_INLINE void write_event(nt_composition *file, nt_writer_event *event,
                                         const void *payload) {
    if (NT_UNLIKELY(file->status < 0))
        return;

    nt_slot *slot = &file->slots.items[event->capture - 1];
    if (NT_UNLIKELY(slot->unreported)) {
        slot->unreported = false;
        file->unreported--;
    }
    event->sequence = ++slot->sequence;
    event->time = file->time;
    nt_writer_add_event(&file->writer, event, payload);
}

static uint32_t own_thread_index(nt_composer *composer, nt_process *process) {
    nt_thread *thread = nt_process_thread(process, 0);
    uint32_t index = nt_composer_require(composer, thread) ? thread_index(composer, thread) : 0;

    nt_thread_unref(thread);
    return index;
}

void nt_composer_write_own(nt_composer *composer, nt_member *member, nt_metadata *metadata,
                           nt_span payload) {
    nt_writer_event event = {.size = (uint32_t)payload.size};

    event.thread = event.capture = own_thread_index(composer, member->process);
    event.metadata = metadata_id(composer, metadata);
    write_event(&composer->file, &event, payload.data);
}

static void write_scratch(nt_composer *composer, nt_member *member, const nt_map_entry *own) {
    nt_metadata *metadata = own ? own->pointer : NULL;

    if (nt_composer_require(composer, metadata && !composer->payload.failed) && metadata)
        nt_composer_write_own(composer, member, metadata, nt_buf_span(&composer->payload));
    nt_buf_clear(&composer->payload);
}

void nt_composer_write_role(nt_composer *composer, nt_member *member, nt_role role,
                            uint8_t version) {
    nt_map_entry *own = nt_map_insert(&composer->own_metadata, OWN_ROLE_KEY(role, version));

    if (own && !own->pointer)
        own->pointer = nt_role_metadata(role, version);
    write_scratch(composer, member, own);
}

static void write_story(nt_composer *composer, nt_member *member, const nt_story *story) {
    nt_map_entry *own = nt_map_insert(&composer->own_metadata, OWN_STORY_KEY(story->kind));

    if (own && !own->pointer)
        own->pointer = nt_story_metadata(story->kind);
    nt_story_write(&composer->payload, story);
    write_scratch(composer, member, own);
}

int nt_composer_tell(nt_composer *composer, nt_process *process, const nt_story *story) {
    nt_member *member = nt_cast_member(composer, process);

    if (member)
        write_story(composer, member, story);
    return status_of(composer);
}

int nt_composer_introduce(nt_composer *composer, nt_process *process) {
    nt_cast_member(composer, process);
    return status_of(composer);
}

static NT_NOINLINE void lose(nt_composer *composer, nt_thread *thread, uint64_t count) {
    nt_composition *file = &composer->file;

    for (uint32_t index; count && (index = thread_index(composer, thread));) {
        nt_slot *slot = &file->slots.items[index - 1];

        if (slot->sequence >= SEQUENCE_MAX) {
            end_window(composer);
            continue;
        }

        uint32_t step = (uint32_t)NT_MIN(count, SEQUENCE_MAX - slot->sequence);
        slot->sequence += step;
        file->unreported += !slot->unreported;
        slot->unreported = true;
        count -= step;
    }
}

int nt_composer_lose(nt_composer *composer, nt_process *process, uint64_t count) {
    nt_thread *thread = nt_process_thread(process, 0);

    if (nt_composer_require(composer, thread))
        lose(composer, thread, count);
    nt_thread_unref(thread);
    return status_of(composer);
}

static nt_member *member_at(const nt_composition *file, uint32_t thread) {
    return file->slots.items[thread - 1].member;
}

static NT_NOINLINE void define_stack(nt_composer *composer, uint32_t thread, nt_stack *stack) {
    nt_composition *file = &composer->file;
    nt_member *member = member_at(file, thread);

    if (stack->mark.epoch != file->window) {
        stack->mark = (nt_mark){file->window, nt_writer_add_stack(&file->writer, stack)};
        file->window_definitions += stack->count * sizeof(stack->frames[0]);
    }
    stack->named_at = member->process->symbols.revision;
    nt_naming_stack(composer, member, stack);
}

static inline uint32_t stack_id(nt_composer *composer, uint32_t thread, const nt_record *record) {
    nt_stack *stack = record->stack;

    if (NT_UNLIKELY(stack->mark.epoch != composer->file.window ||
                    stack->named_at != nt_record_process(record)->symbols.revision))
        define_stack(composer, thread, stack);
    return stack->mark.id;
}

static void note_late(nt_composer *composer, nt_member *member, int64_t time) {
    nt_cast_reserve_closing(composer, member);
    member->late++;
    member->longest_delay = NT_MAX(member->longest_delay, composer->file.time - time);
    composer->late++;
}

/* For a record that has labels, or is late. */
static NT_NOINLINE uint32_t labels_id(nt_composer *composer, uint32_t thread,
                                      const nt_record *record) {
    nt_composition *file = &composer->file;
    nt_member *member = member_at(file, thread);
    bool late = record->time < file->time;
    bool shareable = !late && member->pid == member->process->identity.pid;

    if (shareable && record->labels->mark.epoch == file->window)
        return record->labels->mark.id;

    nt_labels labels = record->labels ? *record->labels : (nt_labels){0};
    labels.late = late;
    labels.original_time = record->time;
    nt_labels_change_pid(&labels, member->process->identity.pid, member->pid);
    nt_buf_clear(&composer->row);
    nt_labels_write(&composer->row, &labels);

    uint32_t id = 0;
    if (nt_composer_require(composer, !composer->row.failed) && composer->row.size)
        id = nt_writer_add_labels(&file->writer, nt_buf_span(&composer->row));
    if (shareable)
        record->labels->mark = (nt_mark){file->window, id};
    if (late)
        note_late(composer, member, record->time);
    return id;
}

static NT_ALWAYS_INLINE void add_event(nt_composer *composer, const nt_record *record) {
    nt_composition *file = &composer->file;
    nt_writer_event event = {0};

    event.thread = event.capture = thread_index(composer, record->thread);
    if (record->capture != record->thread)
        event.capture = thread_index(composer, record->capture);
    if (NT_UNLIKELY(file->status < 0))
        return;
    event.metadata = metadata_id(composer, record->metadata);
    if (record->stack)
        event.stack = stack_id(composer, event.thread, record);
    if (record->labels || NT_UNLIKELY(record->time < file->time))
        event.labels = labels_id(composer, event.thread, record);
    event.processor = record->processor;
    event.size = record->size;
    write_event(file, &event, record->payload);
}

static void add_story(nt_composer *composer, const nt_record *record) {
    add_event(composer, record);
}

static void finish_member(nt_composer *composer, nt_member *member) {
    nt_naming_finish(composer, member);
    if (member->late)
        write_story(composer, member,
                    &(nt_story){.kind = NT_STORY_LATE,
                                .count = (int64_t)member->late,
                                .delay = member->longest_delay});
    member->late = 0;
    member->longest_delay = 0;
    composer->file.closing_size -= member->closing_size;
    member->closing_size = 0;
}

/*
 * A file may outlast thousands of short-lived processes, so one that has been detached is finished
 * at once and let go, with its method table.
 */
static void dismiss(nt_composer *composer, nt_process *process) {
    nt_composition *file = &composer->file;
    nt_member *member = nt_cast_find(composer, process);

    if (!member)
        return;
    finish_member(composer, member);
    for (size_t i = 0; i < file->slots.count; i++) {
        nt_slot *slot = &file->slots.items[i];

        if (slot->member == member && slot->thread) {
            slot->thread->mark.epoch = 0;
            nt_thread_unref(slot->thread);
            slot->thread = NULL;
        }
    }
    nt_process_unref(member->process);
    member->process = NULL;
}

/* Returns false if nothing more is to be written for the record. */
static NT_NOINLINE bool wants_known_event(nt_composer *composer, const nt_record *record) {
    nt_process *process = nt_record_process(record);
    bool story = nt_record_is_story(record);
    nt_role role = nt_role_of(record->metadata);

    if (role == NT_ROLE_PROCESS_INFO || role == NT_ROLE_RUNTIME_INFO ||
        (story && nt_process_is_standing(process, record->metadata, nt_record_payload(record)))) {
        nt_cast_member(composer, process);
        return false;
    }
    if (nt_role_is_bookkeeping(role))
        return false;
    if (!story || record->metadata->event_id != NT_STORY_DETACH)
        return true;
    add_story(composer, record);
    dismiss(composer, process);
    return false;
}

int nt_composer_add(nt_composer *composer, const nt_record *record) {
    nt_composition *file = &composer->file;

    file->time = NT_MAX(file->time, record->time);
    if (NT_UNLIKELY(!record->metadata))
        lose(composer, record->capture, record->lost);
    else if (record->metadata->known_provider == NT_PROVIDER_OTHER ||
             wants_known_event(composer, record))
        add_event(composer, record);
    return file->status;
}

/* It is written even if it stands: by now the merger has taken it in, but the file may not have. */
int nt_composer_retell(nt_composer *composer, const nt_record *record) {
    nt_process *process = nt_record_process(record);

    composer->file.time = NT_MAX(composer->file.time, record->time);
    add_story(composer, record);
    if (record->metadata->event_id == NT_STORY_DETACH && !process->standing.count)
        dismiss(composer, process);
    return status_of(composer);
}

bool nt_composer_holds(const nt_composer *composer, const nt_process *process) {
    return nt_cast_find(composer, process) != NULL;
}

int nt_composer_catch_up(nt_composer *composer, nt_process *process) {
    nt_member *member = nt_cast_find(composer, process);

    if (member)
        nt_naming_catch_up(composer, member, false);
    return status_of(composer);
}

bool nt_composer_empty(const nt_composer *composer) {
    return composer->file.members.count == 0;
}

size_t nt_composer_buffered(const nt_composer *composer) {
    return composer->file.writer.out.size + nt_writer_pending(&composer->file.writer);
}

uint64_t nt_composer_size(const nt_composer *composer) {
    const nt_composition *file = &composer->file;
    return size_so_far(file) + file->closing_size + file->unreported * CHECKPOINT_SIZE;
}

uint64_t nt_composer_late(const nt_composer *composer) {
    return composer->late;
}

nt_buf *nt_composer_flush(nt_composer *composer) {
    nt_composition *file = &composer->file;
    uint64_t window_size = size_so_far(file) - file->window_start;

    if (file->slots.count && (file->unreported || window_size >= WINDOW_SIZE_MAX ||
                              (window_size >= WINDOW_SIZE_MIN &&
                               window_size >= file->window_definitions * WINDOW_DEFINITIONS_SHARE)))
        end_window(composer);
    nt_writer_seal(&file->writer);
    return status_of(composer) < 0 ? NULL : &file->writer.out;
}

int nt_composer_end(nt_composer *composer) {
    nt_composition *file = &composer->file;

    for (nt_member *member = NULL; (member = nt_dict_next(&file->members, member));)
        if (member->process)
            finish_member(composer, member);
    end_window(composer);
    nt_writer_end(&file->writer);
    file->closing_size = 0;
    return status_of(composer);
}
