#include "lib/runtime/plumbing.h"
#include "lib/runtime/readable.h"
#include "tests/unit/test.h"

#define COMPILER "System.Runtime.CompilerServices."
#define BOX COMPILER "AsyncTaskMethodBuilder`1+AsyncStateMachineBox`1[System.Int32,System.__Canon]"

struct name {
    const char *type, *name, *readable;
};

static void check_names(const struct name *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

        nt_buf_put_u8(&text, '>');
        nt_readable_method(&text, &(nt_method_parts){0, names[i].type, names[i].name, ""});
        CHECK_TEXT(nt_buf_text(&text) + 1, names[i].readable);
    }
}

/* These are from the stacks of .NET 6, 8 and 10. */
TEST(readable, spells_csharp_as_its_source_does) {
    static const struct name names[] = {
        {"Shop.Orders", "get_Count", "Shop.Orders.get_Count"},
        {"Shop.Orders", ".cctor", "Shop.Orders..cctor"},
        {"Interop+Sys", "Read", "Interop.Sys.Read"},
        {"Shop.Orders+<TotalAsync>d__9", "MoveNext", "Shop.Orders.TotalAsync"},
        {"Shop.Orders+<Lines>d__10", "<>m__Finally1", "Shop.Orders.Lines"},
        {"Shop.Orders+<Stream>d__11",
         "System.Collections.Generic.IAsyncEnumerator<System.Int32>.MoveNextAsync",
         "Shop.Orders.Stream"},
        {"Shop.Orders+<>c", "<All>b__14_10", "Shop.Orders.All.lambda#11"},
        {"Shop.Orders+<>c__DisplayClass9_0", "<TotalAsync>b__1", "Shop.Orders.TotalAsync.lambda#2"},
        {"Shop.Orders+<>c", "<.ctor>b__1_1", "Shop.Orders..ctor.lambda#2"},
        {"Shop.Orders+<>c+<<-ctor>b__1_1>d", "MoveNext", "Shop.Orders..ctor.lambda#2"},
        {"Shop.Orders", "<All>g__Inner|14_0", "Shop.Orders.All.Inner"},
        {"Shop.Orders+<<All>g__InnerAsync|14_1>d", "MoveNext", "Shop.Orders.All.InnerAsync"},
        {"Shop.Orders", "Shop.IStore<System.Int32>.SaveAsync",
         "Shop.Orders.Shop.IStore<System.Int32>.SaveAsync"},
        {"Shop.Orders+<Shop-IStore<System-Int32>-SaveAsync>d__4", "MoveNext",
         "Shop.Orders.Shop.IStore<System.Int32>.SaveAsync"},
        {"Program", "<Main>$", "Program.Main"},
        {"Program", "<Main>", "Program.Main"},
        {"Program+<<Main>$>d__0", "MoveNext", "Program.Main"},
        {"Program+<>c", "<<Main>$>b__0_1", "Program.Main.lambda#2"},
        {"Program", "<<Main>$>g__Local|0_0", "Program.Main.Local"},
        {"<P>F82B6C36B46587C6D646AC3C270B7695F2BCE37ADD33D05B7C3B489EA0A05AD87__Hidden", "Go",
         "Hidden.Go"},
        {"System.Collections.Generic.List`1[System.__Canon]", "FindAll",
         "System.Collections.Generic.List<T>.FindAll"},
        {"Shop.Cache`2[System.__Canon,System.Int32]", "GetAsync", "Shop.Cache<T1, int>.GetAsync"},
        {"Shop.Cache`2+<GetAsync>d__1`1[System.__Canon,System.Int32,System.Double]", "MoveNext",
         "Shop.Cache<T1, int>.GetAsync"},
        {"Shop.Cache`2+<>c__DisplayClass1_0`1[System.__Canon,System.Int32,System.Double]",
         "<GetAsync>b__0", "Shop.Cache<T1, int>.GetAsync.lambda#1"},
        {"Shop.Cache`2+Entry`1[System.__Canon,System.Int32,System.Collections.Generic."
         "KeyValuePair`2[System.__Canon,System.__Canon]]",
         "Touch", "Shop.Cache<T1, int>.Entry<KeyValuePair<T1, T2>>.Touch"},
        {COMPILER "AsyncTaskMethodBuilder`1+AsyncStateMachineBox`1[System.Int32,Shop.Orders+<"
                  "ValueAsync>d__7]",
         "MoveNext",
         COMPILER "AsyncTaskMethodBuilder<int>.AsyncStateMachineBox<Orders.ValueAsync>.MoveNext"},
    };

    check_names(names, NT_COUNT(names));
}

/* These are from F# 10. */
TEST(readable, spells_the_plain_shapes_of_fsharp) {
    static const struct name names[] = {
        {"Shop.Orders+totalAsync@5", "MoveNext", "Shop.Orders.totalAsync"},
        {"Shop.Orders+lines@13", "GenerateNext", "Shop.Orders.lines"},
        {"Shop.Orders+prices@14-1", "Invoke", "Shop.Orders.prices.lambda@14"},
        {"Shop.Orders+generic@18[System.__Canon]", "Invoke", "Shop.Orders.generic.lambda@18"},
        {"Shop.Orders", "inner@16", "Shop.Orders.inner@16"},
        {"<StartupCode$fs>.$Shop.Orders", "main@", "Shop.Orders.main"},
    };

    check_names(names, NT_COUNT(names));
}

