#include "tests/unit/lib/merge/rig.h"
#include "tests/unit/lib/runtime/code.h"
#include "tests/unit/test.h"

/* One process, with a session for events and one for names. */
struct scene {
    rig rig;
    nt_process *process;
    stream events, names;
    int64_t now;
    uint32_t stacks;
    nt_buf payload, script;
};

static void begin(struct scene *it, const char *name) {
    *it = (struct scene){0};
    rig_init(&it->rig);
    it->process = rig_process(&it->rig, 100, 1, name);
    rig_source(&it->rig, (nt_stream_source_options){.process = it->process});
    rig_source(&it->rig,
               (nt_stream_source_options){.process = it->process, .purpose = NT_STREAM_NAMES});
    rig_stream_begin(&it->events);
    rig_stream_begin(&it->names);
}

static void end(struct scene *it) {
    stream_deinit(&it->events);
    stream_deinit(&it->names);
    nt_buf_deinit(&it->payload);
    nt_buf_deinit(&it->script);
    rig_deinit(&it->rig);
}

static void add(struct scene *it, stream *to, uint32_t metadata, nt_span payload) {
    stream_add(to, (stream_event){
                       .metadata = metadata, .thread = 1, .ticks = ++it->now, .payload = payload});
}

static void load(struct scene *it, uint64_t start, const char *name) {
    add(it, &it->names, RIG_LOAD, code_method(&it->payload, start, 100, name));
}

static void use_stack(struct scene *it, uint32_t stack) {
    stream_add(
        &it->events,
        (stream_event){.metadata = RIG_EVENT, .thread = 1, .ticks = ++it->now, .stack = stack});
}

static void use(struct scene *it, uint64_t address) {
    stream_stack(&it->events, ++it->stacks, &address, 1);
    use_stack(it, it->stacks);
}

static void deliver(struct scene *it) {
    CHECK_INT(rig_send(&it->rig, it->rig.sources.items[0], &it->events), 0);
    CHECK_INT(rig_send(&it->rig, it->rig.sources.items[1], &it->names), 0);
    rig_release(&it->rig, it->now);
}

static void describe_method(nt_buf *out, const heard_event *event, nt_role role) {
    NT_CLEANUP(nt_name_pool_deinit) nt_name_pool pool = {0};
    nt_method method;

    CHECK_INT(nt_method_event_read(nt_buf_span(&event->payload), &pool, &method), 0);
    CHECK(role != NT_ROLE_METHOD_START || (method.flags & NT_METHOD_JITTED));
    nt_buf_printf(out, " %c%s", role == NT_ROLE_METHOD_START ? '+' : '-',
                  nt_method_name_parts(method.name).name);
    if (method.flags & NT_METHOD_INFERRED)
        nt_buf_printf(out, "?%u", method.size);
    nt_method_name_unref(method.name);
}

static void describe_location(nt_buf *out, const heard_event *event) {
    nt_location_key key;
    uint32_t line;
    nt_span file;

    CHECK(nt_location_event_read(nt_buf_span(&event->payload), &key, &line, &file));
    nt_buf_printf(out, " line%u", line);
}

/* The last file in short: "+Buy module 1010 -Buy" is a start, a module, an event and an end. */
static const char *script(struct scene *it) {
    nt_buf_clear(&it->script);
    for (size_t i = 0; i < it->rig.last.events.count; i++) {
        const heard_event *event = &it->rig.last.events.items[i];
        nt_role role = nt_role_of(event->metadata);

        if (role == NT_ROLE_METHOD_START || role == NT_ROLE_METHOD_END)
            describe_method(&it->script, event, role);
        else if (role == NT_ROLE_MODULE_RUNDOWN)
            nt_buf_put_text(&it->script, " module");
        else if (role == NT_ROLE_METHOD_LOCATION)
            describe_location(&it->script, event);
        else if (event->stack)
            nt_buf_printf(&it->script, " %llu", (unsigned long long)event->stack->frames[0]);
    }
    return nt_buf_text(&it->script) + (it->script.size > 0);
}

static const char *rotate(struct scene *it) {
    deliver(it);
    rig_rotate(&it->rig, it->now);
    return script(it);
}

