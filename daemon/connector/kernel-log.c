#include "daemon/connector/kernel-log.h"

#include <sys/klog.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

/* These are actions of syslog(2). Neither takes anything out of the log. */
#define ACTION_READ_ALL 3
#define ACTION_SIZE_BUFFER 10

/* The kernel gives the newest lines that fit. A kill in a cgroup takes about 6 KB. */
#define TEXT_SIZE_MAX NT_MIB

#define HOST_PID_NAMESPACE_INODE 0xEFFFFFFCU

/* A line that a process has written to the log has a higher priority number. */
#define KERNEL_PRIORITY_MAX 7

/*
 * The kernel quotes what users choose, such as a wrong option of a mount, and that may hold a
 * newline. The line after it looks like a message of its own, but repeats the prefix of the last.
 */
struct lines {
    nt_span left;
    nt_span prefix;   /* This is the last message's priority and time. */
    bool may_be_text; /* The last line may be the rest of the one before it. */
    bool was_kill;    /* It was a kill, whose name of 15 bytes is too short to hold another. */
};

/* These lines come before a kill, and say which limit was reached. */
struct preamble {
    bool is_open; /* No kill has followed it yet. */
    int64_t limit;
    nt_span group;
    uint64_t victim;
    nt_span doomed; /* All processes below this group die with the victim. */
};

enum kernel_log_access kernel_log_check(void) {
    struct stat status;

    if (stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != HOST_PID_NAMESPACE_INODE)
        return KERNEL_LOG_OTHER_PIDS;
    return klogctl(ACTION_SIZE_BUFFER, NULL, 0) > 0 ? KERNEL_LOG_READABLE : KERNEL_LOG_DENIED;
}

bool kernel_log_read(nt_buf *text) {
    nt_buf_clear(text);

    char *room = kernel_log_check() == KERNEL_LOG_READABLE
                     ? (char *)nt_buf_reserve(text, TEXT_SIZE_MAX)
                     : NULL;
    int size = room ? klogctl(ACTION_READ_ALL, room, TEXT_SIZE_MAX) : -1;

    text->size = (size_t)NT_MAX(size, 0);
    return size >= 0;
}

/* Returns zero if no number comes before `end`. */
static uint64_t take_number(nt_span *text, const char *end) {
    uint64_t number;

    return nt_text_to_number(nt_text_take_until(text, end), &number) ? number : 0;
}

static bool has_prefix(nt_span text, nt_span prefix) {
    return prefix.size && text.size >= prefix.size &&
           nt_span_equal((nt_span){text.data, prefix.size}, prefix);
}

/* A line reads "<3>[   12.345678][ T123] MESSAGE". The kernel may leave out either bracket. */
static nt_span take_message(struct lines *lines) {
    const nt_span whole = nt_text_take_until(&lines->left, "\n");
    nt_span line = whole;
    uint64_t priority;
    bool is_kernels = nt_span_skip(&line, "<") &&
                      nt_text_to_number(nt_text_take_until(&line, ">"), &priority) &&
                      priority <= KERNEL_PRIORITY_MAX;

    /* A user's text can add brackets to the prefix, but cannot take any away. */
    lines->may_be_text = !lines->was_kill && has_prefix(whole, lines->prefix);
    lines->was_kill = false;
    while (nt_span_starts_with(line, "["))
        nt_text_take_until(&line, "]");
    if (!lines->may_be_text)
        lines->prefix = (nt_span){whole.data, whole.size - line.size};
    nt_span_skip(&line, " ");
    return is_kernels ? line : nt_span_of("");
}

/* Returns the pid that the message says was killed, or zero. */
static uint64_t read_kill(nt_span message, bool *by_host) {
    *by_host = nt_span_skip(&message, "Out of memory");
    if (!*by_host && !nt_span_skip(&message, "Memory cgroup out of memory"))
        return 0;
    nt_span_skip(&message, " (oom_kill_allocating_task)");
    return nt_span_skip(&message, ": Killed process ") ? take_number(&message, " ") : 0;
}

/* Only a preamble's first line is checked against forgery, since the others repeat its prefix. */
static void read_preamble(nt_span message, bool may_be_text, struct preamble *preamble) {
    if (!may_be_text && nt_span_skip(&message, "memory: usage ")) {
        nt_text_take_until(&message, ", limit ");

        uint64_t kib = take_number(&message, "kB");
        *preamble = (struct preamble){
            .is_open = true, .limit = kib < NT_TIME_MAX / NT_KIB ? (int64_t)(kib * NT_KIB) : 0};
    } else if (preamble->is_open &&
               nt_span_skip(&message, "oom-kill:constraint=CONSTRAINT_MEMCG,")) {
        nt_text_take_until(&message, ",oom_memcg=");
        preamble->group = nt_text_take_until(&message, ",task_memcg=");
        nt_text_take_until(&message, ",pid=");
        preamble->victim = take_number(&message, ",");
    } else if (nt_span_skip(&message, "Tasks in ")) {
        preamble->doomed = nt_text_take_until(&message, " are going to be killed");
    }
}

static bool lies_in(nt_span path, nt_span group) {
    return has_prefix(path, group) && (path.size == group.size || path.data[group.size] == '/');
}

uint64_t kernel_log_count_kills(nt_span text) {
    uint64_t count = 0;
    bool by_host;

    for (struct lines lines = {.left = text}; lines.left.size; count += lines.was_kill)
        lines.was_kill = read_kill(take_message(&lines), &by_host) && !lines.may_be_text;
    return count;
}

enum kernel_log_answer kernel_log_find_kill(nt_span text, uint64_t skipped, uint64_t pid,
                                            nt_span path, struct logged_kill *kill) {
    enum kernel_log_answer answer = KERNEL_LOG_ABSENT;
    struct lines lines = {.left = text};
    struct preamble preamble = {0};

    for (uint64_t count = 0; lines.left.size;) {
        nt_span message = take_message(&lines);
        bool by_host;
        uint64_t killed = read_kill(message, &by_host);

        read_preamble(message, lines.may_be_text, &preamble);
        if (killed && killed == pid && lines.may_be_text)
            answer = KERNEL_LOG_DOUBTFUL;
        if (!killed || lines.may_be_text)
            continue;
        lines.was_kill = true;
        if (count++ < skipped || killed != pid) {
            /* A victim's name comes before its pid in the preamble, and can pose as another pid. */
            preamble.victim = 0;
            preamble.is_open = false;
            continue;
        }

        /* The last preamble is an earlier kill's if the kernel has left out this one's. */
        bool applies = !by_host && preamble.limit && preamble.group.size &&
                       (preamble.victim == pid ||
                        (lies_in(path, preamble.doomed) && lies_in(path, preamble.group)));
        *kill = applies ? (struct logged_kill){false, preamble.limit, preamble.group}
                        : (struct logged_kill){.by_host = by_host};
        return KERNEL_LOG_FOUND;
    }
    return answer;
}
