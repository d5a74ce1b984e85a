#include "conf/forward.h"
#include "conf/target.h"
#include "conf/trigger.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/nettrace/metadata.h"
#include "tests/unit/test.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define RUNTIME NT_NAME_RUNTIME
#define DEFAULT_PROVIDERS RUNTIME ":0x1C001:4,Universal.Events:0x0:4,Nettraced.Requests:0x1:4"
#define FIFTY_LETTERS "abcdefghijabcdefghijabcdefghijabcdefghijabcdefghij"
#define LOADED NT_CLEANUP(free_config) conf *

static const char everything[] = "[output]\nmax_size = 1M\n"
                                 "[labels]\nRegion = eu\n"
                                 "[discovery]\nsocket_dir = /a\nallow_profiles = logs\n"
                                 "[profile orders]\nproviders = Acme:FF:5:k=v\n"
                                 "[profile bursts]\nprofile = sampling\nduration=10s\nevery=10m\n"
                                 "[target batch]\nuser = cron, 1234, a b\nrecord = no\n"
                                 "[target checkout]\nunit = checkout*.service\nname = shop.dll\n"
                                 "service = till\nprofile = default, orders, bursts\n"
                                 "buffer_size = 8M\nrate = off\nold_runtimes = yes\n"
                                 "[trigger slow]\non = gc-pause\nprofile = sampling\n"
                                 "[forward errors]\non = exception\npriority = err\nrate = 5/s\n";

static void free_config(conf **config) {
    conf_free(*config);
}

static conf *load_with(nt_span text, const conf_override *overrides, size_t count) {
    nt_error error = {""};
    conf *config = NULL;

    conf_parse(&config, "/etc/t.conf", text, overrides, count, &error);
    CHECK_TEXT(error.message, "");
    return config;
}

static conf *load(const char *text) {
    return load_with(nt_span_of(text), NULL, 0);
}

static const char *refusal(const char *text) {
    static nt_error error;
    conf *config = NULL;

    CHECK(conf_parse(&config, "t.conf", nt_span_of(text), NULL, 0, &error) < 0);
    return error.message;
}

/* A decision as "verdict|service|providers|cycles|warning". */
static const char *decide(const conf *config, conf_process process) {
    static char text[1024];
    NT_CLEANUP(conf_decision_deinit) conf_decision decision = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf providers = {0};

    CHECK_INT(conf_decide(config, &process, &decision), 0);
    conf_providers_format(&decision.providers, &providers);
    snprintf(text, sizeof(text), "%s|%s|%s|%zu|%s", decision.reason, decision.service,
             nt_buf_text(&providers), decision.cycles.count,
             decision.warning ? decision.warning : "");
    return text;
}

TEST(conf_load, an_empty_file_gives_the_defaults) {
    LOADED config = load("");

    CHECK_INT(config->output->max_size, 64 * NT_MIB);
    CHECK_INT(config->output->command_lines, CONF_DROP);
    CHECK_INT(config->limits->hold_back, NT_SECOND);
    CHECK(config->control->socket_is_default);
    CHECK_TEXT(decide(config, (conf_process){.name = "app"}),
               "recorded by default|app|" DEFAULT_PROVIDERS "|0|");
}

TEST(conf_load, files_read_as_people_save_them) {
    static const char *const same[] = {
        "\xef\xbb\xbf[output]\r\nmax_age = 1h\r\nmax_size = 2M\r\n",
        "# K\xf6ln, in Latin-1\n[output]\nmax_age = 1h\nmax_size = 2M\n",
        "[output]\rmax_age=1h\rmax_size=2M",
        "[limits]\nmemory = 1G\n  [ Output ] # here\n  MAX-AGE = 1h\n\tMax Size: 2 MB\n",
        "[output]\nmax_age = '1h' ;hourly\nmax_size = \"2MiB\" # small\n",
        "[output]\nmax_age = \u201c1h\u201d\nmax_size =\u00a02\u00a0M\n",
        "[output]\nmax_age = 1h\n[output]\nmax_size = \\\n# comment\n  2M\n",
    };

    for (size_t i = 0; i < NT_COUNT(same); i++) {
        LOADED config = load(same[i]);

        CHECK_INT(config->output->max_age, NT_HOUR);
        CHECK_INT(config->output->max_size, 2 * NT_MIB);
    }
}

