#include <inttypes.h>

#include "cli/convert-folder.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "conf/words.h"
#include "lib/base/units.h"
#include "lib/export/export.h"

/* Fewer than one unnamed frame in this many is normal: the runtime's stubs have no names. */
#define NOTABLE_SHARE 1000

struct convert {
    const nt_export_format *format;
    const char *path;
    nt_export_options options;
    nt_reader *reader;
    nt_export *export;
    cli_output output;
    cli_folder folder;
};

static int write_bytes(void *context, const char *file, nt_span bytes, nt_error *error) {
    struct convert *convert = context;
    int r = file ? cli_folder_append(&convert->folder, file, bytes)
                 : nt_file_write(convert->output.fd, bytes.data, bytes.size);

    return r < 0 ? nt_fail_errno(error, r, "cannot write %s", convert->path) : 0;
}

static int export_all(struct convert *convert, nt_error *error) {
    convert->options.header = nt_reader_header(convert->reader);
    convert->options.write = write_bytes;
    convert->options.context = convert;
    convert->export = nt_export_new(convert->format, &convert->options);
    if (!convert->export)
        return nt_fail_memory(error);

    int r = nt_analysis_read(nt_export_analysis(convert->export), convert->reader, error);
    return r < 0 ? r : nt_export_finish(convert->export, error);
}

static void tell_limits(const nt_export_counts *counts) {
    if (counts->lost)
        cli_warn("at least %" PRIu64 " %s lost in recording", counts->lost,
                 nt_plural(counts->lost, "event was", "events were"));
    if (counts->lost_samples)
        cli_warn("%" PRIu64 " CPU %s lost in recording", counts->lost_samples,
                 nt_plural(counts->lost_samples, "sample was", "samples were"));
    if (counts->moved)
        cli_warn("%" PRIu64 " late %s the time of the event before", counts->moved,
                 nt_plural(counts->moved, "event has", "events have"));
    if (counts->omitted)
        cli_warn("%" PRIu64 " %s of " NT_NAME_UNIVERSAL_EVENTS
                 " (CPU samples) left out, since the format cannot hold them",
                 counts->omitted, nt_plural(counts->omitted, "event", "events"));
    if (counts->unnamed_frames * NOTABLE_SHARE >= counts->frames && counts->unnamed_frames)
        cli_warn("%.1f%% of the frames have no name",
                 100.0 * (double)counts->unnamed_frames / (double)counts->frames);
    if (counts->unordered)
        cli_warn("there are too many samples to keep in time order, so each thread's are summed "
                 "by stack; --since and --until select fewer");
}

static int convert_files(struct convert *convert, const nt_paths *paths,
                         const nt_selection *selection) {
    nt_error error;
    int status = convert->format->folder ? cli_folder_open(&convert->folder, convert->path)
                                         : cli_output_open(&convert->output, convert->path, paths,
                                                           convert->format->binary);

    if (status == CLI_DONE)
        status = cli_inputs_open(&convert->reader, paths, selection);

    int r = status == CLI_DONE ? export_all(convert, &error) : 0;
    if (r < 0)
        status = cli_fail(
            "%s%s", r == -ENODATA && nt_selection_limits(selection) ? "in the selection, " : "",
            error.message);
    if (status == CLI_DONE)
        status = cli_output_commit(&convert->output);
    convert->folder.committed = status == CLI_DONE;
    if (status == CLI_DONE)
        tell_limits(nt_export_count(convert->export));
    if (status == CLI_DONE && nt_reader_damaged(convert->reader))
        status = cli_fail("%s holds all that could be read", convert->path);
    nt_export_free(convert->export);
    nt_reader_free(convert->reader);
    cli_output_deinit(&convert->output);
    cli_folder_deinit(&convert->folder);
    return status;
}

static int refuse_format(const char *name) {
    NT_CLEANUP(nt_buf_deinit) nt_buf names = {0};
    conf_guess guess = {.word = name ? name : ""};

    for (const nt_export_format *format = nt_export_formats; format->name; format++) {
        nt_buf_printf(&names, "%s%s", names.size ? ", " : "", format->name);
        conf_guess_offer(&guess, format->name);
    }
    if (!name)
        return cli_usage("convert", "choose a --format: %s", nt_buf_text(&names));
    if (guess.best)
        return cli_usage("convert", "unknown format '%s'; did you mean '%s'?", name, guess.best);
    return cli_usage("convert", "unknown format '%s'; there are %s", name, nt_buf_text(&names));
}

