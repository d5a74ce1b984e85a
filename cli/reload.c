#include "cli/remote.h"

static void show(nt_buf *out, const json_t *answer) {
    const json_t *key;
    size_t i;

    json_array_foreach (json_object_get(answer, "needs_restart"), i, key)
        cli_warn("the change to %s needs a restart of the daemon", json_string_value(key));
    cli_remote_line(out, "The configuration was reloaded.");
}

static int run(const cli_globals *globals, int argc, char **argv) {
    return cli_remote_main(globals, argc, argv, (cli_remote_syntax){0}, show);
}

const cli_command cli_reload = {
    .name = "reload",
    .summary = "Have the daemon read its configuration again",
    .help = "Usage: nettrace reload [--json]\n"
            "Apply the daemon's configuration files. Only sessions whose providers or buffers\n"
            "change are restarted. A bad file is reported, and the old configuration stays.\n"
            "The output directory, socket_dir, diagnostic_port, the control socket, and the\n"
            "periods and per_thread of [cpu] change only with a restart.\n\n"
            "Example:\n"
            "  nettraced --check-config && nettrace reload\n",
    .run = run,
};
