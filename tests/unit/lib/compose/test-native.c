#include "lib/decode/ids.h"
#include "lib/runtime/universal.h"
#include "tests/unit/lib/merge/rig.h"
#include "tests/unit/test.h"

#define LIBRARY 0x10000
#define KERNEL UINT64_C(0xffffffff81000000)

/* The daemon's side: two processes, whose samples come from a source of their own. */
struct scene {
    rig rig;
    nt_process *shop, *job;
    nt_source source;
    nt_metadata *metadata;
    int64_t now;
    nt_buf script;
};

static void begin(struct scene *it) {
    *it = (struct scene){.metadata = nt_cpu_sample_metadata()};
    rig_init(&it->rig);
    it->shop = rig_process(&it->rig, 100, 1, "Shop");
    it->job = rig_process(&it->rig, 200, 1, "Job");
    it->source = nt_merger_source(&it->rig.merger);
}

static void end(struct scene *it) {
    nt_metadata_unref(it->metadata);
    nt_buf_deinit(&it->script);
    rig_deinit(&it->rig);
}

static void map(nt_process *process, uint64_t start, const char *path, nt_span build_id) {
    CHECK_INT(nt_symbols_add_mapping(&process->symbols, start, start + 0x1000, 0, nt_span_of(path),
                                     build_id),
              0);
}

static void name(nt_process *process, uint64_t start, const char *function) {
    CHECK_INT(nt_symbols_add_native(&process->symbols, start, start + 16, nt_span_of(function)), 0);
}

static void sample(struct scene *it, nt_process *process, uint64_t address) {
    NT_CLEANUP(nt_buf_deinit) nt_buf payload = {0};
    nt_thread *thread = nt_process_thread(process, process->identity.pid + 1);
    nt_stack *stack = nt_stack_new(2);

    stack->frames[0] = address;
    stack->frames[1] = NT_ADDRESS_CUT;
    nt_cpu_sample_write(&payload, 53);
    CHECK_INT(nt_source_push(&it->source, &(nt_record){.time = ++it->now,
                                                       .metadata = it->metadata,
                                                       .thread = thread,
                                                       .capture = thread,
                                                       .stack = stack,
                                                       .payload = payload.data,
                                                       .size = (uint32_t)payload.size}),
              0);
    nt_stack_unref(stack);
    nt_thread_unref(thread);
    rig_release(&it->rig, it->now);
}

static void describe_mapping(nt_buf *out, nt_span payload) {
    NT_CLEANUP(nt_buf_deinit) nt_buf whole = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf texts = {0};
    nt_mapping mapping;

    CHECK(nt_mapping_event_complete(&whole, payload, &(nt_dict){0}));
    CHECK_INT(nt_mapping_event_read(nt_buf_span(&whole), &texts, &mapping), 0);
    nt_buf_printf(out, " %s=%d", mapping.path, (int)mapping.id);
}

/* The last file in short: "build a.so=2 f@2 *" is metadata, a mapping, its symbol and a sample. */
static const char *script(struct scene *it) {
    nt_buf *out = &it->script;

    nt_buf_clear(out);
    for (size_t i = 0; i < it->rig.last.events.count; i++) {
        const heard_event *event = &it->rig.last.events.items[i];
        nt_role role = nt_role_of(event->metadata);
        nt_span payload = nt_buf_span(&event->payload);
        nt_symbol_event symbol;

        if (role == NT_ROLE_MAPPING_METADATA)
            nt_buf_put_text(out, " build");
        else if (role == NT_ROLE_MAPPING)
            describe_mapping(out, payload);
        else if (role == NT_ROLE_SYMBOL && nt_symbol_event_read(payload, &symbol))
            nt_buf_printf(out, " %.*s@%d", (int)symbol.name.size, symbol.name.data,
                          (int)symbol.mapping_id);
        else if (nt_cpu_sample_time(event->metadata, payload) == 53 * NT_MILLISECOND &&
                 event->stack)
            nt_buf_put_text(out, " *");
    }
    return nt_buf_text(out) + (out->size > 0);
}

