#include "daemon/inspector/kallsyms.h"

#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/store/file.h"

/* Reading them takes about 50 ms, and some code never gets a symbol. So the pause doubles. */
#define PAUSE_FIRST (10 * NT_SECOND)
#define PAUSE_MAX (10 * NT_MINUTE)

/* A line is far shorter. */
#define READ_SIZE (16 * NT_KIB)

void kallsyms_init(struct kallsyms *kallsyms) {
    *kallsyms = (struct kallsyms){.fd = -1};
}

void kallsyms_deinit(struct kallsyms *kallsyms) {
    nt_file_close(&kallsyms->fd);
    nt_kernel_deinit(&kallsyms->kernel);
}

void kallsyms_open(struct kallsyms *kallsyms, int fd) {
    kallsyms_deinit(kallsyms);
    *kallsyms = (struct kallsyms){.fd = fd};
}

/* The kernel would begin anew for each read that does not go on from the last. */
static int read_lines(int fd, nt_kernel *kernel) {
    char text[READ_SIZE];
    size_t kept = 0;

    for (off_t offset = 0;;) {
        ssize_t size = pread(fd, text + kept, sizeof(text) - kept, offset);

        if (size <= 0)
            return size < 0 ? -errno : 0;
        offset += size;

        nt_cursor cursor = nt_cursor_over(text, kept + (size_t)size);
        while (memchr(cursor.at, '\n', nt_cursor_left(&cursor))) {
            int r = nt_kernel_add_line(kernel, nt_cursor_until(&cursor, '\n'));

            if (r < 0)
                return r;
        }
        kept = nt_cursor_left(&cursor);
        memmove(text, cursor.at, kept);
    }
}

/* Returns whether it was time to. */
static bool read_again(struct kallsyms *kallsyms, int64_t time) {
    if (kallsyms->fd < 0 || (kallsyms->pause && time - kallsyms->read_at < kallsyms->pause))
        return false;
    kallsyms->read_at = time;
    kallsyms->pause = kallsyms->pause ? NT_MIN(2 * kallsyms->pause, PAUSE_MAX) : PAUSE_FIRST;
    nt_kernel_deinit(&kallsyms->kernel);

    /* With some symbols missing, others would seem to cover their code. */
    if (read_lines(kallsyms->fd, &kallsyms->kernel) < 0)
        nt_kernel_deinit(&kallsyms->kernel);
    else if (!kallsyms->kernel.symbols.count)
        nt_file_close(&kallsyms->fd);
    nt_kernel_finish(&kallsyms->kernel);
    return true;
}

void kallsyms_add_frames(struct kallsyms *kallsyms, const nt_sample *sample, int64_t time,
                         nt_sample_frames *frames) {
    nt_cursor chain = nt_cursor_over(sample->chain.data, sample->chain.size);

    if (nt_cursor_u64(&chain) != (uint64_t)PERF_CONTEXT_KERNEL)
        return;
    for (uint64_t back = 0, last = 0; frames->count < NT_SAMPLE_FRAMES_MAX / 2; back = 1) {
        uint64_t address = nt_cursor_u64(&chain);
        bool is_lasting;

        if (chain.failed || address >= (uint64_t)PERF_CONTEXT_MAX)
            return;

        /* A call can be the last instruction of its function. */
        uint64_t start = nt_kernel_rebase(&kallsyms->kernel, address - back, &is_lasting);
        if (!is_lasting && read_again(kallsyms, time))
            start = nt_kernel_rebase(&kallsyms->kernel, address - back, &is_lasting);
        if (start != NT_KERNEL_UNKNOWN || last != NT_KERNEL_UNKNOWN)
            frames->addresses[frames->count++] = start;
        last = start;
    }
}

bool kallsyms_find_function(struct kallsyms *kallsyms, uint64_t address, int64_t time,
                            nt_native_function *function, nt_buf *name) {
    /* The sample may be one of an earlier inspector's. */
    if (!kallsyms->pause)
        read_again(kallsyms, time);
    return nt_kernel_find(&kallsyms->kernel, address, function, name);
}
