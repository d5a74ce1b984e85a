/*
 * command = PROGRAM ARGUMENTS: runs a program for each file, with no shell. The program gets
 * the file by name and as its standard input. A pipe is not used, since the program would take the
 * death of the shipper for the end of the file.
 */
#include "ship/child.h"
#include "ship/system.h"

static void put_address(const conf_ship *settings, nt_buf *out) {
    for (size_t i = 0; i < settings->command.count; i++)
        nt_buf_put_string(out, nt_span_of(settings->command.items[i]));
}

/* Fills `argv` with the command's words, with their placeholders replaced. */
static int expand(const conf_list *words, const ship_upload *upload, nt_strings *argv) {
    const char *const values[][2] = {
        {"{file}", upload->path},
        {"{key}", upload->key},
        {"{name}", strrchr(upload->key, '/') + 1},
    };

    for (size_t word = 0; word < words->count; word++) {
        nt_buf text = {0};

        for (const char *at = words->items[word]; *at;) {
            size_t i = 0;

            while (i < NT_COUNT(values) && strncmp(at, values[i][0], strlen(values[i][0])) != 0)
                i++;
            if (i < NT_COUNT(values)) {
                nt_buf_put_text(&text, values[i][1]);
                at += strlen(values[i][0]);
            } else {
                nt_buf_put(&text, at++, 1);
            }
        }
        if (nt_strings_take(argv, &text) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* The program sends as fast as it likes, so the bandwidth is kept by a pause between files. */
static bool pace(ship_destination *destination, uint64_t size) {
    if (!destination->settings->bandwidth)
        return true;
    if (!destination->wait(destination, destination->next_byte_at))
        return false;

    double seconds = (double)size / (double)destination->settings->bandwidth;
    destination->next_byte_at = now() + (int64_t)NT_MIN(seconds * NT_SECOND, (double)NT_DAY);
    return true;
}

static ship_outcome deliver(ship_destination *destination, const ship_upload *upload) {
    NT_CLEANUP(nt_strings_deinit) nt_strings argv = {0};
    ship_child child = {
        .words = &argv,
        .input_fd = upload->fd,
        .timeout = destination->settings->command_timeout,
    };

    if (!pace(destination, upload->size))
        return SHIP_FAILED;
    if (expand(&destination->settings->command, upload, &argv) < 0) {
        nt_fail_memory(&destination->error);
        return SHIP_FAILED;
    }
    return ship_child_run(&child, destination) < 0 ? SHIP_FAILED : SHIP_OK;
}

const ship_transport ship_command = {deliver, put_address, .compressed = true};
