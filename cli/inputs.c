#include "cli/inputs.h"

#include "cli/progress.h"
#include "cli/remote.h"
#include "conf/conf.h"

int cli_inputs_fail(int code, const nt_error *error) {
    if (code == -EACCES)
        return cli_fail("%s. Traces are readable by root and the group nettrace", error->message);
    return cli_fail("%s", error->message);
}

static int add(nt_paths *paths, const char *path) {
    nt_error error;
    int r = nt_paths_add(paths, path, &error);

    return r < 0 ? cli_inputs_fail(r, &error) : CLI_DONE;
}

static int configured_folder(char **folder) {
    conf *config;
    nt_error error;

    if (conf_load(&config, NULL, NULL, 0, &error) < 0)
        return cli_fail("cannot tell where the daemon writes, so name a PATH: %s", error.message);
    *folder = strdup(config->output->directory);
    conf_free(config);
    return *folder ? CLI_DONE : cli_fail("out of memory");
}

int cli_inputs_daemon_folder(const cli_globals *globals, char **folder) {
    if (!globals->control)
        return configured_folder(folder);

    NT_CLEANUP(cli_remote_deinit) cli_remote remote = cli_remote_make(globals, "status");
    if (cli_remote_ask(&remote) < 0)
        return cli_fail("%s", remote.error.message);

    const char *directory = cli_remote_text(json_object_get(remote.answer, "spool"), "directory");
    if (!*directory)
        return cli_fail("cannot tell where the daemon writes, so name a PATH: %s",
                        cli_remote_text(remote.answer, "message"));
    *folder = strdup(directory);
    return *folder ? CLI_DONE : cli_fail("out of memory");
}

static int add_daemon_folder(const cli_globals *globals, nt_paths *paths) {
    char *folder = NULL;
    int status = cli_inputs_daemon_folder(globals, &folder);

    if (folder)
        status = add(paths, folder);
    free(folder);
    return status;
}

int cli_inputs_find(const cli_globals *globals, nt_paths *paths, int count, char **arguments) {
    int status = count ? CLI_DONE : add_daemon_folder(globals, paths);

    for (int i = 0; status == CLI_DONE && i < count; i++)
        status = add(paths, arguments[i]);
    return status;
}

void cli_inputs_warn(void *context NT_UNUSED, const char *path, const nt_error *error) {
    cli_warn("%s: %s", path, error->message);
}

int cli_inputs_open(nt_reader **reader, const nt_paths *paths, const nt_selection *selection) {
    nt_reader_options options = {
        .selection = selection,
        .warn = cli_inputs_warn,
        .progress = cli_progress_reading(paths),
    };
    nt_error error;
    uint64_t bytes;

    if (nt_reader_open(reader, paths, &options, &error) < 0)
        return cli_fail("%s", error.message);

    nt_reader_files(*reader, &bytes);
    cli_progress_expect(bytes);

    const char *cut = nt_header_get(nt_reader_header(*reader), NT_KEY_SELECTION);
    if (cut && selection && selection->with_story)
        cli_warn("this trace was cut with %s, so other events may have happened", cut);
    return CLI_DONE;
}
