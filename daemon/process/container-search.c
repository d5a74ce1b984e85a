#include "daemon/process/container-search.h"

#include <sys/stat.h>

#include "lib/container/container.h"
#include "lib/store/file.h"
#include "os/now.h"

/* The wait doubles after each try, so the last comes after 51 seconds. */
#define RETRY_MIN (100 * NT_MILLISECOND)
#define TRIES_MAX 10

/*
 * Any user can run monitors with large files, which are copied faster than they are read. Past this
 * much, only small copies are taken, and the others are asked for again.
 */
#define WAITING_BYTES_MAX (32 * NT_MIB)
#define SMALL_COPY_MAX (64 * NT_KIB)

/* This job frees itself. */
struct container_reading {
    struct worker_job job;
    struct container_search *search; /* It is NULL once that has ended. */
    struct container_reader *reader;
    int fd;
    size_t size;
    nt_process_labels labels;
    bool is_whole;
};

void container_search_begin(struct container_search *search) {
    search->next_ask = 0;
    search->is_asking = true;
    link_ask(search->link, MESSAGE_ASK_CONTAINER, search->number);
}

void container_search_deinit(struct container_search *search) {
    if (search->reading)
        search->reading->search = NULL;
    *search = (struct container_search){0};
}

static void conclude(struct container_search *search, const nt_process_labels *labels,
                     bool is_whole) {
    bool is_last = is_whole || ++search->tries == TRIES_MAX;

    search->reading = NULL;
    if (!is_last)
        search->next_ask = now() + (RETRY_MIN << (search->tries - 1));
    search->on_labels(search, labels, is_last, is_whole);
}

static void read_copy(struct worker_job *job) {
    struct container_reading *reading = NT_CONTAINER_OF(job, struct container_reading, job);
    NT_CLEANUP(nt_buf_deinit) nt_buf bytes = {0};
    nt_container_copy copy;

    reading->is_whole = nt_file_read_all(reading->fd, NT_CONTAINER_COPY_SIZE_MAX, &bytes) >= 0 &&
                        nt_container_copy_decode(nt_buf_span(&bytes), &copy) &&
                        nt_container_read_labels(&copy, &reading->labels) > 0;
    nt_file_close(&reading->fd);
}

static void on_read(struct worker_job *job) {
    struct container_reading *reading = NT_CONTAINER_OF(job, struct container_reading, job);

    reading->reader->waiting_bytes -= reading->size;
    if (reading->search)
        conclude(reading->search, &reading->labels, reading->is_whole);
    nt_process_labels_deinit(&reading->labels);
    free(reading);
}

void container_search_take(struct container_search *search, uv_loop_t *loop, int fd) {
    struct container_reader *reader = search->reader;
    struct stat status;

    if (!search->is_asking) {
        nt_file_close(&fd);
        return;
    }
    search->is_asking = false;

    size_t size = fd >= 0 && fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    bool fits = size <= SMALL_COPY_MAX || reader->waiting_bytes + size <= WAITING_BYTES_MAX;
    if (size && fits &&
        (worker_is_open(&reader->worker) || worker_open(&reader->worker, loop, 1) == 0))
        search->reading = malloc(sizeof(*search->reading));
    if (!search->reading) {
        nt_file_close(&fd);
        conclude(search, &(nt_process_labels){0}, false);
        return;
    }
    *search->reading = (struct container_reading){.job = {.run = read_copy, .done = on_read},
                                                  .search = search,
                                                  .reader = reader,
                                                  .fd = fd,
                                                  .size = size};
    reader->waiting_bytes += size;
    worker_submit(&reader->worker, &search->reading->job);
}

void container_search_tick(struct container_search *search, int64_t time) {
    if (search->next_ask && time >= search->next_ask)
        container_search_begin(search);
}
