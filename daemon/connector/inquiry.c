#include "daemon/connector/inquiry.h"

#include <unistd.h>

#include "conf/target.h"
#include "daemon/base/now.h"
#include "daemon/connector/cgroup.h"
#include "daemon/connector/proc.h"

struct inquiry;

/* Fills `body`, on another thread. Of the target it may use `pid`, `proc_fd` and `cgroup`. */
typedef int inquiry_fn(struct inquiry *inquiry, const struct target *target);

struct inquiry {
    struct errand errand;
    struct target *target;
    enum message_type answer;
    inquiry_fn *read;
    int status;
    nt_buf body;
    struct facts facts;
    bool traceable;
};

static void run(struct errand *errand) {
    struct inquiry *inquiry = NT_CONTAINER_OF(errand, struct inquiry, errand);
    int r = inquiry->read(inquiry, inquiry->target);

    inquiry->status = r < 0 ? r : nt_buf_status(&inquiry->body);
}

static int begin(struct target *target, struct inquiry question);

static void conclude(const struct inquiry *inquiry, struct target *target) {
    unsigned bit = 1U << inquiry->answer;

    target->inquiries &= ~bit;
    if (inquiry->status == 0)
        connector_say(target->connector, inquiry->answer, target->number,
                      nt_buf_span(&inquiry->body));
    if (target->asked_again & bit)
        begin(target, (struct inquiry){.answer = inquiry->answer, .read = inquiry->read});
    target->asked_again &= ~bit;
    if (inquiry->answer != MESSAGE_FOUND)
        return;
    target->traceable = inquiry->traceable;
    target->announced = inquiry->status == 0;
    if (!target->announced)
        target_free(target);
    else if (target->uses_port)
        connector_say(target->connector, MESSAGE_WAITING, target->number, (nt_span){0});
}

static void done(struct errand *errand) {
    struct inquiry *inquiry = NT_CONTAINER_OF(errand, struct inquiry, errand);
    struct target *target = inquiry->target;

    if (!errand->cancelled)
        conclude(inquiry, target);
    if (inquiry->answer == MESSAGE_FOUND)
        connector_end_search(target->connector);
    target_release(target);
    facts_deinit(&inquiry->facts);
    nt_buf_deinit(&inquiry->body);
    free(inquiry);
}

static int begin(struct target *target, struct inquiry question) {
    unsigned bit = 1U << question.answer;

    /* The open one may have done its reading already, before whatever prompted this one. */
    if (target->inquiries & bit) {
        target->asked_again |= bit;
        return 0;
    }

    struct inquiry *inquiry = malloc(sizeof(*inquiry));
    if (!inquiry)
        return -ENOMEM;
    *inquiry = question;
    inquiry->target = target;
    inquiry->errand = (struct errand){.run = run, .done = done};

    int r = target_add_errand(target, &inquiry->errand);
    if (r < 0)
        free(inquiry);
    else
        target->inquiries |= bit;
    return r;
}

static int read_process(struct inquiry *inquiry, const struct target *target) {
    struct facts *facts = &inquiry->facts;
    struct proc_stat stat;

    if (proc_read_stat(target->proc_fd, &stat) < 0)
        return -ESRCH;
    inquiry->traceable = proc_read_variable(target->proc_fd, CONF_PROFILE_VARIABLE,
                                            &facts->texts[FACT_PROFILE]) == 0;
    facts->numbers.start_time = stat.start_time;
    facts->numbers.started = now() - (now_on(CLOCK_BOOTTIME) - proc_ticks_to_time(stat.start_time));
    facts->numbers.clock_offset = proc_read_offsets(target->proc_fd).monotonic;
    facts->numbers.memory_room = cgroup_memory_room(target->cgroup);
    facts->texts[FACT_COMMAND_LINE] = proc_read_command_line(target->proc_fd);

    char *path = cgroup_path(target->cgroup);
    facts->texts[FACT_UNIT] = cgroup_unit(path);
    facts->texts[FACT_CONTAINER] = cgroup_container(path);
    free(path);
    return 0;
}

static int read_facts(struct inquiry *inquiry, const struct target *target) {
    int r = target->pid ? read_process(inquiry, target) : 0;

    inquiry->facts.texts[FACT_USER] = proc_user_name(inquiry->facts.numbers.uid);
    facts_encode(&inquiry->body, &inquiry->facts);
    return r;
}

int inquiry_facts(struct target *target, const struct facts_numbers *numbers) {
    int r = begin(
        target,
        (struct inquiry){.answer = MESSAGE_FOUND, .read = read_facts, .facts.numbers = *numbers});

    if (r == 0)
        connector_begin_search(target->connector);
    return r;
}

/* The merge waits for this answer, and a thread's `status` is not for its process to hold up. */
void inquiry_threads(struct target *target) {
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};
    size_t count = 0;

    if (target->pid)
        proc_update_threads(target->proc_fd, &target->threads);
    for (nt_map_entry *entry = NULL;
         (entry = nt_map_next(&target->threads, entry)) && count++ < PROTOCOL_THREADS_MAX;) {
        struct thread_ids ids = {.local = (uint32_t)entry->number, .host = (uint32_t)entry->key};
        nt_buf_put(&body, &ids, sizeof(ids));
    }
    connector_say(target->connector, MESSAGE_THREADS, target->number, nt_buf_span(&body));
}

/* A process that has just ended has none, and the last list still holds for its stacks. */
static int read_images(struct inquiry *inquiry, const struct target *target) {
    int r = proc_read_images(target->proc_fd, &inquiry->body);

    return r == 0 && !inquiry->body.size ? -ESRCH : r;
}

void inquiry_images(struct target *target) {
    if (target->pid)
        begin(target, (struct inquiry){.answer = MESSAGE_IMAGES, .read = read_images});
}

static int read_usage(struct inquiry *inquiry, const struct target *target) {
    struct proc_stat stat;

    if (proc_read_stat(target->proc_fd, &stat) < 0 || stat.state == 'Z')
        return -ESRCH;

    struct usage usage = {
        .cpu = proc_ticks_to_time(stat.cpu_ticks),
        .rss = (int64_t)stat.rss_pages * sysconf(_SC_PAGESIZE),
    };
    cgroup_read_throttling(target->cgroup, &usage);
    nt_buf_put(&inquiry->body, &usage, sizeof(usage));
    return 0;
}

void inquiry_usage(struct target *target) {
    if (!target->pid || target_has_exited(target))
        return;
    target->oom_kills = cgroup_oom_kills(target->cgroup);
    begin(target, (struct inquiry){.answer = MESSAGE_USAGE, .read = read_usage});
}
