#include "lib/nettrace/verifier.h"
#include "tests/unit/lib/nettrace/stream.h"
#include "tests/unit/test.h"

static void add(stream *out, uint64_t thread, int64_t ticks, bool sorted) {
    stream_add(out,
               (stream_event){.metadata = 1, .thread = thread, .ticks = ticks, .sorted = sorted});
}

static void nothing(stream *out NT_UNUSED) {
}

static void thread_goes_back(stream *out) {
    add(out, 1, 5, false);
    add(out, 1, 4, false);
}

static void before_sorted(stream *out) {
    add(out, 1, 5, true);
    add(out, 2, 4, false);
}

static void before_sequence_point(stream *out) {
    stream_sequence_point(out, 5, 0);
    add(out, 1, 4, false);
}

static void after_sequence_point(stream *out) {
    add(out, 1, 6, false);
    stream_sequence_point(out, 5, 0);
}

static void outside_block(stream *out) {
    add(out, 1, 6, false);
    out->last = 5;
}

static void repeats_number(stream *out) {
    add(out, 1, 1, false);
    stream_lose(out, 1, UINT32_MAX);
    add(out, 1, 2, false);
}

static void empty_block(stream *out) {
    stream_block(out, NT_BLOCK_EVENT, BYTES("\24\0\1\0first...last...."));
}

static void stack_twice(stream *out) {
    stream_stack(out, 1, NULL, 0);
    stream_stack(out, 1, NULL, 0);
}

TEST(verifier, names_each_broken_promise) {
    static const struct {
        void (*make)(stream *out);
        const char *message;
    } cases[] = {
        {nothing, "holds no event"},
        {thread_goes_back, "before its thread's last"},
        {before_sorted, "before an earlier sequence point or IsSorted"},
        {before_sequence_point, "before an earlier sequence point or IsSorted"},
        {after_sequence_point, "of a sequence point is before"},
        {outside_block, "outside its block's range"},
        {repeats_number, "sequence number goes back"},
        {empty_block, "event block is empty"},
        {stack_twice, "stack id 1 is defined twice"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(stream_deinit) stream out = {.version = 6};
        NT_CLEANUP(nt_verifier_deinit) nt_verifier verifier;
        nt_error error = {""};

        CHECK_INT(nt_verifier_init(&verifier), 0);
        stream_begin(&out);
        stream_define(&out, (stream_type){.id = 1, .provider = "P"});
        cases[i].make(&out);
        stream_end(&out);

        int r = nt_parser_feed(verifier.parser, out.bytes.data, out.bytes.size, &error);
        CHECK_INT(r < 0 ? r : nt_verifier_conclude(&verifier, &error), -EBADMSG);
        CHECK_CONTAINS(error.message, cases[i].message);
    }
}
