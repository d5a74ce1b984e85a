#include "daemon/connector/meter.h"

#include "daemon/connector/proc.h"
#include "os/now.h"

/* In less CPU time than this, a process can take only a few megabytes more. */
#define IDLE_CPU_MAX NT_MILLISECOND

/* The main process hears of a process each time that it has used this much. */
#define ACTIVE_CPU_MIN (20 * NT_MILLISECOND)

/* It also hears of the round after one that used this much, since a spike may have ended. */
#define BUSY_CPU_MIN (100 * NT_MILLISECOND)

/* It hears of this much more memory too, which takes little CPU time to get. */
#define RSS_GROWTH_MIN ((int64_t)(4 * NT_MIB))

/* A process that is recorded is asked about more often than this. */
#define INTEREST_LASTS (15 * NT_SECOND)

#define SCAN_INTERVAL (900 * NT_MILLISECOND)

/*
 * A read takes 10 to 25 us, as the caches allow. So scans cost about 0.3% of a core for all
 * processes together, and 0.1% of what each process uses besides. The scan for a question is made
 * in any case.
 */
#define SHARED_READS_PER_SECOND 120.0
#define READS_PER_CPU_SECOND 100.0
#define SECONDS_SAVED 10

/* A process with a thread in I/O may borrow half of this, to find out whether that is stuck. */
#define DEBT_MAX 2000.0

/* A process that has used no CPU for this long may be stopped. An idle one is seldom looked at. */
#define STILL_MIN (900 * NT_MILLISECOND)
#define STILL_INTERVAL (10 * NT_SECOND)

/* Waiting for a CPU may be the sign of a new limit, so limits are then read sooner. */
#define LIMITS_INTERVAL NT_MINUTE
#define LIMITS_INTERVAL_MIN (10 * NT_SECOND)
#define LIMITS_CPU_WAIT_MIN NT_SECOND

#define FAULTS_INTERVAL (900 * NT_MILLISECOND)
#define DESCRIPTORS_INTERVAL (9 * NT_SECOND)

void meter_deinit(struct meter *meter) {
    tasks_deinit(&meter->tasks);
}

/* A zombie has a CPU time, but no memory. Returns whether both were read. */
static bool read_memory(struct meter *meter, int64_t cpu, int64_t time) {
    struct usage *usage = &meter->usage;
    struct proc_status status;

    /* The clock goes by the pid, which was still this process's if its status can be read after. */
    if (cpu < usage->cpu || proc_read_open_status(meter->status_fd, &status) < 0)
        return false;
    usage->cpu = cpu;
    usage->earlier_time = meter->round.time;
    usage->earlier_cpu = meter->round.cpu;
    if (!status.rss)
        return false;
    if (!usage->time)
        usage->resources = NT_RESOURCES_UNKNOWN;
    usage->time = time;
    usage->rss = (int64_t)status.rss;
    usage->file_rss = (int64_t)status.file_rss;
    /* The kernel's counters are approximate, so the mark can seem to fall a little. */
    usage->peak_rss = NT_MAX(usage->peak_rss, (int64_t)status.peak_rss);
    usage->resources.threads = (int64_t)status.threads;
    return true;
}

static void scan_threads(struct meter *meter, int64_t time) {
    struct tasks *tasks = &meter->tasks;
    struct usage *usage = &meter->usage;

    meter->has_news |= tasks->in_io > 0;
    meter->allowance -= (double)tasks_scan(tasks, meter->pid, meter->proc_fd, time);
    meter->allowance = NT_MAX(meter->allowance, -DEBT_MAX);
    meter->has_news |= tasks->in_io > 0;
    usage->resources.cpu_wait = tasks->known ? tasks->cpu_wait : -1;
    usage->resources.io_wait = tasks->known ? tasks->io_wait : -1;
    usage->io_for = tasks->io_for;
}

/*
 * Stopping or freezing a process wakes its threads for a moment, so its last CPU use gives the
 * time.
 */
static void notice_stop(struct meter *meter, int64_t cpu, int64_t time) {
    struct usage *usage = &meter->usage;
    bool was_stopped = usage->stopped_since;

    if (cpu != meter->round.cpu || !meter->still.since) {
        meter->still.since = time;
        usage->stopped_since = 0;
    } else if (time - meter->still.since >= STILL_MIN &&
               (was_stopped || cpu - meter->still.cpu >= ACTIVE_CPU_MIN ||
                time - meter->still.looked >= STILL_INTERVAL)) {
        usage->stopped_by = tasks_why_still(meter->proc_fd);
        if (usage->stopped_by == THREAD_BLOCKED)
            usage->stopped_since = 0;
        else if (!was_stopped)
            usage->stopped_since = NT_MAX(meter->still.since, meter->still.looked);
        meter->still.looked = time;
        meter->still.cpu = cpu;
    }
    meter->has_news |= was_stopped || usage->stopped_since;
}

