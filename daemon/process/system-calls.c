#include "daemon/process/system-calls.h"

#include <sys/syscall.h>

#include "lib/base/macros.h"

#define CALL(name)                                                                                 \
    { SYS_##name, #name, false }
#define MEMORY_CALL(name)                                                                          \
    { SYS_##name, #name, true }

/* clang-format off */
static const struct system_call calls[] = {
    CALL(accept4), CALL(clock_nanosleep), CALL(clone), CALL(close), CALL(connect),
    CALL(copy_file_range), CALL(epoll_pwait), CALL(faccessat), CALL(fallocate), CALL(fchmod),
    CALL(fchmodat), CALL(fcntl), CALL(fdatasync), CALL(flock), CALL(fstat), CALL(fstatfs),
    CALL(fsync), CALL(ftruncate), CALL(getdents64), CALL(io_getevents), CALL(ioctl), CALL(linkat),
    CALL(lseek), CALL(mkdirat), CALL(msync), CALL(nanosleep), CALL(newfstatat), CALL(openat),
    CALL(ppoll), CALL(pread64), CALL(preadv), CALL(pselect6), CALL(pwrite64), CALL(pwritev),
    CALL(read), CALL(readlinkat), CALL(readv), CALL(recvfrom), CALL(recvmsg), CALL(renameat),
    CALL(sendfile), CALL(sendmsg), CALL(sendto), CALL(splice), CALL(statfs), CALL(statx),
    CALL(symlinkat), CALL(sync), CALL(sync_file_range), CALL(syncfs), CALL(unlinkat),
    CALL(utimensat), CALL(wait4), CALL(waitid), CALL(write), CALL(writev),
#ifdef SYS_open
    CALL(access), CALL(chmod), CALL(epoll_wait), CALL(link), CALL(lstat), CALL(mkdir), CALL(open),
    CALL(pause), CALL(poll), CALL(readlink), CALL(rename), CALL(rmdir), CALL(select), CALL(stat),
    CALL(symlink), CALL(unlink), CALL(vfork),
#endif
    MEMORY_CALL(brk), MEMORY_CALL(futex), MEMORY_CALL(madvise), MEMORY_CALL(mmap),
    MEMORY_CALL(mprotect), MEMORY_CALL(munmap),
};
/* clang-format on */

const struct system_call *system_call_find(int32_t number) {
    for (size_t i = 0; i < NT_COUNT(calls); i++)
        if (calls[i].number == number)
            return &calls[i];
    return NULL;
}