TEST(naming, each_file_names_only_what_its_stacks_touch_ahead_of_use) {
    NT_CLEANUP(end) struct scene it;

    begin(&it, "App");
    add(&it, &it.names, RIG_RUNDOWN_MODULE, code_module(&it.payload, "Shop.dll"));
    load(&it, 1000, "Buy");
    load(&it, 2000, "Sell");
    load(&it, 3000, "Unused");
    use(&it, 1010);
    use(&it, 1020);
    use(&it, 2010);
    CHECK_TEXT(rotate(&it), "+Buy module 1010 1020 +Sell 2010 -Buy -Sell");
    CHECK_INT(heard_count(&it.rig.last, NT_NAME_RUNTIME, 0), 0);
    use_stack(&it, 3);
    CHECK_TEXT(rotate(&it), "+Sell module 2010 -Sell");
    rig_merge(&it.rig, it.rig.files.items, 2);
    CHECK_TEXT(script(&it), "+Buy module 1010 1020 +Sell 2010 2010 -Buy -Sell");
}

TEST(naming, a_method_is_closed_before_its_address_is_reused) {
    NT_CLEANUP(end) struct scene it;

    begin(&it, "App");
    load(&it, 1000, "Old");
    use(&it, 1010);
    add(&it, &it.names, RIG_UNLOAD, code_method(&it.payload, 1000, 100, "Old"));
    load(&it, 1000, "New");
    use_stack(&it, 1);
    CHECK_TEXT(rotate(&it), "+Old 1010 -Old +New 1010 -New");
    rig_merge(&it.rig, it.rig.files.items, 1);
    CHECK_TEXT(script(&it), "+Old 1010 -Old +New 1010 -New");
}

TEST(naming, an_address_is_named_late_if_its_name_comes_late) {
    NT_CLEANUP(stream_deinit) stream rundown = {0};
    NT_CLEANUP(end) struct scene it;

    begin(&it, "App");
    use(&it, 1010);
    deliver(&it);
    use(&it, 2010);
    rig_stream_begin(&rundown);
    add(&it, &rundown, RIG_RUNDOWN_METHOD, code_method(&it.payload, 1000, 100, "Found"));
    add(&it, &rundown, RIG_RUNDOWN_METHOD, code_method(&it.payload, 2000, 100, "Queued"));
    rig_source(&it.rig,
               (nt_stream_source_options){.process = it.process, .purpose = NT_STREAM_RUNDOWN});
    CHECK_INT(rig_send(&it.rig, it.rig.sources.items[2], &rundown), 0);
    CHECK_INT(nt_composer_catch_up(it.rig.composer, it.process), 0);
    CHECK_TEXT(rotate(&it), "1010 +Found +Queued 2010 -Found -Queued");
}

static void load_inferred(struct scene *it, uint32_t size) {
    nt_span payload = code_method(&it->payload, 1000, size, "Guess");

    nt_buf_patch(&it->payload, 32, &(uint32_t){NT_METHOD_INFERRED}, sizeof(uint32_t));
    add(it, &it->names, RIG_LOAD, payload);
}

TEST(naming, a_merge_keeps_the_inferred_names_of_stored_files_and_their_mark) {
    NT_CLEANUP(end) struct scene it;

    begin(&it, "App");
    load_inferred(&it, 40);
    use(&it, 1039);
    use(&it, 500);
    CHECK_TEXT(rotate(&it), "+Guess?40 1039 500 -Guess?40");
    load_inferred(&it, 60);
    use(&it, 1059);
    CHECK_TEXT(rotate(&it), "+Guess?60 1059 -Guess?60");
    rig_merge(&it.rig, it.rig.files.items, 2);
    CHECK_TEXT(script(&it), "+Guess?60 1039 500 1059 -Guess?60");
}

