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
#define DEFAULT_PROVIDERS RUNTIME ":0x1C001:4"
#define FIFTY_LETTERS "abcdefghijabcdefghijabcdefghijabcdefghijabcdefghij"
#define LOADED NT_CLEANUP(free_config) conf *

static const char everything[] = "[output]\nmax_size = 1M\n"
                                 "[labels]\nRegion = eu\n"
                                 "[discovery]\nsocket_dir = /a\nallow_profiles = logs\n"
                                 "[profile orders]\nproviders = Acme:FF:5:k=v\n"
                                 "[profile bursts]\nprofile = sampling\nduration=10s\nevery=10m\n"
                                 "[target batch]\nuser = cron, 1234\nrecord = no\n"
                                 "[target checkout]\nunit = checkout*.service\nname = shop\n"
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

TEST(conf_load, utf16_is_read) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_text_to_utf16(&text, nt_span_of("\ufeff[labels]\r\ncity = K\u00f6ln\r\n"));

    LOADED config = load_with((nt_span){text.data, text.size - 2}, NULL, 0);
    CHECK_TEXT(config->labels->list.items[0].value, "K\u00f6ln");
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
        {"[labels]\nteam = a #1", "quote the value"},
        {"[labels]\ncity = K\xf6ln", "not UTF-8"},
        {"[discovery]\nproviders = A:1:4:a=1 ; b=2", "quote the value"},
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
        {"[trigger a]\non = exit\nthreshold = 1s", "t.conf:3: threshold goes with 'on = gc_pause'"},
        {"[forward a]\non = event", "needs a provider or an event"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++)
        CHECK_CONTAINS(refusal(cases[i][0]), cases[i][1]);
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
