#include "daemon/connector/cpu-events.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "daemon/connector/proc.h"
#include "lib/base/text.h"
#include "lib/native/sample.h"
#include "lib/store/file.h"

#define ONLINE_CPUS "/sys/devices/system/cpu/online"

/* By default the kernel lets a user lock this much for each CPU, and a page for the header. */
#define RING_SIZE_MAX (512 * NT_KIB)
#define RING_SIZE_MIN (64 * NT_KIB)

/* Timers for threads leave the last quarter of the descriptors to the rest of the connector. */
#define DESCRIPTORS_KEPT_SHARE 4

#define ALL_THREADS (-1)
#define OWN_THREAD 0

bool cpu_list_next(nt_cursor *list, uint16_t *first, uint16_t *last) {
    nt_span item = nt_cursor_until(list, ',');
    nt_cursor range = nt_cursor_over(item.data, item.size - nt_span_ends_with(item, "\n"));
    uint64_t from, to;

    if (!nt_text_to_number(nt_cursor_until(&range, '-'), &from))
        return false;
    if (!nt_text_to_number(nt_cursor_until(&range, '-'), &to))
        to = from;
    *first = (uint16_t)from;
    *last = (uint16_t)to;
    return from <= to && to <= UINT16_MAX;
}

/* The timer is off, so that it can get its filter and its ring first. A period of 0 never ticks. */
static int open_timer(const struct cpu_events *events, pid_t thread, int cpu, int64_t period) {
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attributes),
        .config = period ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_DUMMY,
        .sample_period = (uint64_t)period,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | NT_SAMPLE_TYPE,
        .sample_regs_user = NT_SAMPLE_REGISTERS,
        .sample_stack_user = NT_SAMPLE_STACK_SIZE,
        .sample_id_all = true,
        .disabled = true,
        .exclude_idle = true,
        .exclude_kernel = !events->status.has_kernel,
        .exclude_callchain_kernel = !events->status.has_kernel,
        /* New threads get the timers of the one that starts them, but new processes do not. */
        .inherit = thread != ALL_THREADS,
        .inherit_thread = thread != ALL_THREADS,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attributes, thread, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

static int control(int fd, unsigned long request, int argument) {
    return ioctl(fd, request, argument) < 0 ? -errno : 0;
}

static void unmap_rings(struct cpu_events *events) {
    for (size_t i = 0; i < events->rings.count; i++) {
        if (events->rings.items[i].mapping)
            munmap(events->rings.items[i].mapping, events->ring_size);
        events->rings.items[i].mapping = NULL;
    }
}

void cpu_events_close(struct cpu_events *events) {
    unmap_rings(events);
    for (size_t i = 0; i < events->rings.count; i++) {
        nt_file_close(&events->rings.items[i].fast_fd);
        nt_file_close(&events->rings.items[i].fd);
    }
    free(events->rings.items);
    memset(&events->rings, 0, sizeof(events->rings));
    cpu_filter_close(&events->filter);
    nt_file_close(&events->kallsyms_fd);
}

/* Opens the event that is to own the ring, on each CPU that is online. */
static int open_rings(struct cpu_events *events, pid_t thread, int64_t period) {
    NT_CLEANUP(nt_buf_deinit) nt_buf online = {0};
    int r = proc_read(AT_FDCWD, ONLINE_CPUS, &online);
    nt_cursor list = nt_cursor_over(online.data, online.size);

    for (uint16_t first, last; r == 0 && cpu_list_next(&list, &first, &last);) {
        for (int cpu = first; r == 0 && cpu <= last; cpu++) {
            if (!NT_ARRAY_RESERVE(&events->rings, events->rings.count + 1))
                return -ENOMEM;

            int fd = open_timer(events, thread, cpu, period);
            if (fd >= 0)
                events->rings.items[events->rings.count++] =
                    (struct cpu_ring){.cpu = cpu, .fd = fd, .fast_fd = -1};
            else if (fd != -ENODEV) /* That CPU has just gone offline. */
                r = fd;
        }
    }
    return r == 0 && !events->rings.count ? -ENODEV : r;
}

/*
 * A ring lasts while it is mapped, so this keeps it from one inspector to the next. Rings are
 * locked memory, of which the user's other programs may have taken some.
 */
static int map_rings(struct cpu_events *events) {
    int r = -EPERM;

    for (size_t size = RING_SIZE_MAX; r < 0 && size >= RING_SIZE_MIN; size /= 2) {
        unmap_rings(events);
        events->ring_size = size + (size_t)getpagesize();
        r = 0;
        for (size_t i = 0; r == 0 && i < events->rings.count; i++) {
            struct cpu_ring *ring = &events->rings.items[i];
            void *mapping =
                mmap(NULL, events->ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);

            if (mapping == MAP_FAILED)
                r = -errno;
            else
                ring->mapping = mapping;
        }
    }
    return r;
}

