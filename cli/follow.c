#include "cli/follow.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "cli/inputs.h"
#include "lib/store/follower.h"
#include "os/now.h"

#define WAIT_MS 100

/* Saving the cursor syncs the disk. After a crash, up to this much of the output is repeated. */
#define SAVE_INTERVAL NT_SECOND

/* How long after --until its events may still be on their way to the disk. */
#define UNTIL_GRACE (5 * NT_SECOND)

struct follow {
    printer *output;
    nt_follower *follower;
    const char *cursor;
    nt_position saved;
    int64_t saved_at;
};

static volatile sig_atomic_t stopping;

static void on_signal(int number NT_UNUSED) {
    stopping = 1;
}

/*
 * The first signal ends the run at the next point at which the cursor can be saved. A second one
 * kills the program, in case a write is stuck.
 */
static void catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
    struct sigaction before;

    for (size_t i = 0; i < NT_COUNT(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

/* Lines go out before the cursor passes them, so a crash repeats some and loses none. */
static int flush_and_save_cursor(struct follow *follow, bool last, nt_error *error) {
    const nt_position *position = nt_follower_position(follow->follower);
    int r = printer_flush(follow->output, error);

    if (r < 0 || (!last && llabs(now_utc() - follow->saved_at) < SAVE_INTERVAL))
        return r;
    printer_warn_of_loss(follow->output);
    follow->saved_at = now_utc();
    if (!follow->cursor || nt_position_equal(position, &follow->saved))
        return 0;
    follow->saved = *position;
    return nt_position_save(position, follow->cursor, error);
}

/* Also notices that the output has lost its reader, which a quiet spool would never show. */
static bool wait_for_more(const nt_selection *selection) {
    struct pollfd output = {.fd = STDOUT_FILENO};

    if (selection->has_until && now_utc() > selection->until + UNTIL_GRACE)
        return false;
    return poll(&output, 1, WAIT_MS) <= 0;
}

static int run(struct follow *follow, bool wait, nt_error *error) {
    int state = NT_FOLLOWER_READING;

    while (!stopping && state != NT_FOLLOWER_DONE) {
        state = nt_follower_step(follow->follower, error);

        int r = state < 0 ? state : flush_and_save_cursor(follow, false, error);
        if (r < 0)
            return r;
        if (state == NT_FOLLOWER_WAITING && !(wait && wait_for_more(follow->output->selection)))
            break;
    }
    return flush_and_save_cursor(follow, true, error);
}

static int resume(struct follow *follow, nt_selection *selection, const char *path,
                  nt_error *error) {
    int r = follow->cursor ? nt_position_load(&follow->saved, follow->cursor, error) : 0;

    if (r < 0)
        return r;
    if (follow->saved.known)
        selection->has_since = false;
    return nt_follower_open(&follow->follower, path,
                            &(nt_follower_options){.selection = selection,
                                                   .position = follow->saved,
                                                   .consumer = printer_consumer(follow->output),
                                                   .warn = cli_inputs_warn},
                            error);
}

int follow_print(printer *output, nt_selection *selection, const char *path, const char *cursor,
                 bool wait) {
    struct follow follow = {.output = output, .cursor = cursor};
    nt_error error;
    int r = resume(&follow, selection, path, &error);

    if (r < 0)
        return cli_inputs_fail(r, &error);
    if (cursor && !nt_follower_in_spool(follow.follower)) {
        nt_follower_free(follow.follower);
        return cli_usage("print", "--cursor-file needs a folder that nettraced writes, not %s",
                         path);
    }
    /* Reading a pipe blocks and would miss a caught signal. A pipe also has no cursor to save. */
    if (nt_follower_in_spool(follow.follower))
        catch_signals();
    r = run(&follow, wait, &error);

    bool damaged = nt_follower_damaged(follow.follower);
    nt_follower_free(follow.follower);
    if (r < 0)
        return printer_fail(r, &error);
    return damaged ? CLI_FAILED : CLI_DONE;
}