TEST(naming, a_merge_moves_a_final_rundown_ahead_of_the_stacks) {
    NT_CLEANUP(end) struct scene it;

    begin(&it, "App");
    use(&it, 1010);
    add(&it, &it.events, RIG_UNLOAD, code_method(&it.payload, 1000, 100, "Gone"));
    add(&it, &it.events, RIG_LOAD, code_method(&it.payload, 1000, 100, "Last"));
    use(&it, 1020);
    use(&it, 2010);
    add(&it, &it.events, RIG_RUNDOWN_METHOD, code_method(&it.payload, 1000, 100, "Last"));
    add(&it, &it.events, RIG_RUNDOWN_METHOD, code_method(&it.payload, 2000, 100, "Early"));
    add(&it, &it.events, RIG_RUNDOWN_METHOD, code_method(&it.payload, 3000, 100, "Unused"));
    add(&it, &it.events, RIG_RUNDOWN_MODULE, code_module(&it.payload, "Shop.dll"));
    stream_end(&it.events);
    rig_merge(&it.rig, &it.events.bytes, 1);
    CHECK_TEXT(script(&it), "+Gone module 1010 -Gone +Last 1020 +Early 2010 -Last -Early");
    CHECK_INT(heard_count(&it.rig.last, NT_NAME_RUNTIME, 143), 1);
}

static void act_at_random(struct scene *it, uint64_t *seed, const char *long_name) {
    const char *name =
        long_name + strlen(long_name) - test_random(seed, test_random(seed, 4) ? 20 : 3000);
    uint64_t start = 1000 + test_random(seed, 20) * 70;

    switch (test_random(seed, 8)) {
    case 0:
        load(it, start, name);
        break;
    case 1:
        load(it, start * 100, name);
        break;
    case 2:
        add(it, &it->names, RIG_RUNDOWN_MODULE, code_module(&it->payload, name));
        break;
    case 3:
        stream_add(&it->events,
                   (stream_event){.metadata = RIG_EVENT, .thread = start, .ticks = 0, .lost = 1});
        break;
    case 4:
        deliver(it);
        rig_flush(&it->rig);
        break;
    default:
        use(it, (test_random(seed, 2) ? start : start * 100) + test_random(seed, 100));
    }
}

/* rig_rotate() compares the estimate with the file. */
TEST(composer, the_size_estimate_is_never_below_the_size) {
    char long_name[3001] = {0};

    memset(long_name, 'n', sizeof(long_name) - 1);
    for (uint64_t round = 0; round < 300; round++) {
        NT_CLEANUP(end) struct scene it;
        uint64_t seed = round;

        begin(&it, round % 2 ? "App" : long_name);
        for (int file = 0; file < 3; file++) {
            use(&it, 1);
            for (uint64_t steps = test_random(&seed, 30); steps; steps--)
                act_at_random(&it, &seed, long_name);
            deliver(&it);
            CHECK_INT(nt_composer_catch_up(it.rig.composer, it.process), 0);
            rig_rotate(&it.rig, it.now);
        }
    }
}

/* A little of everything that allocates. */
static void act(struct scene *it) {
    add(it, &it->events, RIG_RUNDOWN_MODULE, code_module(&it->payload, "Shop.dll"));
    add(it, &it->events, RIG_LOAD, code_method(&it->payload, 1000, 100, "Old"));
    use(it, 1010);
    add(it, &it->events, RIG_LOAD, code_method(&it->payload, 1000, 100, "New"));
    use(it, 1010);
    use(it, 9010);
    add(it, &it->events, RIG_LOAD, code_method(&it->payload, 9000, 100, "Late"));
    add(it, &it->events, RIG_EXCEPTION, BYTES("T\0\0\0m\0\0\0ADDRrsltflid"));
    add(it, &it->events, RIG_PROCESS_INFO, BYTES("a\0 \0b\0\0\0o\0\0\0x\0\0\0"));
    stream_add(&it->events,
               (stream_event){.metadata = RIG_EVENT, .thread = 2, .lost = 5, .activity = {{1}}});
    stream_lose(&it->events, 3, 2);
    stream_sequence_point(&it->events, it->now, 0);
    stream_end(&it->events);
}

