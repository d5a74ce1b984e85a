#include "cli/selection.h"

#include <assert.h>

#include "cli/when.h"
#include "lib/base/text.h"
#include "os/now.h"

#define OPTIONS_MAX 32

/* These lie above the values that commands give their own options. */
enum {
    OPTION_SINCE = 0x10000,
    OPTION_UNTIL,
    OPTION_PID,
    OPTION_SERVICE,
    OPTION_PROVIDER,
    OPTION_EVENT,
    OPTION_LABEL,
};

/* In the order of their values. */
static const struct option shared[] = {
    {"since", required_argument, NULL, OPTION_SINCE},
    {"until", required_argument, NULL, OPTION_UNTIL},
    {"pid", required_argument, NULL, OPTION_PID},
    {"service", required_argument, NULL, OPTION_SERVICE},
    {"provider", required_argument, NULL, OPTION_PROVIDER},
    {"event", required_argument, NULL, OPTION_EVENT},
    {"label", required_argument, NULL, OPTION_LABEL},
    {0},
};

void cli_selection_deinit(cli_selection *selection) {
    nt_selection_deinit(&selection->chosen);
}

/* An entry of --pid goes into `chosen`, and any other into `names`. */
static int add_entry(nt_selection *chosen, nt_patterns *names, int option, nt_span entry) {
    uint64_t pid;

    if (!entry.size)
        return -EINVAL;
    if (option != OPTION_PID)
        return nt_strings_add(names, entry);
    if (!nt_text_to_number(entry, &pid))
        return -EINVAL;
    return NT_ARRAY_PUSH(&chosen->pids, pid) ? 0 : -ENOMEM;
}

static int add_list(nt_selection *chosen, nt_patterns *names, const char *command, int option,
                    const char *list) {
    int r = 0;

    for (const char *at = list; r == 0; at++) {
        at += strspn(at, " ");

        nt_span entry = {(const uint8_t *)at, strcspn(at, ",")};
        at += entry.size;
        while (entry.size && entry.data[entry.size - 1] == ' ')
            entry.size--;
        r = add_entry(chosen, names, option, entry);
        if (!*at)
            break;
    }
    if (r == -ENOMEM)
        return cli_fail("out of memory");
    if (r < 0)
        return cli_usage(command, "--%s needs %s separated by commas, not \"%s\"",
                         shared[option - OPTION_SINCE].name,
                         option == OPTION_PID ? "numbers" : "names", list);
    return CLI_DONE;
}

int cli_selection_add_label(nt_selection *chosen, const char *command, const char *text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf keys = {0};
    nt_span key = {(const uint8_t *)text, strcspn(text, "=")};

    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++) {
        if (text[key.size] && nt_text_is_caseless(key, nt_process_label_table[label].key))
            return add_list(chosen, &chosen->labels[label], command, OPTION_LABEL,
                            text + key.size + 1);
        nt_buf_printf(&keys, "%s%s", label ? ", " : "", nt_process_label_table[label].key);
    }
    if (text[key.size])
        return cli_usage(command, "--label: a process has no label \"%.*s\"; the keys are %s",
                         (int)key.size, text, nt_buf_text(&keys));
    return cli_usage(command, "--label needs KEY=VALUE, not \"%s\"; the keys are %s", text,
                     nt_buf_text(&keys));
}

static int add_option(nt_selection *chosen, const char *command, int option, const char *text) {
    nt_patterns *names = option == OPTION_SERVICE    ? &chosen->services
                         : option == OPTION_PROVIDER ? &chosen->providers
                         : option == OPTION_EVENT    ? &chosen->events
                                                     : NULL;

    return option == OPTION_LABEL ? cli_selection_add_label(chosen, command, text)
                                  : add_list(chosen, names, command, option, text);
}

/* The times are read last, because a time of day after --until is taken to follow --since. */
static int read_times(cli_selection *selection, const char *command) {
    nt_selection *chosen = &selection->chosen;
    int64_t now = now_utc();
    nt_error error;

    chosen->has_since = selection->since;
    chosen->has_until = selection->until;
    if (selection->since && when_parse_since(selection->since, now, &chosen->since, &error) < 0)
        return cli_usage(command, "--since: %s", error.message);
    if (selection->until &&
        when_parse_until(selection->until, now, selection->since ? &chosen->since : NULL,
                         &chosen->until, &error) < 0)
        return cli_usage(command, "--until: %s", error.message);
    if (selection->since && selection->until && chosen->until <= chosen->since)
        return cli_usage(command, "--until %s is not after --since %s", selection->until,
                         selection->since);
    return CLI_DONE;
}

int cli_selection_option(cli_selection *selection, int argc, char **argv, const char *short_options,
                         const struct option *options) {
    struct option all[OPTIONS_MAX + NT_COUNT(shared)];
    size_t count = 0;
    int option;

    for (; options[count].name; count++) {
        assert(count < OPTIONS_MAX);
        all[count] = options[count];
    }
    memcpy(all + count, shared, sizeof(shared));
    while ((option = cli_option(argc, argv, short_options, all)) >= OPTION_SINCE) {
        if (option == OPTION_SINCE)
            selection->since = optarg;
        else if (option == OPTION_UNTIL)
            selection->until = optarg;
        else if (add_option(&selection->chosen, argv[0], option, optarg) != CLI_DONE)
            return '?';
    }
    return option == -1 && read_times(selection, argv[0]) != CLI_DONE ? '?' : option;
}
