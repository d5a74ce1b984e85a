#include "lib/analysis/crash.h"
#include "lib/crash/last-words.h"
#include "tests/unit/test.h"

#define INNER_END "   --- End of inner exception stack trace ---\n"

static nt_last_words words;

/* Returns the last crash in a log, which lasts until the next call. */
static nt_crash last_in(nt_span bytes, nt_log_format format, bool keep_messages) {
    NT_CLEANUP(nt_log_deinit) nt_log log = {0};

    nt_last_words_deinit(&words);
    CHECK_INT(nt_log_decode(&log, bytes, format, false), 0);
    for (size_t i = log.lines.count; i-- && !words.kind;)
        if (nt_last_words_begin_at(&log, i))
            CHECK_INT(nt_last_words_read(&words, &log, i, keep_messages), 0);
    return nt_last_words_crash(&words);
}

static nt_crash plain(const char *text) {
    return last_in(nt_span_of(text), NT_LOG_PLAIN, true);
}

static const char nested[] = "a secret\n"
                             "Unhandled exception. A.Wrapper: two\nlines\n"
                             " ---> System.AggregateException: both\n"
                             " ---> Npgsql.PostgresException (0x80004005): first\n"
                             "   at Db.Query() in /src/Db.cs:line 7\n"
                             "  Exception data:\n    Severity: ERROR\n" INNER_END "   at A.Wait()\n"
                             " ---> (Inner Exception #1) B.Other: second\n"
                             "   at B.Run()<---\n\n" INNER_END "   at A.Call()\n"
                             "--- End of stack trace from previous location ---\n"
                             "   at A.Main()\n"
                             "another secret\n   at Not.Ours()\n";

TEST(last_words, each_frame_goes_to_its_own_exception) {
    nt_crash crash = plain(nested);

    CHECK_TEXT(crash.kind, "unhandled_exception");
    CHECK_TEXT(crash.type, "A.Wrapper");
    CHECK_TEXT(crash.message, "two\nlines");
    CHECK_TEXT(crash.stack, "A.Call()\nA.Main()");
    CHECK_TEXT(crash.inner,
               "System.AggregateException: both\nNpgsql.PostgresException: first\nB.Other: second");
    CHECK_TEXT(crash.cause_type, "Npgsql.PostgresException");
    CHECK_TEXT(crash.cause_stack, "Db.Query() in /src/Db.cs:line 7");
}

TEST(last_words, messages_can_be_dropped) {
    nt_crash crash = last_in(nt_span_of(nested), NT_LOG_PLAIN, false);

    CHECK(!*crash.message && !*crash.cause_message);
    CHECK_TEXT(crash.inner, "System.AggregateException\nNpgsql.PostgresException\nB.Other");
}

TEST(last_words, other_output_stays_out) {
    CHECK_TEXT(plain("Unhandled exception. A.B: text\nsecret\n").message, "text");
    CHECK_TEXT(plain("Unhandled exception. info: secret\nA.B: text\n   at A.F()\n").message,
               "text");
    CHECK_TEXT(plain("Process terminated. why\nsecret\n   at A.F()\n").message, "why");
    CHECK_TEXT(plain("Stack overflow.\nsecret\n   at A.F()\nsecret\n   at A.G()\n").stack,
               "A.F()\nA.G()");
    CHECK_TEXT(plain("{\"text\": \"Unhandled exception. A.B: quoted\"}\nnext\n").kind, "unknown");
    CHECK_TEXT(plain("Out of memory. Retrying\n").kind, "unknown");
}

TEST(last_words, an_applications_own_line_is_no_crash_if_it_went_on) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_buf_put_text(&text, "Fatal error. No answer from db, with password secret\n");
    for (int i = 0; i < 30; i++)
        nt_buf_put_text(&text, "trying again\n");

    nt_crash crash = plain(nt_buf_text(&text));
    CHECK_TEXT(crash.kind, "unknown");
    CHECK_TEXT(crash.message, "");
}

