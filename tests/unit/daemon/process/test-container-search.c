#include <sys/mman.h>
#include <unistd.h>

#include "daemon/process/container-search.h"
#include "tests/unit/test.h"

static void on_labels(struct container_search *search NT_UNUSED,
                      const nt_process_labels *labels NT_UNUSED, bool is_last,
                      bool is_whole NT_UNUSED) {
    CHECK(!is_last);
}

TEST(container_search, large_copies_do_not_pile_up_or_keep_out_a_small_one) {
    struct container_reader reader = {0};
    struct container_search searches[10];
    uv_loop_t loop;

    CHECK_INT(uv_loop_init(&loop), 0);
    for (size_t i = 0; i < NT_COUNT(searches); i++) {
        int fd = memfd_create("copy", MFD_CLOEXEC);

        CHECK_INT(ftruncate(fd, i < 9 ? 4 * NT_MIB : 10 * NT_KIB), 0);
        searches[i] =
            (struct container_search){.reader = &reader, .on_labels = on_labels, .is_asking = true};
        container_search_take(&searches[i], &loop, fd);
    }
    CHECK(searches[7].reading && searches[9].reading);
    CHECK(!searches[8].reading && searches[8].next_ask);
    worker_close(&reader.worker);
    CHECK_INT(reader.waiting_bytes, 0);
    uv_run(&loop, UV_RUN_DEFAULT);
    CHECK_INT(uv_loop_close(&loop), 0);
}
