#include "daemon/control/diagnosis.h"

#include <stdio.h>

#include "conf/target.h"

/* The reason is `before`, then the diagnosis's detail and `after` unless that is NULL. */
static const struct {
    const char *word; /* for scripts; it never changes */
    const char *before, *after;
    const char *advice;
} causes[DIAGNOSIS_CAUSES] = {
    [DIAGNOSIS_USABLE] = {"not_found_yet", "its socket works, but the daemon has not taken it up",
                          NULL,
                          "A new process is found within a second. If this lasts, the daemon's log "
                          "says why; it may need a higher limit on open files."},
    [DIAGNOSIS_OPTED_OUT] = {"opted_out", "opted out by " CONF_PROFILE_VARIABLE "=off", NULL,
                             "Restart it without that variable."},
    [DIAGNOSIS_DISABLED] = {"diagnostics_disabled", "diagnostics are disabled by ", "=0",
                            "Restart it without that variable. To turn off only debuggers and "
                            "profilers, .NET 8 and later have DOTNET_EnableDiagnostics_Debugger=0 "
                            "and DOTNET_EnableDiagnostics_Profiler=0."},
    [DIAGNOSIS_DENIED] = {"permission", "permission to reach its socket is denied", NULL,
                          "Run nettraced as that process's user, as root, or with CAP_DAC_OVERRIDE "
                          "and CAP_SYS_PTRACE, as its systemd unit does. A security module can "
                          "forbid it too."},
    [DIAGNOSIS_STALE] = {"stale_socket", "its socket in ", " is stale: nothing listens on it",
                         "Restart the process. A runtime makes its socket only once."},
    [DIAGNOSIS_IMPOSTOR] = {"wrong_peer", "another process listens on its socket in ", "",
                            "Find out what made that socket, remove it, and restart the process."},
    [DIAGNOSIS_REMOVED] = {"socket_removed", "its socket was deleted from ",
                           ", or that folder was replaced",
                           "Restart the process, and keep whatever cleans that folder away from "
                           "dotnet-diagnostic-*. For systemd-tmpfiles, that is the line "
                           "'x /tmp/dotnet-diagnostic-*'."},
    [DIAGNOSIS_NO_SOCKET] = {"no_socket", "it has made no socket in ", "",
                             "Unless it is only just starting, that folder is missing or read-only "
                             "for it, or its runtime has diagnostics disabled. Restart it with "
                             "TMPDIR set to a short path that it may write to."},
    [DIAGNOSIS_NATIVE_AOT] =
        {"native_aot", "it is compiled with NativeAOT, without diagnostics", NULL,
         "Publish it with EventSourceSupport=true. It then sends events, but no stacks."},
    [DIAGNOSIS_ELSEWHERE] = {"out_of_scope", "its socket is in ",
                             ", where the daemon does not look",
                             "Add that folder to socket_dir, or leave socket_dir out to search the "
                             "whole host, and restart the daemon."},
    [DIAGNOSIS_OTHER_PID] = {"out_of_scope", "the daemon looks only at another process", NULL,
                             "Start the daemon without --pid."},
    [DIAGNOSIS_OLD_KERNEL] =
        {"old_kernel", "finding its socket takes openat2(), which is missing or forbidden", NULL,
         "That takes Linux 5.6 or later, and a unit without RestrictSUIDSGID= "
         "or DynamicUser=. Else name the folder of its socket with socket_dir."},
    [DIAGNOSIS_STUCK] =
        {"stuck", "looking at it, or at several processes of its user, hangs", NULL,
         "Its TMPDIR or its memory is probably on a FUSE or network file system that "
         "does not answer. Mend or unmount that, and the daemon carries on. A process that gets "
         "hardly any CPU time can also keep its memory locked for that long."},
    [DIAGNOSIS_NOT_DOTNET] = {"not_dotnet", "it does not run a .NET runtime", NULL,
                              "If it is a script or a wrapper, ask about its child; 'nettrace ps' "
                              "lists the candidates."},
    [DIAGNOSIS_THREAD] = {"thread", "it is a thread of process ", "", "Ask about that process."},
    [DIAGNOSIS_NO_PROCESS] = {"no_process", "there is no such process", NULL,
                              "For a process in a container, use its pid on the host, as 'nettrace "
                              "ps' shows it."},
};

static json_t *known_text(const char *text) {
    return request_json_text(*text ? text : NULL);
}

static json_t *describe(struct request *request, const struct diagnosis *diagnosis) {
    const char *after = causes[diagnosis->cause].after;
    json_t *object = json_object();
    char reason[sizeof(diagnosis->detail) + 128];

    snprintf(reason, sizeof(reason), "%s%s%s", causes[diagnosis->cause].before,
             after ? diagnosis->detail : "", after ? after : "");
    request_set(request, object, "pid", request_json_count(diagnosis->pid));
    request_set(request, object, "name",
                request_json_text(*diagnosis->name ? diagnosis->name : "unknown"));
    request_set(request, object, "attached", json_false());
    request_set(request, object, "reason", request_json_text(reason));
    request_set(request, object, "cause", json_string(causes[diagnosis->cause].word));
    request_set(request, object, "advice", json_string(causes[diagnosis->cause].advice));
    request_set(request, object, "uid",
                diagnosis->uid == DIAGNOSIS_NO_UID ? json_null()
                                                   : request_json_count(diagnosis->uid));
    request_set(request, object, "user", known_text(diagnosis->user));
    request_set_array(request, object, "sessions");
    return object;
}

void diagnosis_add_to_answer(struct request *request, const struct diagnosis *diagnosis) {
    json_t *stale = json_object_get(request->answer, "stale_sockets");

    if (diagnosis->cause != DIAGNOSIS_LEFTOVER && diagnosis->cause != DIAGNOSIS_MORE_LEFTOVERS)
        request_append(request, json_object_get(request->answer, "processes"),
                       describe(request, diagnosis));
    else if (stale && diagnosis->cause == DIAGNOSIS_LEFTOVER)
        request_append(request, stale, request_json_text(diagnosis->detail));
    else if (stale)
        request_set(request, request->answer, "more_stale_sockets", json_true());
}
