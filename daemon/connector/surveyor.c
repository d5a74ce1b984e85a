#include "daemon/connector/surveyor.h"

#include "daemon/connector/locate.h"
#include "daemon/connector/survey.h"
#include "daemon/connector/target.h"

/* As many as the control socket has clients, so they pile up further only if one is stuck. */
#define SURVEYS_MAX 64

struct surveyor {
    struct errand errand;
    struct connector *connector;
    uint64_t request;
    struct survey survey;
};

static void answer(struct connector *connector, enum message_type type, uint64_t request,
                   nt_span body) {
    wire_send(&connector->wire, &(struct message){.type = type, .request = request, .body = body},
              -1);
}

static void run(struct errand *errand) {
    survey_run(&NT_CONTAINER_OF(errand, struct surveyor, errand)->survey);
}

static void on_done(struct errand *errand) {
    struct surveyor *surveyor = NT_CONTAINER_OF(errand, struct surveyor, errand);
    struct survey *survey = &surveyor->survey;
    uint8_t complete = !survey->incomplete;

    for (size_t i = 0; i < survey->findings.count; i++)
        answer(surveyor->connector, MESSAGE_FINDING, surveyor->request,
               BODY_OF(survey->findings.items[i]));
    answer(surveyor->connector, MESSAGE_SURVEYED, surveyor->request, BODY_OF(complete));
    surveyor->connector->surveys--;
    survey_deinit(survey);
    free(surveyor);
}

/* One that is missed for lack of memory is only looked at needlessly. */
static void note_targets(struct survey *survey, const struct connector *connector) {
    struct statx status;

    NT_LIST_FOR_EACH (struct target, target, &connector->targets, link) {
        if (!target->announced)
            continue;
        nt_map_insert(&survey->known_pids, target->pid);
        if (target->socket_fd >= 0 && locate_is_socket(target->socket_fd, "", &status))
            nt_map_insert(&survey->known_inodes, status.stx_ino);
    }
}

void surveyor_begin(struct connector *connector, uint64_t request, uint64_t pid) {
    struct surveyor *surveyor = connector->surveys < SURVEYS_MAX ? malloc(sizeof(*surveyor)) : NULL;
    uint8_t complete = false;

    if (!surveyor) {
        answer(connector, MESSAGE_SURVEYED, request, BODY_OF(complete));
        return;
    }
    *surveyor = (struct surveyor){
        .errand = {.run = run, .done = on_done, .uid = ERRAND_NO_UID},
        .connector = connector,
        .request = request,
        .survey = {.folders = &connector->discovery->socket_dir,
                   .only_pid = connector->only_pid,
                   .pid = pid},
    };
    note_targets(&surveyor->survey, connector);
    errands_list_stuck(&connector->errands, &surveyor->survey.stuck_pids,
                       &surveyor->survey.stuck_uids);
    connector->surveys++;
    if (errands_add(&connector->errands, &surveyor->errand) < 0) {
        surveyor->survey.incomplete = true;
        on_done(&surveyor->errand);
    }
}