static int record_once(struct scene *it, nt_buf *file) {
    const nt_stream_source_options options = {.process = it->process,
                                              .drop_exception_messages = true};
    const nt_recorder_event attach = {.kind = NT_RECORDER_ATTACH};
    nt_merger *merger = &it->rig.merger;
    nt_stream_source *source = nt_stream_source_new(merger, &options);
    int r = source ? nt_composer_begin(it->rig.composer,
                                       &(nt_header){.pointer_size = 8, .clock.time = 3})
                   : -ENOMEM;

    if (r == 0)
        r = nt_merger_emit(merger, it->process, 0, &attach);
    if (r == 0)
        r = nt_stream_source_feed(source, it->events.bytes.data, it->events.bytes.size, NULL);
    nt_stream_source_free(source);
    if (r == 0)
        r = nt_merger_release(merger, NT_TIME_MAX, NULL);
    if (r == 0)
        r = nt_composer_end(it->rig.composer);

    nt_buf *blocks = r == 0 ? nt_composer_flush(it->rig.composer) : NULL;
    return blocks ? nt_buf_drain(blocks, nt_buf_sink(file)) : r ?: -ENOMEM;
}

TEST(composer, a_failed_allocation_spoils_at_most_one_file) {
    NT_CLEANUP(nt_buf_deinit) nt_buf expected = {0};
    bool failed = true;

    for (long successes = -1; failed || !successes; successes++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
        NT_CLEANUP(end) struct scene it;

        begin(&it, "App");
        it.process->identity.pid = 200;
        act(&it);
        test_fail_allocation_after(successes);

        int r = record_once(&it, successes < 0 ? &expected : &file);
        failed = test_allocation_failed();
        test_fail_allocation_after(-1);
        CHECK(r == 0 || (r == -ENOMEM && failed));
        if (r == 0 && successes >= 0)
            CHECK_BYTES(nt_buf_span(&file), nt_buf_span(&expected));
        nt_buf_clear(&file);
        CHECK_INT(record_once(&it, &file), 0);
        heard_valid(&it.rig.last, nt_buf_span(&file));
    }
}

TEST(composer, a_merge_reports_any_failed_allocation) {
    NT_CLEANUP(end) struct scene it;
    bool failed = true;

    begin(&it, "App");
    rig_emit(&it.rig, it.process, 0, (nt_recorder_event){.kind = NT_RECORDER_ATTACH});
    rig_rotate(&it.rig, 5);
    act(&it);
    rotate(&it);

    const nt_buf files[] = {it.rig.files.items[0], it.rig.files.items[1], it.events.bytes};
    rig_merge(&it.rig, files, NT_COUNT(files));
    for (long successes = 0; failed; successes++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf merged = {0};
        int r = rig_try_merge(files, NT_COUNT(files), successes, &merged);

        failed = test_allocation_failed();
        test_fail_allocation_after(-1);
        CHECK_INT(r, failed ? -ENOMEM : 0);
    }
}

static void locate(struct scene *it, uint8_t build, uint32_t line) {
    nt_metadata *metadata = nt_role_metadata(NT_ROLE_METHOD_LOCATION, 0);

    CHECK_INT(nt_symbols_apply(&it->process->symbols, metadata,
                               code_location(&it->payload, build, 0, line)),
              0);
    nt_metadata_unref(metadata);
}

TEST(naming, each_file_has_a_location_once_even_if_it_comes_late) {
    NT_CLEANUP(end) struct scene it;

    begin(&it, "App");
    add(&it, &it.names, RIG_RUNDOWN_MODULE, code_built_module(&it.payload, "Shop.dll", 1));
    load(&it, 1000, "Buy");
    load(&it, 2000, "Buy");
    use(&it, 1010);
    deliver(&it);
    locate(&it, 1, 12);
    CHECK_TEXT(rotate(&it), "+Buy module 1010 line12 -Buy");
    use(&it, 1010);
    use(&it, 2010);
    CHECK_TEXT(rotate(&it), "+Buy module line12 1010 +Buy 2010 -Buy -Buy");
}

TEST(naming, another_build_under_the_same_module_id_has_its_own_lines) {
    NT_CLEANUP(end) struct scene it;

    begin(&it, "App");
    for (uint8_t build = 1; build <= 2; build++) {
        locate(&it, build, build * 10U);
        add(&it, &it.names, RIG_RUNDOWN_MODULE, code_built_module(&it.payload, "Shop.dll", build));
        load(&it, build * UINT64_C(1000), "Buy");
        use(&it, build * UINT64_C(1000));
    }
    CHECK_TEXT(rotate(&it), "+Buy module line10 1000 +Buy module line20 2000 -Buy -Buy");
}
