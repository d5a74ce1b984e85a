#include "daemon/inspector/sandbox.h"

#include <errno.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/base/privileges.h"

/* Of the heap. Files that are mapped for reading do not count. */
#define MEMORY_MAX (512 * NT_MIB)

/* AddressSanitizer reserves terabytes, and needs stderr for its reports. */
#if defined(__SANITIZE_ADDRESS__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED __has_feature(address_sanitizer)
#else
#define SANITIZED 0
#endif

static const int always_allowed[] = {
    SCMP_SYS(brk),        SCMP_SYS(clock_gettime),   SCMP_SYS(close),
    SCMP_SYS(exit_group), SCMP_SYS(mremap),          SCMP_SYS(munmap),
    SCMP_SYS(poll),       SCMP_SYS(ppoll),           SCMP_SYS(pread64),
    SCMP_SYS(recvmsg),    SCMP_SYS(restart_syscall),
};

static int add_rules(scmp_filter_ctx filter, int main_fd) {
    const struct {
        int call;
        struct scmp_arg_cmp condition;
    } conditional[] = {
        {SCMP_SYS(sendto), {0, SCMP_CMP_EQ, (scmp_datum_t)main_fd, 0}},
        {SCMP_SYS(mmap), {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
        {SCMP_SYS(madvise), {2, SCMP_CMP_EQ, MADV_DONTNEED, 0}},
        {SCMP_SYS(madvise), {2, SCMP_CMP_EQ, MADV_POPULATE_READ, 0}},
#if SANITIZED
        {SCMP_SYS(madvise), {2, SCMP_CMP_EQ, MADV_NOHUGEPAGE, 0}},
        {SCMP_SYS(mprotect), {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
        {SCMP_SYS(sigaltstack), {0, SCMP_CMP_EQ, 0, 0}},
        {SCMP_SYS(write), {0, SCMP_CMP_EQ, STDERR_FILENO, 0}},
#endif
    };
    int r = 0;

    for (size_t i = 0; r == 0 && i < NT_COUNT(always_allowed); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, always_allowed[i], 0);
    for (size_t i = 0; r == 0 && i < NT_COUNT(conditional); i++)
        r = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, conditional[i].call, 1,
                                   &conditional[i].condition);
    return r;
}

/* Other calls fail rather than kill, since the C library tries a few and does without them. */
static int load_filter(int main_fd) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int r = filter ? add_rules(filter, main_fd) : -ENOMEM;

    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r;
}

int sandbox_enter(int supply_fd, int main_fd, nt_error *error) {
    struct rlimit memory;

    /* The main process has our user id. Until the capabilities go, they keep it from tracing us. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0 ||
        getrlimit(RLIMIT_DATA, &memory) < 0)
        return nt_fail_errno(error, -errno, "cannot keep its memory private");

    int r = privileges_drop(error);
    if (r < 0)
        return r;
    memory.rlim_cur = memory.rlim_max = NT_MIN(memory.rlim_cur, MEMORY_MAX);
    if ((!SANITIZED && setrlimit(RLIMIT_DATA, &memory) < 0) || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return nt_fail_errno(error, -errno, "cannot limit itself");
    closefrom(NT_MAX(supply_fd, main_fd) + 1);
    r = load_filter(main_fd);
    if (r < 0)
        return nt_fail_errno(error, r, "cannot filter its system calls");
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    if (!SANITIZED)
        close(STDERR_FILENO);
    return 0;
}