static int choose_weight(struct convert *convert, const char *name) {
    NT_CLEANUP(nt_buf_deinit) nt_buf names = {0};

    if (!convert->format->profile)
        return cli_usage("convert", "--weight does not apply to %s", convert->format->name);
    for (nt_weight weight = NT_WEIGHT_DEFAULT + 1; weight < NT_WEIGHTS; weight++) {
        convert->options.weight = weight;
        if (strcmp(name, nt_weight_name(weight)) == 0)
            return CLI_DONE;
        nt_buf_printf(&names, "%s%s", names.size ? ", " : "", nt_weight_name(weight));
    }
    return cli_usage("convert", "unknown weight '%s'; there are %s", name, nt_buf_text(&names));
}

static int check_options(struct convert *convert, const char *weight) {
    if (!convert->path)
        return cli_usage("convert", "name the output with -o OUT");
    if (convert->format->folder && strcmp(convert->path, "-") == 0)
        return cli_usage("convert", "%s is a folder of files, so name one with -o",
                         convert->format->name);
    if (convert->options.merge_threads && !convert->format->by_thread)
        return cli_usage("convert", "--merge-threads does not apply to %s", convert->format->name);
    return weight ? choose_weight(convert, weight) : CLI_DONE;
}

static int run(const cli_globals *globals, int argc, char **argv) {
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'},
        {"output", required_argument, NULL, 'o'},
        {"weight", required_argument, NULL, 'w'},
        {"merge-threads", no_argument, NULL, 'm'},
        {0},
    };
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    NT_CLEANUP(cli_selection_deinit) cli_selection selection = {0};
    struct convert convert = {0};
    const char *format = NULL;
    const char *weight = NULL;

    for (int option;
         (option = cli_selection_option(&selection, argc, argv, "f:o:", options)) != -1;) {
        if (option == 'f')
            format = optarg;
        else if (option == 'o')
            convert.path = optarg;
        else if (option == 'w')
            weight = optarg;
        else if (option == 'm')
            convert.options.merge_threads = true;
        else
            return CLI_USAGE;
    }

    convert.format = format ? nt_export_format_find(format) : NULL;
    if (!convert.format)
        return refuse_format(format);
    selection.chosen.with_context = convert.format->with_context;
    selection.chosen.with_margins = true;

    int status = check_options(&convert, weight);
    if (status == CLI_DONE)
        status = cli_inputs_find(globals, &paths, argc - optind, argv + optind);
    return status == CLI_DONE ? convert_files(&convert, &paths, &selection.chosen) : status;
}

const cli_command cli_convert = {
    .name = "convert",
    .summary = "Write traces in another tool's format",
    .help =
        "Usage: nettrace convert --format FORMAT [OPTION...] [PATH...] -o OUT\n"
        "Write traces in another tool's format.\n\n"
        "  -f, --format FORMAT  one of those below\n"
        "  -o, --output OUT     the file or folder to write, or - for standard output\n"
        "  --weight WEIGHT      what a profile shows: thread-time, cpu, allocations, contention\n"
        "                       or exceptions. By default pprof holds all, and the others\n"
        "                       thread-time if it was sampled, else cpu\n"
        "  --merge-threads      with speedscope: one profile for each process, not thread\n\n"
        "Formats:\n"
        "  ctf          a folder in CTF 1.8, for babeltrace2, with LTTng's clock\n"
        "  heph         Heph's trace packets, version 0.1.0\n"
        "  chromium     a timeline in Chromium's Trace Event JSON\n"
        "  pprof        a profile for go tool pprof\n"
        "  folded       a profile as folded stacks, for flame graphs\n"
        "  speedscope   a profile in speedscope's JSON\n"
        "  nettrace-v5  one process, for tools that do not read v6\n\n" CLI_SELECTION_HELP
        "Examples:\n"
        "  nettrace convert --format chromium --since 03:10 --until 03:15 -o incident.json\n"
        "  nettrace convert --format folded --weight contention --service checkout -o -\n"
        "  nettrace convert --format nettrace-v5 --pid 4242 -o checkout.nettrace\n",
    .run = run,
};
