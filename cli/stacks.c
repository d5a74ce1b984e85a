#include <ctype.h>

#include "cli/remote.h"
#include "lib/base/units.h"

enum {
    OPTION_PLUMBING = CLI_REMOTE_FIRST_FREE,
    OPTION_FORCE,
};

static void show_group(nt_buf *out, const json_t *group) {
    unsigned long long count = cli_remote_count(group, "count");
    const json_t *frames = json_object_get(group, "frames");
    const json_t *frame;
    size_t i;

    nt_buf_put_u8(out, '\n');
    cli_remote_line(out, "%llu %s %s: %s", count, nt_plural(count, "thread", "threads"),
                    cli_remote_text(group, "doing"), cli_remote_text(group, "who"));
    json_array_foreach (frames, i, frame) {
        if (*cli_remote_text(frame, "file"))
            cli_remote_line(out, "    at %s (from %s:%llu)", cli_remote_text(frame, "name"),
                            cli_remote_text(frame, "file"), cli_remote_count(frame, "line"));
        else
            cli_remote_line(out, "    at %s", cli_remote_text(frame, "name"));
    }
    if (!json_array_size(frames))
        cli_remote_line(out, "    no managed stack");
}

static void show_process(nt_buf *out, const json_t *process) {
    unsigned long long count = cli_remote_count(process, "threads");
    const json_t *each;
    size_t i;

    cli_remote_line(out, "%s: %llu %s at %s", cli_remote_process(process).text, count,
                    nt_plural(count, "thread", "threads"), cli_remote_text(process, "time"));
    json_array_foreach (json_object_get(process, "findings"), i, each) {
        const char *finding = json_string_value(each);

        if (finding && *finding)
            cli_remote_line(out, "%c%s.", toupper((unsigned char)*finding), finding + 1);
    }
    if (*cli_remote_text(process, "unnamed_reason"))
        cli_remote_line(out, "Some frames have no name, since %s.",
                        cli_remote_text(process, "unnamed_reason"));
    json_array_foreach (json_object_get(process, "groups"), i, each)
        show_group(out, each);
}

static void show(nt_buf *out, const json_t *answer) {
    const json_t *processes = json_object_get(answer, "processes");
    const json_t *process;
    size_t i;

    json_array_foreach (processes, i, process) {
        nt_buf_put_text(out, out->size ? "\n" : "");
        if (json_object_get(process, "groups"))
            show_process(out, process);

        /* The first failure is also the command's own message. */
        if (json_array_size(processes) > 1 && *cli_remote_text(process, "message"))
            cli_remote_line(out, "%s: %s", cli_remote_process(process).text,
                            cli_remote_text(process, "message"));
    }
}

static int take_option(cli_remote *remote, int option) {
    cli_remote_set(remote, option == OPTION_PLUMBING ? "plumbing" : "force", json_true());
    return CLI_DONE;
}

static int run(const cli_globals *globals, int argc, char **argv) {
    static const struct option options[] = {
        CLI_REMOTE_OPTIONS,
        {"plumbing", no_argument, NULL, OPTION_PLUMBING},
        {"force", no_argument, NULL, OPTION_FORCE},
        {0},
    };
    NT_CLEANUP(cli_remote_deinit) cli_remote remote = cli_remote_make(globals, argv[0]);
    int status = cli_remote_parse(
        &remote, argc, argv, (cli_remote_syntax){options, take_option, CLI_REMOTE_ONE_PROCESS});

    if (status != CLI_DONE)
        return status;

    int r = cli_remote_ask(&remote);
    if (r == -ECONNREFUSED)
        return cli_fail("%s. One of your own will do: run 'nettraced --output DIR --control SOCKET "
                        "--pid PID', and then this command with that --control",
                        remote.error.message);
    return r < 0 ? cli_fail("%s", remote.error.message) : cli_remote_show(&remote, show);
}

const cli_command cli_stacks = {
    .name = "stacks",
    .summary = "Show where all threads of a process are now",
    .help = "Usage: nettrace stacks PID|NAME [OPTION...]\n"
            "Have the daemon take the stacks of all threads at once, and print them in groups,\n"
            "with each thread's state, the holders of locks, and deadlocks. The process stands\n"
            "still for a few milliseconds. 'nettrace report threads' shows the snapshot again.\n\n"
            "  --plumbing  keep the frames of tasks, timers and the thread pool\n"
            "  --force     go on while a thread waits for a page from the disk, which may stop\n"
            "              all other threads until it has come\n"
            "  --json      print one JSON object\n\n"
            "Examples:\n"
            "  nettrace stacks Checkout\n"
            "  nettrace stacks 4711 --json\n",
    .run = run,
};
