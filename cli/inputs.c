#include "cli/inputs.h"

#include <unistd.h>

#include <sys/stat.h>

#include "cli/progress.h"
#include "cli/remote.h"
#include "conf/conf.h"
#include "lib/store/input.h"

#define LISTED_NAMES_MAX 20
#define MISSPELLING_DISTANCE_MAX 2

int cli_inputs_fail(int code, const nt_error *error) {
    if (code == -EACCES)
        return cli_fail("%s. Traces are readable by root and the group nettrace", error->message);
    return cli_fail("%s", error->message);
}

static int add(nt_paths *paths, const char *path, bool heaps) {
    nt_error error;
    int r = heaps ? nt_paths_add_heaps(paths, path, &error) : nt_paths_add(paths, path, &error);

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

static int add_daemon_folder(const cli_globals *globals, nt_paths *paths, bool heaps) {
    char *folder = NULL;
    int status = cli_inputs_daemon_folder(globals, &folder);

    if (folder)
        status = add(paths, folder, heaps);
    free(folder);
    return status;
}

static int find(const cli_globals *globals, nt_paths *paths, int count, char **arguments,
                bool heaps) {
    int status = count ? CLI_DONE : add_daemon_folder(globals, paths, heaps);

    for (int i = 0; status == CLI_DONE && i < count; i++)
        status = add(paths, arguments[i], heaps);
    return status;
}

int cli_inputs_find(const cli_globals *globals, nt_paths *paths, int count, char **arguments) {
    return find(globals, paths, count, arguments, false);
}

int cli_inputs_find_heaps(const cli_globals *globals, nt_paths *paths, int count,
                          char **arguments) {
    return find(globals, paths, count, arguments, true);
}

int cli_inputs_rewind(const nt_paths *paths) {
    NT_CLEANUP(nt_input_deinit) nt_input copy;
    bool has_standard = false;
    nt_error error;

    nt_input_init(&copy, "-");
    for (size_t i = 0; i < paths->count; i++)
        has_standard |= strcmp(paths->items[i], "-") == 0;
    if (!has_standard || lseek(STDIN_FILENO, 0, SEEK_SET) == 0)
        return CLI_DONE;
    if (nt_input_open(&copy, true, &error) < 0)
        return cli_fail("standard input: %s", error.message);
    if (dup2(copy.fd, STDIN_FILENO) < 0 || lseek(STDIN_FILENO, 0, SEEK_SET) < 0)
        return cli_fail("cannot read standard input twice: %s", strerror(errno));
    return CLI_DONE;
}

bool cli_inputs_can_be_read_twice(const nt_paths *paths) {
    struct stat status;

    for (size_t i = 0; i < paths->count; i++)
        if (strcmp(paths->items[i], "-") != 0 && stat(paths->items[i], &status) == 0 &&
            !S_ISREG(status.st_mode))
            return false;
    return true;
}

void cli_inputs_warn(void *context NT_UNUSED, const char *path, const nt_error *error) {
    cli_warn("%s: %s", path, error->message);
}

bool cli_inputs_are_filtered(const nt_selection *selection, const nt_header *header) {
    return nt_selection_limits_events(selection) || nt_header_get(header, NT_KEY_SELECTION);
}

static void explain_pattern(nt_name_kind kind, const char *pattern, const nt_dict *names) {
    NT_CLEANUP(nt_buf_deinit) nt_buf hint = {0};
    conf_guess guess = {.word = pattern};
    size_t listed = 0;

    for (const void *name = NULL; (name = nt_dict_next(names, name));)
        conf_guess_offer(&guess, (const char *)nt_dict_key(name).data);

    /* Asking for an event that did not happen is usual, so only a near miss is worth a word. */
    if (kind == NT_NAME_KIND_EVENT) {
        if (guess.best && guess.distance <= NT_MIN(strlen(pattern) / 4, MISSPELLING_DISTANCE_MAX))
            cli_warn("no event is called '%s'; did you mean '%s'?", pattern, guess.best);
        return;
    }
    if (guess.best)
        nt_buf_printf(&hint, "did you mean '%s'? There", guess.best);
    else
        nt_buf_put_text(&hint, "there");
    nt_buf_put_text(&hint, names->count == 1 ? " is only " : " are ");
    for (const void *name = NULL; listed < LISTED_NAMES_MAX && (name = nt_dict_next(names, name));)
        nt_buf_printf(&hint, "%s%.80s", listed++ ? ", " : "", (const char *)nt_dict_key(name).data);
    if (listed < names->count)
        nt_buf_printf(&hint, " and %zu more", names->count - listed);
    if (kind >= NT_NAME_KIND_LABEL)
        cli_warn("no process has the label %s=%s here; %s",
                 nt_process_label_table[kind - NT_NAME_KIND_LABEL].key, pattern,
                 names->count ? nt_buf_text(&hint) : "none has that label at all");
    else if (kind == NT_NAME_KIND_SERVICE)
        cli_warn("no service or unit is called '%s' here; %s", pattern, nt_buf_text(&hint));
    else
        cli_warn("the provider '%s' has sent nothing here; %s", pattern, nt_buf_text(&hint));
}

/* Where nothing at all was read, the names are not what is wrong. */
static void explain_unmatched(void *context, const nt_unmatched *unmatched) {
    bool *missed = context;

    for (nt_name_kind kind = 0; kind < NT_NAME_KINDS; kind++) {
        bool was_read =
            unmatched->names[kind < NT_NAME_KIND_LABEL ? kind : NT_NAME_KIND_SERVICE].count;

        for (size_t i = 0; was_read && i < unmatched->patterns[kind].count; i++) {
            explain_pattern(kind, unmatched->patterns[kind].items[i], &unmatched->names[kind]);
            if (missed && kind != NT_NAME_KIND_PROVIDER && kind != NT_NAME_KIND_EVENT)
                *missed = true;
        }
    }
}

nt_reader_options cli_inputs_options(const nt_paths *paths, const nt_selection *selection,
                                     bool *missed) {
    return (nt_reader_options){
        .selection = selection,
        .warn = cli_inputs_warn,
        .unmatched = explain_unmatched,
        .context = missed,
        .progress = cli_progress_reading(paths),
    };
}

int cli_inputs_open_with(nt_reader **reader, const nt_paths *paths,
                         const nt_reader_options *options) {
    const nt_selection *selection = options->selection;
    nt_error error;
    uint64_t bytes;

    if (nt_reader_open(reader, paths, options, &error) < 0)
        return cli_fail("%s", error.message);

    nt_reader_files(*reader, &bytes);
    cli_progress_expect(bytes);

    const char *cut = nt_header_get(nt_reader_header(*reader), NT_KEY_SELECTION);
    if (cut && selection && selection->with_context)
        cli_warn("this trace was cut with %s, so other events may have happened", cut);
    return CLI_DONE;
}

int cli_inputs_open(nt_reader **reader, const nt_paths *paths, const nt_selection *selection) {
    const nt_reader_options options = cli_inputs_options(paths, selection, NULL);

    return cli_inputs_open_with(reader, paths, &options);
}