static const char *rotate(struct scene *it) {
    rig_rotate(&it->rig, it->now);
    return script(it);
}

static const char *merge(struct scene *it, size_t count) {
    rig_merge(&it->rig, it->rig.files.items, count);
    return script(it);
}

TEST(native, each_file_names_what_its_samples_touch_and_a_merge_renumbers_it) {
    NT_CLEANUP(end) struct scene it;

    begin(&it);
    map(it.shop, LIBRARY, "a.so", BYTES("\1\2"));
    map(it.shop, 2 * LIBRARY, "unused.so", BYTES("\3"));
    name(it.shop, LIBRARY, "f");
    name(it.shop, LIBRARY + 16, "g");
    sample(&it, it.shop, LIBRARY);
    sample(&it, it.shop, LIBRARY + 1);
    CHECK_TEXT(rotate(&it), "build a.so=2 f@2 * *");
    sample(&it, it.shop, LIBRARY + 16);
    sample(&it, it.shop, LIBRARY);
    CHECK_TEXT(rotate(&it), "build a.so=2 g@2 * f@2 *");
    CHECK_TEXT(merge(&it, 2), "build a.so=2 f@2 * * g@2 * *");
}

TEST(native, each_process_names_the_kernel_for_itself) {
    NT_CLEANUP(end) struct scene it;

    begin(&it);
    for (size_t i = 0; i < 2; i++) {
        nt_process *process = i ? it.job : it.shop;

        map(process, KERNEL, "vmlinux", BYTES("\1"));
        name(process, KERNEL, "k");
        sample(&it, process, KERNEL);
    }
    CHECK_TEXT(rotate(&it), "build vmlinux=2 k@2 * vmlinux=4 k@4 *");
    CHECK_INT(heard_find(&it.rig.last, NT_NAME_UNIVERSAL_SYSTEM, 4, 1)->pid, 200);
}

TEST(native, a_name_that_comes_late_follows_and_a_merge_puts_it_first) {
    NT_CLEANUP(end) struct scene it;

    begin(&it);
    sample(&it, it.shop, LIBRARY);
    map(it.shop, LIBRARY, "a.so", (nt_span){0});
    name(it.shop, LIBRARY, "f");

    /* Even the file's first part had an event of Universal.System, which PerfView looks for. */
    CHECK_TEXT(rotate(&it), "* build a.so=2 f@2");
    CHECK_TEXT(merge(&it, 1), "a.so=1 f@1 *");
}

TEST(native, a_library_in_the_place_of_another_gets_none_of_its_names) {
    static const char expected[] = "a.so=1 f@1 * b.so=3 * g@3 * a.so=5 f@5 * *";
    NT_CLEANUP(end) struct scene it;

    begin(&it);
    map(it.shop, LIBRARY, "a.so", (nt_span){0});
    name(it.shop, LIBRARY, "f");
    sample(&it, it.shop, LIBRARY);
    map(it.shop, LIBRARY, "b.so", (nt_span){0});
    name(it.shop, LIBRARY + 32, "g");
    sample(&it, it.shop, LIBRARY);
    sample(&it, it.shop, LIBRARY + 32);
    map(it.shop, LIBRARY, "a.so", (nt_span){0});
    name(it.shop, LIBRARY, "f");
    sample(&it, it.shop, LIBRARY);
    sample(&it, it.shop, LIBRARY + 32);
    CHECK_TEXT(rotate(&it), expected);
    CHECK_TEXT(merge(&it, 1), expected);
}

TEST(native, names_that_were_forgotten_and_added_again_are_written_once) {
    NT_CLEANUP(end) struct scene it;

    begin(&it);
    for (size_t i = 0; i < 2; i++) {
        nt_symbols_forget(&it.shop->symbols);
        map(it.shop, LIBRARY, "a.so", (nt_span){0});
        name(it.shop, LIBRARY, "f");
        name(it.shop, 2 * LIBRARY, "stub");
        sample(&it, it.shop, LIBRARY);
        sample(&it, it.shop, 2 * LIBRARY);
    }
    CHECK_TEXT(rotate(&it), "a.so=1 f@1 * [anonymous]=3 stub@3 * * *");
}

