#include "daemon/base/privileges.h"

#include <errno.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

void privileges_claim(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    if (syscall(SYS_capget, &header, sets) < 0)
        return;
    for (size_t i = 0; i < NT_COUNT(sets); i++)
        sets[i].effective = sets[i].permitted;
    syscall(SYS_capset, &header, sets);
}

int privileges_drop_network(nt_error *error) {
    const struct scmp_arg_cmp not_unix = {0, SCMP_CMP_NE, AF_UNIX, 0};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int r = filter ? 0 : -ENOMEM;

    if (r == 0)
        r = seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), 1,
                                   &not_unix);
    /* An io_uring can make sockets too. */
    if (r == 0)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(io_uring_setup), 0);
    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r < 0 ? nt_fail_errno(error, r, "cannot give up the network") : 0;
}

int privileges_drop(nt_error *error) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    /* Only a holder of CAP_SETPCAP can do this, and no_new_privs makes up for it elsewhere. */
    for (unsigned long capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        prctl(PR_CAPBSET_DROP, capability);

    /* An empty permitted set empties the ambient one too. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capset, &header, none) < 0)
        return nt_fail_errno(error, -errno, "cannot drop capabilities");
    return 0;
}

/* Before Linux 5.19, even changing a map that is open already takes CAP_BPF on most systems. */
static bool maps_need_capability(void) {
    struct utsname system;

    return uname(&system) < 0 || strverscmp(system.release, "5.19") < 0;
}

int privileges_drop_sampling(bool reads_kernel_log) {
    static const unsigned dropped[] = {CAP_SYS_ADMIN, CAP_PERFMON, CAP_BPF, CAP_SYSLOG};
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    if (syscall(SYS_capget, &header, sets) < 0)
        return -errno;
    for (size_t i = 0; i < NT_COUNT(dropped); i++) {
        struct __user_cap_data_struct *set = &sets[CAP_TO_INDEX(dropped[i])];
        __u32 others = ~(1U << dropped[i] % 32);

        if ((dropped[i] == CAP_BPF && maps_need_capability()) ||
            (dropped[i] == CAP_SYSLOG && reads_kernel_log))
            continue;
        prctl(PR_CAPBSET_DROP, (unsigned long)dropped[i]);
        set->effective &= others;
        set->permitted &= others;
        set->inheritable &= others;
    }
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capset, &header, sets) < 0)
        return -errno;
    return 0;
}
