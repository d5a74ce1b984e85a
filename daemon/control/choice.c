#include "daemon/control/choice.h"

#include <inttypes.h>
#include <strings.h>

#include "daemon/control/describe.h"
#include "daemon/core/core.h"
#include "os/now.h"

/* A process that has only just started may not have been found yet, or not have answered. */
#define DISCOVERY_WAIT (1500 * NT_MILLISECOND)

#define LISTED_SIZE_MAX 300

static bool is_named(const struct process *process, const char *name) {
    return !process->gone && (strcasecmp(name, process_name(process)) == 0 ||
                              (process->labels.values[NT_PROCESS_ASSEMBLY] &&
                               strcasecmp(name, process->labels.values[NT_PROCESS_ASSEMBLY]) == 0));
}

int choice_read(struct request *request, struct choice *choice) {
    int r = request_pid(request, &choice->pid);

    if (r == 0)
        r = request_text(request, "name", &choice->name);
    if (r == 0 && !choice->pid == !choice->name)
        return nt_fail(&request->error, -EINVAL, "give either 'pid' or 'name'");
    if (r == 0 && request->core->phase > CORE_RUNNING)
        return nt_fail(&request->error, -ESHUTDOWN, "the daemon is stopping");
    choice->by_place = r == 0 && choice->name;
    NT_LIST_FOR_EACH (struct process, process, &request->core->processes.list, link)
        choice->by_place = choice->by_place && !is_named(process, choice->name);
    return r;
}

bool choice_has(const struct choice *choice, const struct process *process) {
    if (process->gone || choice->pid)
        return !process->gone && process->pid == choice->pid;
    return choice->by_place ? nt_place_is_called(&process->labels, choice->name)
                            : is_named(process, choice->name);
}

int choice_fail(struct request *request, const struct choice *choice) {
    conf_guess guess = {.word = choice->name};

    if (choice->pid)
        return nt_fail(&request->error, -ESRCH,
                       "the daemon has found no .NET process with pid %" PRIu64
                       "; 'nettrace doctor %" PRIu64 "' says why",
                       choice->pid, choice->pid);
    NT_LIST_FOR_EACH (struct process, process, &request->core->processes.list, link) {
        conf_guess_offer(&guess, process_name(process));
        conf_guess_offer(&guess, nt_place_of(&process->labels, NT_PLACE_OF_PROCESS).name);
    }
    if (guess.best)
        return nt_fail(&request->error, -ESRCH,
                       "no .NET process is called '%.100s'; did you mean '%.100s'?", choice->name,
                       guess.best);
    return nt_fail(&request->error, -ESRCH,
                   "no .NET process is called '%.100s'; 'nettrace ps' lists them", choice->name);
}

int choice_fail_ambiguous(struct request *request, const struct choice *choice, int code) {
    NT_CLEANUP(nt_buf_deinit) nt_buf list = {0};
    size_t count = 0, listed = 0;

    NT_LIST_FOR_EACH (struct process, process, &request->core->processes.list, link) {
        size_t before = list.size;

        if (!choice_has(choice, process) || count++ > listed)
            continue;
        nt_buf_printf(&list, "%s%.64s", listed ? ", " : "", process_name(process));
        nt_namesakes_put_place(describe_namesakes(request), &list, NT_PLACE_JOINT,
                               &process->labels);
        nt_buf_printf(&list, " (pid %" PRIu64 ")", process->pid);
        if (list.size > LISTED_SIZE_MAX && listed)
            list.size = before;
        else
            listed++;
    }
    return nt_fail(
        &request->error, code,
        "%zu processes have that name; choose one by its pid, pod, container or unit: %s%s", count,
        nt_buf_text(&list), listed < count ? " and others" : "");
}

int choice_await(struct request *request, const struct choice *choice, int64_t patience) {
    int64_t waited = now() - request->began;
    size_t count = 0;

    NT_LIST_FOR_EACH (struct process, process, &request->core->processes.list, link) {
        if (choice_has(choice, process) && !process->probed && waited < patience)
            return REQUEST_WAIT;
        count += choice_has(choice, process);
    }
    if (count)
        return 0;
    return waited < DISCOVERY_WAIT ? REQUEST_WAIT : choice_fail(request, choice);
}