TEST(conf_load, utf16_is_read_in_both_byte_orders) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    /* The comment ends in half of a surrogate pair, and the file in half of a unit. */
    nt_text_to_utf16(&text, nt_span_of("\ufeff# "));
    text.size -= 2;
    nt_buf_put_u16(&text, 0xd83d);
    nt_text_to_utf16(&text, nt_span_of("\n[labels]\r\ncity = K\u00f6ln \u6771\U0001f600\r\n"));
    text.size -= 1;
    for (int order = 0; order < 2; order++) {
        LOADED config = load_with(nt_buf_span(&text), NULL, 0);

        CHECK_TEXT(config->labels->list.items[0].value, "K\u00f6ln \u6771\U0001f600");
        for (size_t i = 0; i + 1 < text.size; i += 2) {
            uint8_t first = text.data[i];

            text.data[i] = text.data[i + 1];
            text.data[i + 1] = first;
        }
    }
}

TEST(conf_load, long_lines_and_semicolons_are_not_cut) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_buf_printf(&text, "[output]\n#%300s max_size = 1M\n[discovery]\nproviders = ", "");
    for (int i = 0; i < 100; i++)
        nt_buf_printf(&text, "Provider-%d:0xFF:5,", i);
    nt_buf_put_text(&text, "Last:1:4:a=\"x ;y\";b=2 # comment\n");

    LOADED config = load(nt_buf_text(&text));
    CHECK_INT(config->output->max_size, 64 * NT_MIB);
    CHECK_INT(config->discovery->providers.count, 101);
    CHECK_TEXT(config->discovery->providers.items[100].arguments, "a=\"x ;y\";b=2");
}

