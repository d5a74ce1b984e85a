/* [output]: where files go, when they rotate, how long they stay, and what they leave out. */
#include "conf/conf.h"

#include <ctype.h>

#include "lib/base/clock.h"

/* A node of Kubernetes may have any name that DNS allows. Names of files hold only its start. */
#define HOST_NAME_MAX_LENGTH 253

static const char *const compressions[] = {"none", "zstd", NULL};
static const char *const privacies[] = {"keep", "drop", NULL};

const char *const conf_text_policy_names[] = {"keep", "drop", "normalize", NULL};

static const conf_key keys[] = {
    {CONF_KEY(conf_output, directory, path, CONF_DEFAULT_DIRECTORY)},
    {CONF_KEY(conf_output, max_size, size, "64M"), .min = 4 * NT_KIB},
    {CONF_KEY(conf_output, max_age, duration, "15m"), .min = NT_SECOND, .can_be_off = true},
    {CONF_KEY(conf_output, keep_size, size, "2G"), .min = 4 * NT_KIB, .can_be_off = true},
    {CONF_KEY(conf_output, keep_time, duration, "7d"), .min = NT_SECOND, .can_be_off = true},
    {CONF_KEY(conf_output, min_free, size, "1G"), .min = 4 * NT_KIB, .can_be_off = true},
    {CONF_KEY(conf_output, snapshot_size, size, "1G"), .min = 4 * NT_KIB},
    {CONF_KEY(conf_output, compress, choice, "none"), .choices = compressions},
    {CONF_KEY(conf_output, exception_messages, choice, "keep"), .choices = privacies},
    {CONF_KEY(conf_output, command_lines, choice, "drop"), .choices = privacies},
    {CONF_KEY(conf_output, request_paths, choice, "normalize"), .choices = conf_text_policy_names},
    {CONF_KEY(conf_output, statements, choice, "normalize"), .choices = conf_text_policy_names},
    {CONF_KEY(conf_output, host_name, text, NULL)},
    {CONF_KEY(conf_output, summaries, bool, "yes")},
    {CONF_KEY(conf_output, receipts, path, NULL)},
};

static bool is_host_name(const char *name) {
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == name || !strchr("-_.", *at)))
            return false;
    return strlen(name) <= HOST_NAME_MAX_LENGTH;
}

/*
 * By default the receipts lie beside the spool. Each spool then has its own, and a user who may
 * create the spool may create them too.
 */
static int default_receipts(conf_output *output, nt_error *error) {
    size_t length = strlen(output->directory);
    nt_buf path = {0};

    while (length > 1 && output->directory[length - 1] == '/')
        length--;
    nt_buf_printf(&path, "%.*s-ship", (int)length, output->directory);
    output->receipts = nt_buf_steal_text(&path);
    return output->receipts ? 0 : nt_fail_memory(error);
}

static int finish(conf *config, conf_section *section, nt_error *error) {
    const conf_output *output = config->output;

    if (!output->directory)
        return conf_section_fail(section, "directory", error, "the directory is empty; name one");
    if (output->host_name && !is_host_name(output->host_name))
        return conf_section_fail(section, "host_name", error,
                                 "host_name goes into file names; use up to %d letters, digits, "
                                 "'-', '_' and '.'",
                                 HOST_NAME_MAX_LENGTH);
    return output->receipts ? 0 : default_receipts((conf_output *)section, error);
}

const conf_kind conf_output_kind = {
    .name = "output",
    .size = sizeof(conf_output),
    .offset = offsetof(conf, output),
    .keys = keys,
    .key_count = NT_COUNT(keys),
    .finish = finish,
};
