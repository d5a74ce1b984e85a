/* The end of a log in each format, a stack as a file holds it, and conmon's arguments. */
#include "daemon/connector/container-log.h"
#include "lib/analysis/crash.h"
#include "lib/base/text.h"
#include "lib/crash/last-words.h"
#include "tests/fuzz/fuzz.h"

#define CRASHES_MAX 4

static void check_text(const char *text, size_t limit) {
    NT_CLEANUP(nt_buf_deinit) nt_buf clean = {0};

    nt_text_clean(&clean, nt_span_of(text));
    REQUIRE(nt_span_is(nt_buf_span(&clean), text) && clean.size <= limit);
}

static void check_stack(const char *stack) {
    NT_CLEANUP(nt_stacks_deinit) nt_stacks stacks = {.fold = true};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    REQUIRE(nt_crash_name_stack(&stacks, stack));
    nt_crash_put_stack(&text, stack, "\n", "at ");
    fuzz_require_printable(nt_buf_span(&text), true);
}

static void check_crash(const nt_log *log, size_t line, bool keep_messages) {
    NT_CLEANUP(nt_last_words_deinit) nt_last_words words = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf sentence = {0};

    REQUIRE(nt_last_words_read(&words, log, line, keep_messages) == 0);

    nt_crash crash = nt_last_words_crash(&words);
    REQUIRE(nt_crash_has_text(nt_crash_kind_of(&crash)) ||
            (!*crash.type && !*crash.message && !*crash.stack));
    check_text(crash.type, NT_KIB);
    check_text(crash.cause_type, NT_KIB);
    check_text(crash.message, keep_messages ? NT_KIB : 0);
    check_text(crash.cause_message, keep_messages ? NT_KIB : 0);
    check_text(crash.inner, NT_CRASH_INNER_MAX);
    check_text(crash.stack, NT_CRASH_STACK_MAX);
    check_text(crash.cause_stack, NT_CRASH_STACK_MAX);
    REQUIRE(keep_messages || !strchr(crash.inner, ':'));
    check_stack(crash.stack);
    nt_crash_describe(&sentence, &crash, true);
    REQUIRE(sentence.size);
}

FUZZ(crash) {
    for (nt_log_format format = 0; format < NT_LOG_FORMATS; format++) {
        NT_CLEANUP(nt_log_deinit) nt_log log = {0};

        REQUIRE(nt_log_decode(&log, input, format, input.size % 2) == 0);
        REQUIRE(log.text.size <= input.size);
        for (size_t i = 0, found = 0; i < log.lines.count && found < CRASHES_MAX; i++) {
            if (!nt_last_words_begin_at(&log, i))
                continue;
            check_crash(&log, i, true);
            check_crash(&log, i, false);
            found++;
        }
    }

    char *stack = nt_text_copy(input);
    char container[CGROUP_CONTAINER_ID_SIZE + 1];
    REQUIRE(stack);
    check_stack(stack);
    if (cgroup_outermost_container(stack, container))
        REQUIRE(strspn(container, "0123456789abcdef") == CGROUP_CONTAINER_ID_SIZE);
    free(stack);

    struct conmon_logs logs = container_log_parse_arguments(input);
    REQUIRE(memmem(input.size ? input.data : (const uint8_t *)"", input.size, logs.path,
                   strlen(logs.path)));
}