static void compile(struct scene *it, uint64_t start, const char *method) {
    nt_method added = {.start = start, .size = 16};

    added.name =
        nt_method_name_intern_utf8(&it->rig.merger.names, (nt_span[3]){[1] = nt_span_of(method)});
    CHECK_INT(nt_symbols_add(&it->shop->symbols, &added), 0);
    nt_method_name_unref(added.name);
}

TEST(native, sampled_methods_are_closed_only_where_an_address_is_reused) {
    NT_CLEANUP(end) struct scene it;

    begin(&it);
    compile(&it, LIBRARY, "Old");
    sample(&it, it.shop, LIBRARY);
    rotate(&it);
    CHECK_INT(heard_count(&it.rig.last, NT_NAME_RUNDOWN, NT_DC_METHOD_START_VERBOSE), 1);
    CHECK_INT(heard_count(&it.rig.last, NT_NAME_RUNDOWN, NT_DC_METHOD_STOP_VERBOSE), 0);
    sample(&it, it.shop, LIBRARY);
    compile(&it, LIBRARY, "New");
    sample(&it, it.shop, LIBRARY);
    rotate(&it);
    CHECK_INT(heard_count(&it.rig.last, NT_NAME_RUNDOWN, NT_DC_METHOD_STOP_VERBOSE), 2);
}

TEST(native, a_sample_with_a_known_stack_takes_a_few_bytes) {
    NT_CLEANUP(end) struct scene it;

    begin(&it);
    for (size_t i = 0; i < 1000; i++) {
        it.now += 53 * NT_MILLISECOND;
        sample(&it, it.shop, LIBRARY + i % 10);
    }
    rotate(&it);
    CHECK(it.rig.files.items[0].size < 1000 * 8);
}

TEST(native, a_merge_that_runs_out_of_memory_says_so) {
    NT_CLEANUP(end) struct scene it;
    int r = -ENOMEM;

    begin(&it);
    map(it.shop, LIBRARY, "a.so", BYTES("\1"));
    name(it.shop, LIBRARY, "f");
    name(it.shop, 2 * LIBRARY, "void [Shop] Cart::Add()[Tier0]");
    sample(&it, it.shop, LIBRARY);
    sample(&it, it.shop, 2 * LIBRARY);
    rotate(&it);
    for (long allowed = 0; r == -ENOMEM; allowed++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf merged = {0};

        r = rig_try_merge(it.rig.files.items, 1, allowed, &merged);
        test_fail_allocation_after(-1);
    }
    CHECK_INT(r, 0);
}

TEST(native, a_live_stream_cannot_speak_for_the_kernel) {
    static const stream_type types[] = {
        {.id = RIG_FREE_ID, .provider = "universal.system", .event_id = 3},
        {.id = RIG_FREE_ID, .provider = NT_NAME_UNIVERSAL_EVENTS, .name = NT_NAME_CPU_SAMPLE},
    };

    for (size_t i = 0; i < NT_COUNT(types); i++) {
        NT_CLEANUP(stream_deinit) stream liar = {0};
        NT_CLEANUP(end) struct scene it;

        begin(&it);
        rig_stream_begin(&liar);
        stream_define(&liar, types[i]);
        stream_add(&liar, (stream_event){.metadata = RIG_FREE_ID, .thread = 1, .ticks = 1});

        nt_stream_source *source =
            rig_source(&it.rig, (nt_stream_source_options){.process = it.shop});
        CHECK_INT(rig_send(&it.rig, source, &liar), -EPERM);
        CHECK_CONTAINS(it.rig.error.message, "poses as the provider Universal.");
    }
}