TEST(conf_load, mistakes_name_the_line_and_the_cure) {
    static const char *const cases[][2] = {
        {"[output]\n\nmax_sise = 1M", "t.conf:3: [output] has no key 'max_sise'; did you mean "
                                      "'max_size'?"},
        {"[output]\nhold_back = 1s", "it belongs under [limits]"},
        {"[ouptut]", "t.conf:1: there is no section [ouptut]; did you mean [output]?"},
        {"max_size = 1M", "before any section"},
        {"[output]\nmax_size 1M", "t.conf:2: this is neither"},
        {"[output]\nmax_size ; x = 1M", "t.conf:2: "},
        {"[output\n", "closing ]"},
        {"[output] max_size = 1M", "text follows the header"},
        {"[output]\nmax_size = 1M\nmax_size = 2M", "t.conf:3: max_size is already set on line 2"},
        {"[output]\nmax_size = 64", "the least is 4 KiB"},
        {"[output]\nmax_size =", "has no value"},
        {"[output]\nkeep_time = 7", "has no unit"},
        {"[output]\ncompress = gzip", "none, zstd"},
        {"[output]\ndirectory = ~/traces", "not expanded"},
        {"[output]\ndirectory = \"/a", "not closed"},
        {"[output]\nhost_name = ../x", "t.conf:2: host_name"},
        {"[output]\ncompress = \033[2J", "t.conf:2: compress: '\\"},
        {"[limits]\ncpu_budget = 0.01", "t.conf:2: cpu_budget: '0.01' has no unit"},
        {"[limits]\ncpu_budget = 0,5%", "not a percentage"},
        {"[limits]\ncpu_budget = 1e2%", "not a percentage"},
        {"[limits]\ncpu_budget = %", "not a percentage"},
        {"[limits]\ncpu_budget = 0.00000001%", "the least is 0.01%"},
        {"[limits]\ncpu_budget = 99999999999999999999%", "the most is 100%"},
        {"[limits]\ncpu_budget = 0%", "the least is 0.01%, and 'off' sets no limit"},
        {"[limits]\nmemory_budget = 0", "the least is 1 MiB, and 'off' sets no limit"},
        {"[target a]\nname = a\ncpu_budget = 0", "'off' sets no limit"},
        {"[target a]\nname = a\nmemory_budget = 0M", "'off' sets no limit"},
        {"[limits]\nmemory_budget = 16", "the least is 1 MiB"},
        {"[discovery]\nrundown = yes", "never, start, end, repeat"},
        {"[labels]\nteam = a #1", "quote the value"},
        {"[labels]\ncity = K\xf6ln", "not UTF-8"},
        {"[discovery]\nproviders = A:1:4:a=1 ; b=2", "quote the value"},
        {"[profile own]\nprofile = jit\n[discovery]\nprofile = nonsense",
         "t.conf:4: there is no profile 'nonsense'; the profiles are own, default, cpu, waits, "},
        {"[cpu]\nperiod = 2.5ms", "t.conf:2: a sample stands for whole milliseconds"},
        {"[discovery]\nprofile = samplng", "t.conf:2: there is no profile 'samplng'; did you mean"},
        {"[discovery]\nproviders = " RUNTIME ":*", "force it with 'force = yes' under [discovery]"},
        {"[control]\nsocket = /" FIFTY_LETTERS FIFTY_LETTERS "/a.sock", "at most 107 bytes"},
        {"[profile]", "needs a name"},
        {"[profile a]", "t.conf:1: [profile a] is empty"},
        {"[profile " FIFTY_LETTERS "]", "shorten the name"},
        {"[profile a]\nprofile = b\n[profile b]\nprofile = a", "includes itself"},
        {"[profile sampling]\nevery = 1m", "needs both keys"},
        {"[profile jit]\nevery=1m\nduration=1s\n[profile a]\nprofile=jit", "all the time"},
        {"[target a]\nrecord = no", "matches nothing"},
        {"[target a]\nname = a\n[target A]", "t.conf:3: [target A] is already on line 1"},
        {"[trigger a]", "does not say when"},
        {"[trigger a]\non = cpu\nthreshold = 1s", "t.conf:3: threshold: '1s' is not a percentage"},
        {"[trigger a]\non = memory\nthreshold = 80", "threshold: '80' is too little"},
        {"[trigger a]\nthreshold = 101%\non = memory", "t.conf:2: threshold: '101%' is too much"},
        {"[trigger a]\non = lock_wait\nthreshold = 5", "'5' has no unit"},
        {"[forward a]\non = memory\nfor = 5s", "for goes with 'on = cpu'"},
        {"[trigger a]\non = exit\nthreshold = 1s", "t.conf:3: threshold goes with 'on = gc_pause'"},
        {"[trigger a]\non = slow_request\nroute = /a\n[output]\nrequest_paths = drop",
         "t.conf:3: no request has a route"},
        {"[forward a]\non = event", "needs a provider or an event"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++)
        CHECK_CONTAINS(refusal(cases[i][0]), cases[i][1]);
}

TEST(conf_load, lists_in_another_syntax_load_with_a_warning) {
    static const char *const cases[][2] = {
        {"name = [A, B]", "t.conf:3: name = [A, B] may match nothing, because brackets"},
        {"name = [\"A\", \"B\"]", "brackets"},
        {"name = [Orders]", "brackets"},
        {"unit = {a,b}", "brackets"},
        {"name = A B\nname = C", "t.conf:3: name = A B may match nothing, because a space"},
        {"name = C, \"A\" \"B\"", "a space"},
        {"user = A;B", "';' does not separate"},
        {"container = A|B", "'|' does not separate"},
        {"name = ^A.*$", "not a regular expression"},
        {"[trigger t]\non = exception\ntype = A B", "t.conf:5: type = A B"},
        {"name = A, B*, [Cc]a[Rr]", NULL},
        {"name = \"My App\"", NULL},
        {"name = \"My App\", 'Your App'", NULL},
        {"command_line = dotnet App.dll *", NULL},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        char text[128];

        snprintf(text, sizeof(text), "[target a]\nuser = x\n%s", cases[i][0]);

        LOADED config = load(text);
        CHECK_INT(config->warnings.count, cases[i][1] != NULL);
        if (cases[i][1])
            CHECK_CONTAINS(config->warnings.items[0], cases[i][1]);
    }
}

TEST(conf_decide, a_name_may_be_that_of_the_file) {
    LOADED config = load("[target a]\nname = App.dll, Web*.EXE, Shop.*\nrecord = no");

    CHECK_CONTAINS(decide(config, (conf_process){.name = "App"}), "opted out");
    CHECK_CONTAINS(decide(config, (conf_process){.name = "App.dll"}), "opted out");
    CHECK_CONTAINS(decide(config, (conf_process){.name = "Web2"}), "opted out");
    CHECK_CONTAINS(decide(config, (conf_process){.name = "Shop"}), "recorded by default");
}

TEST(conf_load, flags_override_the_file) {
    nt_span file = nt_span_of("[discovery]\nprofile = logs\nsocket_dir = a\n[metrics]\nfile = m");
    const conf_override flags[] = {
        {"--socket-dir", "discovery", "socket_dir", "b,c"},
        {"--socket-dir", "discovery", "socket_dir", "d"},
        {"--providers", "discovery", "providers", "Acme"},
        {"--profile", "discovery", "profile", "gc-verbose,gc-collect"},
        {"--max-size", "output", "max_size", "lots"},
    };
    LOADED alone = load_with(file, flags, 3);
    LOADED both = load_with(file, flags, 4);
    conf *bad = NULL;
    nt_error error;

    CHECK_INT(alone->discovery->socket_dir.count, 2);
    CHECK_TEXT(alone->discovery->socket_dir.items[0], "b,c");
    CHECK_TEXT(alone->metrics->file, "/etc/m");
    CHECK_CONTAINS(decide(alone, (conf_process){0}), "|Acme:0x0:4|");
    CHECK_CONTAINS(decide(both, (conf_process){0}),
                   "|" RUNTIME ":0x8003:5," RUNTIME "Private:0x1:4,Acme:0x0:4|");
    CHECK_INT(conf_parse(&bad, "t", file, flags, 5, &error), -EINVAL);
    CHECK_CONTAINS(error.message, "--max-size: 'lots' is not a size");
}

static void write_file(const char *folder, const char *name, const char *text) {
    char path[256];

    snprintf(path, sizeof(path), "%s/%s", folder, name);
    if (!text) {
        CHECK_INT(remove(path), 0);
        return;
    }

    FILE *file = fopen(path, "we");
    CHECK(file != NULL);
    fputs(text, file);
    fclose(file);
}

TEST(conf_load, drop_ins_follow_the_main_file) {
    static const char *const files[][2] = {
        {"main", "[output]\nmax_size = 1M\nmax_age = 1m\n[discovery]\nsocket_dir = /a"},
        {"conf.d/20.conf", "[output]\nmax_size = 3M\n[discovery]\nsocket_dir = /b"},
        {"conf.d/10.conf", "[output]\nmax_size = 2M"},
        {"conf.d/30.conf.bak", "nonsense"},
    };
    char folder[] = "/tmp/nettraced-conf-XXXXXX";
    char path[256];
    LOADED config = NULL;
    conf *bad = NULL;

    CHECK(mkdtemp(folder) != NULL);
    snprintf(path, sizeof(path), "%s/conf.d", folder);
    CHECK_INT(mkdir(path, 0700), 0);
    for (size_t i = 0; i < NT_COUNT(files); i++)
        write_file(folder, files[i][0], files[i][1]);
    snprintf(path, sizeof(path), "%s/main", folder);
    CHECK_INT(conf_load(&config, path, NULL, 0, NULL), 0);
    CHECK_INT(conf_load(&bad, folder, NULL, 0, NULL), -EISDIR);
    for (size_t i = 0; i < NT_COUNT(files); i++)
        write_file(folder, files[i][0], NULL);
    write_file(folder, "conf.d", NULL);
    CHECK_INT(rmdir(folder), 0);

    CHECK_INT(conf_load(&bad, path, NULL, 0, NULL), -ENOENT);
    CHECK_INT(conf_load(&bad, "/dev/zero", NULL, 0, NULL), -E2BIG);
    CHECK_INT(config->output->max_size, 3 * NT_MIB);
    CHECK_INT(config->output->max_age, NT_MINUTE);
    CHECK_INT(config->discovery->socket_dir.count, 2);
}

TEST(conf_load, named_sections_are_found) {
    LOADED config = load(everything);
    const conf_trigger *trigger = conf_next(config, &conf_trigger_kind, NULL);
    const conf_forward *forward = conf_find(config, &conf_forward_kind, "Errors");

    CHECK_INT(trigger->when.on, CONF_ON_GC_PAUSE);
    CHECK_TEXT(trigger->providers.items[0].name, "Microsoft-DotNETCore-SampleProfiler");
    CHECK(conf_next(config, &conf_trigger_kind, trigger) == NULL);
    CHECK_INT(forward->priority, 3);
    CHECK_INT(forward->rate, 5);
    CHECK_TEXT(config->labels->list.items[0].name, "region");
}

TEST(conf_load, a_built_in_profile_can_be_replaced_or_extended) {
    LOADED replaced = load("[profile default]\nproviders = A");
    LOADED extended = load("[profile default]\nprofile = default\nproviders = A");

    CHECK_CONTAINS(decide(replaced, (conf_process){0}), "|A:0x0:4|");
    CHECK_CONTAINS(decide(extended, (conf_process){0}), "|" DEFAULT_PROVIDERS ",A:0x0:4|");
}

TEST(conf_decide, the_first_matching_target_wins) {
    LOADED config = load(everything);
    conf_process process = {.name = "Shop", .unit = "checkout@1.service"};
    NT_CLEANUP(conf_decision_deinit) conf_decision decision = {0};

    CHECK_TEXT(decide(config, process),
               "matches [target checkout]|till|" DEFAULT_PROVIDERS ",Acme:0xFF:5:k=v|1|");
    CHECK_INT(conf_decide(config, &process, &decision), 0);
    CHECK_INT(decision.buffer_size, 8 * NT_MIB);
    CHECK_INT(decision.rate, 0);
    CHECK_INT(decision.exception_rate, config->limits->exception_rate);
    CHECK_INT(decision.cycles.items[0].every, 10 * NT_MINUTE);
    CHECK(decision.old_runtimes);

    process.uid = "1234";
    CHECK_CONTAINS(decide(config, process), "opted out by [target batch]");
    CHECK_CONTAINS(decide(config, (conf_process){.name = "shop"}), "recorded by default");
}

TEST(conf_decide, a_target_inherits_budgets_and_rundowns) {
    LOADED config = load("[limits]\ncpu_budget = 0.5 %\n[discovery]\nrundown = never\n"
                         "[target a]\nname = a\ncpu_budget = 2.5%\nrundown = repeat\n"
                         "[target b]\nname = b\nmemory_budget = off\n");
    static const struct {
        const char *name;
        uint64_t cpu, memory;
        conf_rundown rundown;
    } cases[] = {
        {"a", 25000, 16 * NT_MIB, CONF_RUNDOWN_REPEAT},
        {"b", 5000, 0, CONF_RUNDOWN_NEVER},
        {"c", 5000, 16 * NT_MIB, CONF_RUNDOWN_NEVER},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(conf_decision_deinit) conf_decision decision = {0};

        CHECK_INT(conf_decide(config, &(conf_process){.name = cases[i].name}, &decision), 0);
        CHECK_INT(decision.cpu_budget, cases[i].cpu);
        CHECK_INT(decision.memory_budget, cases[i].memory);
        CHECK_INT(decision.rundown, cases[i].rundown);
    }
}

TEST(conf_decide, only_what_nobody_asked_for_by_name_is_budgeted) {
    static const struct {
        const char *text;
        uint64_t keywords;
    } cases[] = {
        {"", 0x1C001},
        {"[discovery]\nprofile = default, allocations", 0x1C000},
        {"[discovery]\nprofile = allocations, default", 0x1C000},
        {"[discovery]\nprofile = default\nproviders = " RUNTIME ":0x8010", 0x14001},
        {"[discovery]\nproviders = " RUNTIME ":0x1C001", 0},
        {"[discovery]\nprofile = a\n[profile a]\nprofile = default, waits", 0x1C001},
        {"[profile default]\nprofile = default\nproviders = " RUNTIME ":0x4000", 0x18001},
        {"[profile default]\nproviders = " RUNTIME ":0x1C001", 0},
        {"[discovery]\nprofile = default, gc-verbose\n[profile gc-verbose]\nduration=1s\nevery=1m",
         0x14000},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(conf_decision_deinit) conf_decision decision = {0};
        LOADED config = load(cases[i].text);

        CHECK_INT(conf_decide(config, &(conf_process){0}, &decision), 0);
        CHECK_INT(decision.budgeted_keywords, cases[i].keywords);
    }
}

TEST(conf_decide, stacks_are_off_only_if_nothing_asks_for_them) {
    LOADED config = load("[discovery]\nprofile = cheap\nproviders = B\n"
                         "[profile cheap]\nprofile = default\nproviders = A, B\nstacks = no");
    NT_CLEANUP(conf_decision_deinit) conf_decision decision = {0};
    NT_CLEANUP(conf_providers_deinit) conf_providers with_stacks = {0};

    CHECK_INT(conf_decide(config, &(conf_process){0}, &decision), 0);
    CHECK(conf_providers_find(&decision.providers, "A")->no_stacks);
    CHECK(!conf_providers_find(&decision.providers, "B")->no_stacks);
    CHECK(conf_providers_find(&decision.providers, RUNTIME)->no_stacks);
    CHECK_INT(conf_providers_merge(&with_stacks, &decision.providers), 0);
    CHECK(conf_providers_equal(&decision.providers, &with_stacks));
    conf_providers_find(&with_stacks, "A")->no_stacks = false;
    CHECK(!conf_providers_equal(&decision.providers, &with_stacks));
}

TEST(conf_load, app_logs_has_no_stacks_unless_told_to) {
    LOADED built_in = load("");
    LOADED told = load("[profile app-logs]\nstacks = yes");

    CHECK(conf_profile_find(built_in, "app-logs", NULL)->providers.items[0].no_stacks);
    CHECK(conf_provider_is_shared(conf_profile_find(told, "app-logs", NULL)->providers.items));
    CHECK(!conf_profile_find(told, "app-logs", NULL)->providers.items[0].no_stacks);
}

TEST(conf_decide, the_environment_chooses_only_what_is_allowed) {
    LOADED config = load(everything);
    LOADED manual = load("[discovery]\nauto_attach = no");

    CHECK_CONTAINS(decide(config, (conf_process){.profile_variable = "OFF"}), "opted out by NETT");
    CHECK_CONTAINS(decide(config, (conf_process){.profile_variable = "orders, logs"}),
                   "|Acme:0xFF:5:k=v,Microsoft-Extensions-Logging:");
    CHECK_CONTAINS(decide(config, (conf_process){.profile_variable = "orders,sampling"}),
                   "|" DEFAULT_PROVIDERS "|0|NETTRACED_PROFILE is ignored: 'sampling'");
    CHECK_CONTAINS(decide(config, (conf_process){.user = "cron", .profile_variable = "orders"}),
                   "opted out by [target batch]");
    CHECK_CONTAINS(decide(manual, (conf_process){.profile_variable = "default"}), "auto_attach");
}

TEST(conf_load, survives_each_allocation_failing) {
    const conf_process process = {.name = "shop", .unit = "checkout.service"};
    const conf_override flag = {"--profile", "discovery", "profile", "counters"};

    for (long successes = 0, failed = true; failed; successes++) {
        NT_CLEANUP(conf_decision_deinit) conf_decision decision = {0};
        LOADED config = NULL;

        test_fail_allocation_after(successes);

        int r = conf_parse(&config, "t", nt_span_of(everything), &flag, 1, NULL);
        if (r >= 0)
            r = conf_decide(config, &process, &decision);
        failed = test_allocation_failed();
        test_fail_allocation_after(-1);
        CHECK_INT(r, failed ? -ENOMEM : 0);
    }
}

TEST(conf_load, damaged_text_is_read_or_refused_with_its_place) {
    static const char damage[] = "\n\r\"'\\[]=:;#, \xff";
    uint64_t seed = 1;

    for (int round = 0; round < 1000; round++) {
        char text[sizeof(everything)];
        LOADED config = NULL;
        nt_error error;

        memcpy(text, everything, sizeof(text));
        text[test_random(&seed, sizeof(text) - 1)] = damage[test_random(&seed, sizeof(damage))];
        text[test_random(&seed, sizeof(text) - 1)] = damage[test_random(&seed, sizeof(damage))];
        if (conf_parse(&config, "t.conf", nt_span_of(text), NULL, 0, &error) < 0)
            CHECK_CONTAINS(error.message, "t.conf:");
    }
}

TEST(conf_load, cpu_samples_are_asked_for_only_by_a_choice_that_has_them) {
    static const struct {
        const char *text;
        bool asks;
    } cases[] = {
        {"", true},
        {"[cpu]\nsamples = no\n", false},
        {"[discovery]\nprofile = jit\n", false},
        {"[discovery]\nprofile = jit\n[target t]\nname = *\n", false},
        {"[discovery]\nprofile = jit\n[target t]\nname = *\nprofile = default\n", true},
        {"[discovery]\nprofile = jit\n[trigger t]\non = lock_wait\nprofile = cpu\n", true},
        {"[cpu]\nsamples = no\n[discovery]\nprofile = default, cpu\n", true},
        {"[cpu]\nsamples = no\n[target t]\nname = *\ncpu_samples = yes\n", true},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        conf *parsed = NULL;
        nt_error why;

        CHECK_INT(conf_parse(&parsed, "test", nt_span_of(cases[i].text), NULL, 0, &why), 0);
        CHECK(parsed && conf_asks_for_cpu(parsed) == cases[i].asks);
        conf_free(parsed);
    }
}