TEST(readable, leaves_other_shapes_as_they_are) {
    static const struct name names[] = {
        {"", "Lone", "Lone"},
        {"dynamicClass", "InvokeStub_Orders.Load", "dynamicClass.InvokeStub_Orders.Load"},
        {"<Module>", ".cctor", "<Module>..cctor"},
        {"Shop.Orders+<>c", ".ctor", "Shop.Orders+<>c..ctor"},
        {"Shop.Orders", "<Clone>x", "Shop.Orders.<Clone>x"},
        {"Shop.Orders", "<Load>b__x", "Shop.Orders.<Load>b__x"},
        {"Shop.Orders+<Load", "MoveNext", "Shop.Orders+<Load.MoveNext"},
        {"Shop.Cache`2[System.Int32]", "Get", "Shop.Cache`2[System.Int32].Get"},
        {"Shop.Cache`1[System.Int32", "Get", "Shop.Cache`1[System.Int32.Get"},
        {"Shop.Cache`99", "Get", "Shop.Cache`99.Get"},
    };

    check_names(names, NT_COUNT(names));
}

/* A letter for each frame, as in `frames` below. Returns those that stay, and '.' if it resumed. */
static const char *fold(const char *letters) {
    static const nt_method_parts frames[] = {
        ['a'] = {0, "Shop.Orders+<TotalAsync>d__9", "MoveNext", "instance void  ()"},
        ['s'] = {0, "Shop.Orders", "TotalAsync", "instance class System.Threading.Tasks.Task  ()"},
        ['l'] = {0, "Shop.Orders+<LoadAsync>d__5", "MoveNext", "instance void  ()"},
        ['i'] = {0, "Shop.Orders+<Lines>d__10", "MoveNext", "instance bool  ()"},
        ['c'] = {0, "Shop.Orders", "Check", ""},
        ['w'] = {0, "System.Threading.Tasks.Task", "InternalWaitCore", ""},
        ['o'] = {0, "System.Threading.Tasks.TaskOfOthers", "Execute", ""},
        ['x'] = {0, "dynamicClass", "lambda_method7", ""},
        ['m'] = {0, "Microsoft.AspNetCore.Routing.EndpointMiddleware", "Invoke", ""},
        ['B'] = {0, BOX, "MoveNext", "instance void  ()"},
        ['C'] = {0, "System.Threading.Tasks.Task", "RunContinuations", ""},
        ['D'] = {0, "System.Threading.ThreadPoolWorkQueue", "Dispatch", ""},
        ['E'] = {0, "System.Runtime.EH", "DispatchEx", ""},
        ['G'] = {0, COMPILER "TaskAwaiter`1[System.Int32]", "GetResult", ""},
        ['S'] = {0, COMPILER "AsyncMethodBuilderCore", "Start", ""},
    };
    static char kept[16];
    nt_fold_frame stack[sizeof(kept)];
    size_t count = strlen(letters), size = 0;

    for (size_t i = 0; i < count; i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

        nt_readable_method(&text, &frames[(int)letters[i]]);
        stack[i] = nt_fold_frame_of(&frames[(int)letters[i]], nt_buf_span(&text));
    }

    bool resumed = nt_fold_stack(stack, count);
    for (size_t i = 0; i < count; i++)
        if (!stack[i].folded)
            kept[size++] = letters[i];
    kept[size] = resumed ? '.' : 0;
    kept[size + 1] = 0;
    return kept;
}

TEST(plumbing, is_folded_with_the_stub_of_an_async_method) {
    CHECK_TEXT(fold("EcaSscD"), "cac");
    CHECK_TEXT(fold("aSsaSsc"), "aac");
    CHECK_TEXT(fold("asc"), "ac");
    CHECK_TEXT(fold("ssc"), "ssc");
    CHECK_TEXT(fold("wGoD"), "wo");
}

TEST(plumbing, takes_a_compiled_expression_only_where_it_leads_to_a_handler) {
    CHECK_TEXT(fold("cxm"), "cm");
    CHECK_TEXT(fold("axm"), "am");
    CHECK_TEXT(fold("cxcxm"), "cxcm");
    CHECK_TEXT(fold("xm"), "xm");
}

TEST(plumbing, ends_a_stack_where_an_async_method_resumed) {
    CHECK_TEXT(fold("caBClBD"), "ca.");
    CHECK_TEXT(fold("lSaBCcD"), "la.");
    CHECK_TEXT(fold("aCc"), "a.");
    CHECK_TEXT(fold("iCc"), "ic");
    CHECK_TEXT(fold("BClBD"), "l.");
}

TEST(plumbing, leaves_one_frame_where_there_is_nothing_else) {
    CHECK_TEXT(fold("ECD"), "C");
    CHECK_TEXT(fold("EE"), "E");
    CHECK_TEXT(fold(""), "");
}