static void prepare_to_send(struct meter *meter, bool asked, int64_t time) {
    nt_resources *resources = &meter->usage.resources;
    bool has_waited = resources->cpu_wait - meter->limits_read.cpu_wait >= LIMITS_CPU_WAIT_MIN;

    if (!meter->limits_read.time ||
        time - meter->limits_read.time >= (has_waited ? LIMITS_INTERVAL_MIN : LIMITS_INTERVAL)) {
        resources->cpu_limit = cgroup_read_cpu_limits(meter->cgroup, &meter->cpu_limits);
        meter->limits_read = (typeof(meter->limits_read)){time, resources->cpu_wait};
    }
    cgroup_read_throttling(meter->cgroup, &meter->cpu_limits, &meter->usage);
    cgroup_read_pressure(meter->cgroup, resources);
    meter->usage.asked = asked;
    meter->sent_cpu = meter->usage.cpu;
    meter->sent_rss = meter->usage.rss;
    meter->has_news = false;
}

bool meter_read(struct meter *meter, int64_t time) {
    if (!meter->pid || !read_memory(meter, cpu_time_of(meter->pid), time))
        return false;

    bool is_first = !meter->asked || time - meter->asked > INTEREST_LASTS;
    meter->asked = time;
    if (time - meter->tasks.scanned >= SCAN_INTERVAL)
        scan_threads(meter, time);
    if (is_first) {
        meter->round = (typeof(meter->round)){.time = time, .cpu = meter->usage.cpu};
        meter->allowance = 0;
        meter->limits_read.time = 0;
    }
    prepare_to_send(meter, true, time);
    return true;
}

bool meter_track(struct meter *meter, size_t processes, int64_t time) {
    if (!meter->asked || time - meter->asked > INTEREST_LASTS)
        return false;

    int64_t cpu = cpu_time_of(meter->pid);
    if (cpu < meter->round.cpu)
        return false;

    double share = SHARED_READS_PER_SECOND / (double)processes;
    double earned = share * (double)(time - meter->round.time) +
                    READS_PER_CPU_SECOND * (double)(cpu - meter->round.cpu);
    meter->allowance = NT_MIN(meter->allowance, share * SECONDS_SAVED) + earned / NT_SECOND;
    if (meter->tasks.in_io ? meter->allowance > -DEBT_MAX / 2
                           : meter->allowance > 0 && time - meter->tasks.scanned >= SCAN_INTERVAL)
        scan_threads(meter, time);
    notice_stop(meter, cpu, time);

    bool sends = meter->has_news || meter->round.busy || cpu - meter->sent_cpu >= ACTIVE_CPU_MIN;
    if (sends || cpu - meter->usage.cpu >= IDLE_CPU_MAX)
        sends = read_memory(meter, cpu, time) &&
                (sends || meter->usage.rss - meter->sent_rss >= RSS_GROWTH_MIN);
    if (sends)
        prepare_to_send(meter, false, time);
    meter->round = (typeof(meter->round)){time, cpu, cpu - meter->round.cpu >= BUSY_CPU_MIN};
    return sends;
}

void meter_finish(struct meter *meter, int64_t time) {
    if (!meter->usage.time)
        return;
    read_memory(meter, cpu_time_of(meter->pid), time);

    /* If the cgroup has gone with the process, the last reading of it stands. */
    struct usage last = meter->usage;
    cgroup_read_throttling(meter->cgroup, &meter->cpu_limits, &last);
    if (last.throttled >= 0)
        meter->usage = last;
}

/* Faults and descriptors change only while the process runs. */
bool meter_wants_counts(struct meter *meter, struct meter_counts *counts, int64_t time) {
    int64_t used = meter->round.cpu - meter->counts.cpu;
    bool lists = !meter->counts.listed || time - meter->counts.listed >= DESCRIPTORS_INTERVAL;

    if (!meter->asked || used <= 0 ||
        (!lists && (used < ACTIVE_CPU_MIN || time - meter->counts.time < FAULTS_INTERVAL)))
        return false;
    meter->counts.time = time;
    meter->counts.cpu = meter->round.cpu;
    if (lists)
        meter->counts.listed = time;
    *counts = meter->counts;
    return true;
}

void meter_read_counts(int proc_fd, struct meter_counts *counts) {
    struct proc_stat stat;
    bool known = proc_read_stat(proc_fd, &stat) == 0;

    counts->minor_faults = known ? (int64_t)NT_MIN(stat.minor_faults, NT_TIME_MAX) : -1;
    counts->major_faults = known ? (int64_t)NT_MIN(stat.major_faults, NT_TIME_MAX) : -1;
    counts->descriptors = counts->listed == counts->time ? proc_count_descriptors(proc_fd) : -1;
}

void meter_take_counts(struct meter *meter, const struct meter_counts *counts) {
    nt_resources *resources = &meter->usage.resources;

    meter->has_news |= resources->minor_faults < 0 && counts->minor_faults >= 0;
    resources->minor_faults = NT_MAX(resources->minor_faults, counts->minor_faults);
    resources->major_faults = NT_MAX(resources->major_faults, counts->major_faults);
    if (counts->descriptors > 0)
        resources->descriptors = counts->descriptors;
}