static int add_filter_and_fast_timer(const struct cpu_events *events, struct cpu_ring *ring) {
    int r = control(ring->fd, PERF_EVENT_IOC_SET_BPF, events->filter.program_fd);

    if (r < 0 || events->periods[CPU_FAST] == events->periods[CPU_NORMAL])
        return r;
    r = ring->fast_fd = open_timer(events, ALL_THREADS, ring->cpu, events->periods[CPU_FAST]);
    if (r >= 0)
        r = control(ring->fast_fd, PERF_EVENT_IOC_SET_BPF, events->filter.program_fd);
    return r < 0 ? r : control(ring->fast_fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd);
}

/* Notes why there are no samples. `unsupported` is the cause if the kernel lacks something. */
static bool fail(struct cpu_events *events, int r, enum cpu_cause denied,
                 enum cpu_cause unsupported) {
    events->status.error = -r;
    if (r == -EACCES || r == -EPERM)
        events->status.cause = denied;
    else if (r == -ENOSYS || r == -EINVAL || r == -EOPNOTSUPP || r == -E2BIG)
        events->status.cause = unsupported;
    else
        events->status.cause = CPU_FAILED;
    cpu_events_close(events);
    return false;
}

static bool open_per_cpu(struct cpu_events *events) {
    int r = open_rings(events, ALL_THREADS, events->periods[CPU_NORMAL]);

    if (r < 0)
        return fail(events, r, CPU_DENIED, CPU_NO_EVENTS);
    r = cpu_filter_open(&events->filter);
    if (r < 0)
        return fail(events, r, CPU_DENIED, CPU_OLD_KERNEL);
    r = map_rings(events);
    if (r < 0)
        return fail(events, r, CPU_LOCKED_MEMORY, CPU_FAILED);
    for (size_t i = 0; r == 0 && i < events->rings.count; i++)
        r = add_filter_and_fast_timer(events, &events->rings.items[i]);
    return r == 0 || fail(events, r, CPU_DENIED, CPU_OLD_KERNEL);
}

static bool open_per_thread(struct cpu_events *events) {
    int r = open_rings(events, OWN_THREAD, 0);

    /* An ordinary user is usually allowed to see only the time outside the kernel. */
    if (r == -EACCES) {
        events->status.has_kernel = false;
        r = open_rings(events, OWN_THREAD, 0);
    }
    if (r < 0)
        return fail(events, r, CPU_THREADS_DENIED, CPU_OLD_KERNEL);
    r = map_rings(events);
    return r == 0 || fail(events, r, CPU_LOCKED_MEMORY, CPU_FAILED);
}

void cpu_events_open(struct cpu_events *events, const conf_cpu *config) {
    *events = (struct cpu_events){
        .status = {.has_kernel = true, .clock_offset = proc_own_offsets().monotonic},
        .periods = {[CPU_NORMAL] = config->period, [CPU_FAST] = config->fast_period},
        .filter = {-1, -1},
        .kallsyms_fd = -1,
    };
    if (!open_per_cpu(events) && config->per_thread && open_per_thread(events)) {
        events->status.cause = CPU_AVAILABLE;
        events->status.per_thread = true;
    }
    events->status.cpus = (uint32_t)events->rings.count;

    /* It shows addresses for good if whoever opened it had CAP_SYSLOG. */
    if (events->rings.count && events->status.has_kernel)
        events->kallsyms_fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
}

static void close_thread_timers(struct cpu_sampling *sampling) {
    for (size_t i = 0; i < sampling->timer_fds.count; i++)
        close(sampling->timer_fds.items[i]);
    free(sampling->timer_fds.items);
    memset(&sampling->timer_fds, 0, sizeof(sampling->timer_fds));
}