TEST(last_words, an_opening_may_follow_other_bytes) {
    CHECK_TEXT(plain("50%Unhandled exception. A.B: text\n   at A.F()\n").type, "A.B");
    CHECK_TEXT(plain("Unhandled exception. Unhandled exception. A.B\n   at A.F()\n").type, "A.B");
    CHECK_TEXT(last_in(BYTES("\0\0\0Out of memory.\r\n"), NT_LOG_PLAIN, true).kind,
               "out_of_memory");
}

TEST(last_words, a_fatal_error_has_a_type_if_the_runtime_names_one) {
    CHECK_TEXT(plain("Fatal error.\nSystem.AccessViolationException: x\n   at A.F()\n").type,
               "System.AccessViolationException");
    CHECK_TEXT(plain("Fatal error. Internal CLR error. (0x80131506)\n").message,
               "Internal CLR error. (0x80131506)");
}

TEST(last_words, repeats_that_the_runtime_left_are_folded) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_buf_put_text(&text, "Stack overflow.\n   at Leaf()\n");
    for (int i = 0; i < 5000; i++)
        nt_buf_put_text(&text, "   at A.F()\n   at A.G()\n");
    nt_buf_put_text(&text, "   at A.Main()\n");
    CHECK_TEXT(plain(nt_buf_text(&text)).stack,
               "Leaf()\nA.F()\nA.G()\n[the 2 frames above, 5000 times]\nA.Main()");
    for (int i = 0; i < 5000; i++)
        nt_buf_printf(&text, "   at A.F%d()\n", i);

    nt_span stack = nt_span_of(plain(nt_buf_text(&text)).stack);
    CHECK(stack.size <= NT_CRASH_STACK_MAX && nt_span_ends_with(stack, " more]"));
}

TEST(last_words, an_overflow_is_put_down_to_the_recursion) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_crash crash = plain("Stack overflow.\n   at A.Leaf()\nRepeated 9 times:\n"
                           "--------------------------------\n   at A.F()\n   at A.G()\n"
                           "--------------------------------\n   at A.Main()\n");

    nt_crash_describe(&text, &crash, true);
    CHECK_TEXT(nt_buf_text(&text), "stack overflow in A.F");
}

TEST(last_words, a_containers_records_are_joined_and_its_stdout_left_out) {
    nt_span cri = BYTES("cut record\nT stderr P Unhandled exception. \nT stdout F secret\n"
                        "T stderr F A.B: text\nT stderr F    at A.F()\n");
    nt_span docker = BYTES("ord\"}\n{\"log\":\"Unhandled exception. \",\"stream\":\"stderr\"}\n"
                           "{\"log\":\"secret\\n\",\"stream\":\"stdout\"}\n"
                           "{\"log\":\"A.B: \\u003ctext\\n\",\"stream\":\"stderr\"}\n");

    CHECK_TEXT(last_in(cri, NT_LOG_CRI, true).message, "text");
    CHECK_TEXT(last_in(cri, NT_LOG_CRI, true).stack, "A.F()");
    CHECK_TEXT(last_in(docker, NT_LOG_DOCKER, true).message, "<text");
}

TEST(last_words, frames_of_both_spellings_become_readable) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_crash_put_stack(
        &text,
        "Shop.Stock`1.Reserve(String message) in /src/A.cs:line 3\n"
        "Shop.Cart.<>c.<Add>b__5_0(String text)\n"
        "Shop.Cart+<AddAsync>d__2.MoveNext()\n"
        "System.Array.ForEach[[System.__Canon, Lib, Version=8.0]](System.__Canon[])\n"
        "Shop.Cart..ctor()\nProgram.<Main>$(String[] args)\n[2 more]",
        "|", "");
    CHECK_TEXT(nt_buf_text(&text), "|Shop.Stock<T>.Reserve (/src/A.cs:3)|Shop.Cart.Add.lambda#1"
                                   "|Shop.Cart.AddAsync|System.Array.ForEach|Shop.Cart..ctor"
                                   "|Program.Main|[2 more]");
    nt_buf_clear(&text);
    nt_crash_put_stack(&text, "A.F()\n[the frame above, 9 times]", "|", "at ");
    CHECK_TEXT(nt_buf_text(&text), "|at A.F|[the frame above, 9 times]");
}
