#include <sys/mman.h>
#include <unistd.h>

#include "daemon/connector/bus-guard.h"
#include "lib/store/file.h"
#include "tests/unit/test.h"

TEST(bus_guard, a_file_that_is_cut_short_reads_as_zeros_and_says_so) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    NT_CLEANUP(nt_file_close) int fd = memfd_create("journal", MFD_CLOEXEC);

    CHECK_INT(pwrite(fd, "ab", 2, (off_t)page - 1), 2);

    void *mapped = mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, fd, 0);
    const volatile char *bytes = mapped;
    CHECK(mapped != MAP_FAILED);
    CHECK_INT(ftruncate(fd, (off_t)page), 0);

    bus_guard_begin();
    CHECK_INT(bytes[page], 0);
    CHECK(!bus_guard_end());

    bus_guard_begin();
    CHECK_INT(bytes[page - 1], 'a');
    CHECK(bus_guard_end());
    munmap(mapped, 2 * page);
}
