/*
 * A valid file of CPU samples, mappings and symbols, whose payloads are any bytes. Each event is a
 * byte for its kind and process, a byte for its size, and then its payload or its stack.
 */
#include "lib/analysis/stacks.h"
#include "lib/base/text.h"
#include "lib/decode/ids.h"
#include "lib/nettrace/metadata-codec.h"
#include "lib/nettrace/writer.h"
#include "lib/runtime/universal.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/trace.h"

#define PROCESSES 2
#define KIND_SAMPLE (NT_UNIVERSAL_MAPPING_METADATA + 1)
#define KIND_EXCEPTION (KIND_SAMPLE + 1)
#define KINDS (KIND_EXCEPTION + 1)

static nt_metadata *metadata_of(uint32_t kind) {
    if (kind == KIND_EXCEPTION)
        return nt_metadata_new(NT_NAME_RUNTIME, NT_CLR_EXCEPTION_THROWN, "Unknown(80)",
                               (nt_fields){0});
    return kind == KIND_SAMPLE ? nt_cpu_sample_metadata() : nt_universal_metadata(kind);
}

/* Addresses are varuints here as in the payloads, so that a fuzzer can copy them. */
static uint32_t add_stack(nt_writer *writer, nt_cursor in) {
    nt_stack *stack = nt_stack_new(nt_cursor_left(&in));

    REQUIRE(stack);
    for (stack->count = 0; nt_cursor_left(&in);)
        stack->frames[stack->count++] = nt_cursor_varuint(&in);

    uint32_t id = nt_writer_add_stack(writer, stack);
    nt_stack_unref(stack);
    return id;
}

static void write_file(nt_writer *writer, nt_cursor in) {
    NT_CLEANUP(nt_buf_deinit) nt_buf row = {0};
    uint32_t sequences[PROCESSES] = {0};

    nt_writer_begin(writer, &(nt_header){.pointer_size = sizeof(uint64_t)});
    for (uint32_t kind = 0; kind < KINDS; kind++) {
        nt_metadata *metadata = metadata_of(kind);

        REQUIRE(metadata);
        nt_buf_clear(&row);
        nt_metadata_write_v6(&row, metadata, metadata->event_id);
        nt_writer_add_metadata(writer, nt_buf_span(&row));
        nt_metadata_unref(metadata);
    }
    for (uint8_t pid = 1; pid <= PROCESSES; pid++)
        nt_writer_add_thread(
            writer, (nt_span){(uint8_t[]){NT_THREAD_INFO_PID, pid, NT_THREAD_INFO_TID, pid}, 4});
    for (int64_t time = 1; nt_cursor_left(&in); time++) {
        uint32_t head = nt_cursor_u8(&in), kind = head % KINDS, process = head / KINDS % PROCESSES;
        size_t size = nt_cursor_u8(&in);
        nt_span body = nt_cursor_take(&in, NT_MIN(size, nt_cursor_left(&in)));
        nt_writer_event event = {.time = time * NT_MILLISECOND,
                                 .metadata = kind + 1,
                                 .thread = process + 1,
                                 .capture = process + 1,
                                 .sequence = ++sequences[process],
                                 .size = (uint32_t)body.size};

        if (kind >= KIND_SAMPLE)
            event.stack = add_stack(writer, nt_cursor_over(body.data, body.size));
        nt_writer_add_event(writer, &event, body.data);
    }
    nt_writer_end(writer);
    REQUIRE(nt_writer_status(writer) == 0);
}

static void check_tables(const nt_symbols *symbols) {
    uint64_t end = 0;

    for (const nt_method *each = NULL; (each = nt_method_table_next(&symbols->methods, each));) {
        REQUIRE(each->start >= end && each->start + each->size > each->start);
        end = each->start + each->size;
    }
    end = 0;
    for (size_t i = 0; i < symbols->mappings.sorted.count; i++) {
        const nt_mapping *each = &symbols->mappings.sorted.items[i];

        REQUIRE(each->start >= end && each->end > each->start);
        end = each->end;
    }
}

static void require_clean(nt_span text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf cleaned = {0};

    nt_text_clean(&cleaned, text);
    REQUIRE(nt_span_equal(nt_buf_span(&cleaned), text));
}

struct run {
    trace_output output;
    nt_stacks stacks;
};

static int take(void *context, const nt_record *record, nt_error *error) {
    const nt_process *process = nt_record_process(record);
    NT_CLEANUP(nt_buf_deinit) nt_buf names = {0};
    struct run *run = context;

    check_tables(&process->symbols);
    for (size_t i = 0; i < nt_stack_depth(&process->symbols, record->stack); i++)
        nt_symbols_put_frame(&names, &process->symbols, record->stack, i);
    require_clean(nt_buf_span(&names));
    require_clean(nt_span_of(nt_process_name(process)));
    REQUIRE(nt_stacks_name(&run->stacks, process, record->stack));
    if (nt_record_is_cpu_sample(record))
        REQUIRE(nt_cpu_sample_time(record->metadata, nt_record_payload(record)) >= 0);
    return trace_output_take(&run->output, record, error);
}

FUZZ(universal) {
    NT_CLEANUP(nt_writer_deinit) nt_writer writer = {0};
    struct run run = {.stacks.fold = true};
    nt_reader *reader;
    nt_error error;

    write_file(&writer, nt_cursor_over(input.data, input.size));

    const nt_paths paths = {.items = (char *[]){fuzz_file(nt_buf_span(&writer.out))}, .count = 1};
    REQUIRE_OK(nt_reader_open(&reader, &paths, &(nt_reader_options){0}, &error), &error);
    trace_output_init(&run.output, nt_reader_header(reader));
    REQUIRE_OK(nt_reader_run(reader, (nt_consumer){take, &run}, &error), &error);
    REQUIRE(!nt_reader_damaged(reader));
    trace_output_finish(&run.output);
    nt_stacks_deinit(&run.stacks);
    nt_reader_free(reader);

    /* One format for each input keeps the runs short. */
    const nt_export_format *format = nt_export_formats;
    for (size_t i = input.size % 16; i > 0; i--)
        format = format[1].name ? format + 1 : nt_export_formats;
    trace_export(&paths, format, NT_WEIGHT_DEFAULT);
}
