/* The process is pid 42, in shop.service below shop.slice. The host had 5 kills before it. */
#include <signal.h>

#include "daemon/connector/oom.h"
#include "tests/unit/test.h"

#define UNKNOWN (-1)
#define GONE (-1)
#define NO_LOG NULL

#define LIMIT(kib, group, pid)                                                                     \
    "<6>[  71.000001] memory: usage 1kB, limit " #kib "kB, failcnt 41\n"                           \
    "<6>[  71.000002] oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),oom_memcg=" group       \
    ",task_memcg=/x,task=dotnet,pid=" #pid ",uid=0\n"
#define KILL(pid) "<3>[  71.000003] Memory cgroup out of memory: Killed process " #pid " (a) x\n"
#define DOOM(group) "<6>Tasks in " group " are going to be killed due to memory.oom.group set\n"

/* The kernel quotes a user's text, which holds a newline. */
#define QUOTED(text) "<3>[  72.000001] tmpfs: Unknown parameter '\n<3>[  72.000001] " text "'\n"
#define MADE_UP(pid) QUOTED("Out of memory: Killed process " #pid " (a)")

struct situation {
    int status;
    const char *log;
    int64_t on_host, in_own, in_slice; /* These are the kills since it was found. */
};

static struct ending judge(struct situation situation) {
    struct oom_evidence evidence = {
        .pid = 42,
        .cgroup = "0::/shop.slice/shop.service\n",
        .history = {.host_at_first = 5, .before = {.host = 5}},
        .now = {.host = situation.on_host < 0 ? -1 : 5 + situation.on_host},
        .has_log = situation.log,
        .log = nt_span_of(situation.log ?: ""),
    };
    struct ending ending = {.status = situation.status};

    memset(evidence.now.groups, -1, sizeof(evidence.now.groups));
    evidence.now.groups[0] = situation.in_own;
    evidence.now.groups[1] = situation.in_slice;
    oom_judge(&evidence, &ending);
    return ending;
}

TEST(oom, the_log_confirms_a_kill_whose_status_and_cgroup_are_gone) {
    static const struct {
        const char *log;
        int64_t kills, kib;
        const char *group;
        bool by_host;
    } cases[] = {
        {LIMIT(200, "/shop.slice/shop.service", 42) KILL(42), 1, 200, "", false},
        {LIMIT(300, "/shop.slice", 42) KILL(42) LIMIT(9, "/b", 7) KILL(7), 2, 300, "shop.slice",
         false},
        {LIMIT(300, "/shop.slice", 7) KILL(7) DOOM("/shop.slice") KILL(42), 2, 300, "shop.slice",
         false},
        /* The kernel has left out what comes before these kills. */
        {LIMIT(9, "/shop.slice", 7) KILL(7) KILL(42), 2, 0, "", false},
        {LIMIT(9, "/shop", 7) KILL(7) DOOM("/shop") KILL(8) KILL(42), 3, 0, "", false},
        /* Neither a made-up kill nor a made-up limit takes the place of the true one. */
        {KILL(42) MADE_UP(7), 1, 0, "", false},
        {LIMIT(9, "/b", 7) KILL(7) QUOTED("memory: usage 1kB, limit 5kB") QUOTED(
             "oom-kill:constraint=CONSTRAINT_MEMCG,,oom_memcg=/b,task_memcg=/b,pid=42,") KILL(42),
         2, 0, "", false},
        /* The first victim has named itself ",pid=42,". */
        {LIMIT(9, "/b", 42) KILL(7) KILL(42), 2, 0, "", false},
        {"<3>Out of memory: Killed process 42 (a)\n", 1, 0, "", true},
        {"<3>[ 1.0][ T9] Out of memory (oom_kill_allocating_task): Killed process 42 (a)", 1, 0, "",
         true},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        struct ending ending =
            judge((struct situation){UNKNOWN, cases[i].log, cases[i].kills, GONE, GONE});

        CHECK_INT(ending.oom.kill, NT_OOM_CONFIRMED);
        CHECK_INT(ending.status, SIGKILL);
        CHECK_INT(ending.oom.kills, 1);
        CHECK_INT(ending.oom.limit, cases[i].kib * 1024);
        CHECK_TEXT(ending.oom.group, cases[i].group);
        CHECK_INT(ending.oom.by_host, cases[i].by_host);
    }
}

TEST(oom, anothers_kill_is_never_taken_for_its_own) {
    static const struct situation cases[] = {
        {SIGKILL, KILL(7), 1, 1, 1},
        {UNKNOWN, KILL(421) KILL(4), 2, GONE, 2},
        {SIGKILL, KILL(42) KILL(7), 1, GONE, 1}, /* An earlier process had its pid. */
        {SIGKILL, KILL(7) "<11>Out of memory: Killed process 42 (written by a user)\n", 1, GONE, 1},
        {SIGKILL, KILL(7) "<4>a: Out of memory: Killed process 42 (a)\n", 1, GONE, 1},
        {SIGKILL, KILL(7) MADE_UP(42), 1, 0, 0},
        {SIGKILL, "<3>a: '\n<3>[1] Out of memory: Killed process 42 (a)\n", 1, 0, 0},
        {0, NO_LOG, 1, 1, 1},
        {137 << 8, NO_LOG, 1, 1, 1},
        {SIGTERM, NO_LOG, 1, 1, 1},
        {SIGKILL, NO_LOG, 1, 0, 1},
        {UNKNOWN, NO_LOG, 1, GONE, 0},
        {UNKNOWN, NO_LOG, 0, GONE, GONE},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        struct ending ending = judge(cases[i]);

        CHECK_INT(ending.oom.kill, NT_OOM_NO);
        CHECK_INT(ending.status, cases[i].status);
    }
}

TEST(oom, counts_alone_leave_a_doubt) {
    static const struct {
        struct situation situation;
        nt_oom_kill kill;
        const char *group;
    } cases[] = {
        {{SIGKILL, NO_LOG, 1, 1, 1}, NT_OOM_LIKELY, ""},
        {{UNKNOWN, NO_LOG, 1, GONE, 1}, NT_OOM_POSSIBLE, "shop.slice"},
        {{SIGKILL, NO_LOG, 1, GONE, GONE}, NT_OOM_POSSIBLE, ""},
        {{SIGKILL, NO_LOG, UNKNOWN, GONE, GONE}, NT_OOM_UNKNOWN, ""},
        /* Where the log has no times, a true kill can look like the rest of another message. */
        {{SIGKILL, KILL(7) "<3>a\n<3>Out of memory: Killed process 42 (a)\n", 1, 1, 1},
         NT_OOM_LIKELY,
         ""},
        /* The log has been cleared or overwritten since the first kill. */
        {{SIGKILL, KILL(7), 2, GONE, 2}, NT_OOM_POSSIBLE, "shop.slice"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        struct ending ending = judge(cases[i].situation);

        CHECK_INT(ending.oom.kill, cases[i].kill);
        CHECK_TEXT(ending.oom.group, cases[i].group);
    }
}
