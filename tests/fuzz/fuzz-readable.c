/* A method's type, name and signature, each on a line. */
#include "lib/base/text.h"
#include "lib/runtime/plumbing.h"
#include "lib/runtime/readable.h"
#include "tests/fuzz/fuzz.h"

/* "`32" stands for 32 arguments, such as "T32, ". */
#define GROWTH_MAX 64

FUZZ(readable) {
    NT_CLEANUP(nt_buf_deinit) nt_buf readable = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf clean = {0};
    nt_cursor lines = nt_cursor_over(input.data, input.size);
    char *parts[3];

    for (size_t i = 0; i < NT_COUNT(parts); i++)
        REQUIRE(parts[i] = nt_text_copy(nt_cursor_until(&lines, '\n')));

    nt_method_parts method = {0, parts[0], parts[1], parts[2]};
    nt_readable_method(&readable, &method);
    nt_text_clean(&clean, nt_buf_span(&readable));
    REQUIRE(nt_span_equal(nt_buf_span(&readable), nt_buf_span(&clean)));
    REQUIRE(readable.size <= GROWTH_MAX * input.size);
    REQUIRE(readable.size || (!*method.type && !*method.name));

    NT_CLEANUP(nt_buf_deinit) nt_buf type = {0};
    nt_readable_type(&type, nt_span_of(method.type));
    nt_buf_clear(&clean);
    nt_text_clean(&clean, nt_buf_span(&type));
    REQUIRE(nt_span_equal(nt_buf_span(&type), nt_buf_span(&clean)));
    REQUIRE(type.size <= GROWTH_MAX * input.size && (type.size || !*method.type));

    nt_fold_frame frame = nt_fold_frame_of(&method, nt_buf_span(&readable));
    nt_fold_stack(&frame, 1);
    REQUIRE(!frame.folded);
    for (size_t i = 0; i < NT_COUNT(parts); i++)
        free(parts[i]);
}