/* A thread that has ended is no error. After any other, the caller closes all the timers. */
static int add_thread_timer(const struct cpu_events *events, struct cpu_sampling *sampling,
                            int proc_fd, uint64_t thread, const struct cpu_ring *ring) {
    struct rlimit limit;
    char name[32];

    if (!NT_ARRAY_RESERVE(&sampling->timer_fds, sampling->timer_fds.count + 1))
        return -ENOMEM;

    int fd = open_timer(events, (pid_t)thread, ring->cpu, events->periods[CPU_FAST]);

    /* If that id is still one of the process's threads, it was not another's a moment ago. */
    snprintf(name, sizeof(name), "task/%" PRIu64, thread);
    if (fd == -ESRCH || faccessat(proc_fd, name, F_OK, 0) < 0) {
        nt_file_close(&fd);
        return 0;
    }
    if (fd < 0)
        return fd;
    sampling->timer_fds.items[sampling->timer_fds.count++] = fd;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
        (rlim_t)fd > limit.rlim_cur - limit.rlim_cur / DESCRIPTORS_KEPT_SHARE)
        return -EMFILE;

    int r = control(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd);
    return r < 0 ? r : control(fd, PERF_EVENT_IOC_ENABLE, 0);
}

/* The threads are all listed first, since one that has inherited timers must get no more. */
static int open_thread_timers(const struct cpu_events *events, struct cpu_sampling *sampling,
                              int proc_fd) {
    NT_CLEANUP(nt_map_deinit) nt_map threads = {0};
    int r = proc_update_threads(proc_fd, &threads);

    for (nt_map_entry *thread = NULL; r == 0 && (thread = nt_map_next(&threads, thread));)
        for (size_t i = 0; r == 0 && i < events->rings.count; i++)
            r = add_thread_timer(events, sampling, proc_fd, thread->key, &events->rings.items[i]);
    if (r < 0)
        close_thread_timers(sampling);
    return r;
}

/* A CPU that has gone offline refuses, which cpu_events_check() finds out. */
static void switch_timers(const struct cpu_events *events, enum cpu_rate rate, bool on) {
    for (size_t i = 0; i < events->rings.count; i++)
        control(rate == CPU_FAST ? events->rings.items[i].fast_fd : events->rings.items[i].fd,
                on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

int cpu_events_set_rate(struct cpu_events *events, struct cpu_sampling *sampling, int pidfd,
                        int proc_fd, enum cpu_rate rate, uint64_t *taken) {
    bool one_rate =
        events->status.per_thread || events->periods[CPU_FAST] == events->periods[CPU_NORMAL];
    enum cpu_rate old = sampling->rate;
    int r = 0;

    *taken = cpu_events_take_count(events, sampling, pidfd);
    if (rate != CPU_OFF && one_rate)
        rate = CPU_NORMAL;
    if (rate == old)
        return 0;
    if (events->status.cause != CPU_AVAILABLE)
        return -EOPNOTSUPP;

    if (rate == CPU_OFF && events->status.per_thread)
        close_thread_timers(sampling);
    else if (rate == CPU_OFF)
        cpu_filter_clear(&events->filter, pidfd);
    else if (events->status.per_thread)
        r = open_thread_timers(events, sampling, proc_fd);
    else
        r = cpu_filter_set(&events->filter, pidfd, (uint64_t)events->periods[rate]);
    if (r < 0)
        return r == -ENOENT ? -ESRCH : r;

    sampling->rate = rate;
    sampling->counted = 0;
    if (events->status.per_thread)
        return 0;
    if (rate != CPU_OFF && events->users[rate]++ == 0)
        switch_timers(events, rate, true);
    if (old != CPU_OFF && --events->users[old] == 0)
        switch_timers(events, old, false);
    return 0;
}

uint64_t cpu_events_take_count(const struct cpu_events *events, struct cpu_sampling *sampling,
                               int pidfd) {
    uint64_t before = sampling->counted;

    if (sampling->rate != CPU_OFF && !events->status.per_thread)
        sampling->counted = NT_MAX(before, cpu_filter_count(&events->filter, pidfd));
    return sampling->counted - before;
}

/* The nanoseconds for which its timers have run. */
static uint64_t read_count(const struct cpu_ring *ring) {
    uint64_t counts[2] = {0};

    nt_file_read(ring->fd, &counts[0], sizeof(counts[0]));
    if (ring->fast_fd >= 0)
        nt_file_read(ring->fast_fd, &counts[1], sizeof(counts[1]));
    return counts[0] + counts[1];
}

/* A CPU's timers stop for good when it goes offline, and one that comes later has none. */
bool cpu_events_check(struct cpu_events *events) {
    uint32_t before = events->status.missing_cpus;
    long working = 0;

    if (!events->users[CPU_NORMAL] && !events->users[CPU_FAST])
        return false;

    long online = sysconf(_SC_NPROCESSORS_ONLN);
    for (size_t i = 0; i < events->rings.count; i++) {
        uint64_t count = read_count(&events->rings.items[i]);

        working += read_count(&events->rings.items[i]) > count;
    }
    events->status.missing_cpus = (uint32_t)NT_MAX(online - working, 0);
    return events->status.missing_cpus != before;
}
