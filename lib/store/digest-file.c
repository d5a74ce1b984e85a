#include "lib/store/digest-file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "lib/store/file.h"
#include "lib/store/names.h"

#define MAGIC "NTDIGEST"
#define FILE_SIZE_MAX (64 * NT_MIB)

/* So many bytes at each end of a trace go into its fingerprint. */
#define END_SIZE (4 * NT_KIB)

struct place {
    int folder_fd;
    char name[NT_SPOOL_NAME_SIZE]; /* This is the digest's. */
    uint64_t fingerprint;          /* This is the trace's. */
};

static void place_deinit(struct place *place) {
    nt_file_close(&place->folder_fd);
}

/* The time counts in whole seconds, since archives and some file systems keep no more. */
static int take_fingerprint(struct place *place, const char *trace_name) {
    NT_CLEANUP(nt_file_close) int fd = nt_file_open(place->folder_fd, trace_name, 0);
    struct {
        int64_t size, modified;
        uint8_t first[END_SIZE], last[END_SIZE];
    } facts = {0};
    struct stat status;

    if (fd < 0)
        return fd;
    if (fstat(fd, &status) < 0 || pread(fd, facts.first, END_SIZE, 0) < 0 ||
        pread(fd, facts.last, END_SIZE, NT_MAX(status.st_size - (off_t)END_SIZE, 0)) < 0)
        return -errno;
    facts.size = status.st_size;
    facts.modified = status.st_mtim.tv_sec;
    place->fingerprint =
        XXH3_64bits_withSeed(&facts, sizeof(facts), XXH3_64bits(trace_name, strlen(trace_name)));
    return 0;
}

static int find_place(struct place *place, const char *trace) {
    const char *trace_name;
    nt_spool_kind kind;
    nt_stem stem;

    place->folder_fd = nt_file_open_folder_of(trace, &trace_name);
    if (place->folder_fd < 0)
        return place->folder_fd;
    if (!nt_spool_parse(trace_name, &stem, &kind) || kind == NT_SPOOL_PART)
        return -ENOENT;
    nt_spool_name(&stem, NT_SPOOL_DIGEST, place->name);
    return take_fingerprint(place, trace_name);
}

int nt_digest_file_load(const char *trace, nt_buf *digest) {
    NT_CLEANUP(place_deinit) struct place place;
    int r = find_place(&place, trace);
    NT_CLEANUP(nt_file_close) int fd = r < 0 ? r : nt_file_open(place.folder_fd, place.name, 0);

    r = fd < 0 ? fd : nt_file_read_all(fd, FILE_SIZE_MAX, digest);
    if (r < 0)
        return r;

    nt_cursor cursor = nt_cursor_over(digest->data, digest->size);
    bool has_magic = nt_span_is(nt_cursor_take(&cursor, strlen(MAGIC)), MAGIC);
    uint64_t fingerprint = nt_cursor_u64(&cursor);
    uint64_t checksum = nt_cursor_u64(&cursor);
    if (!has_magic || cursor.failed || checksum != XXH3_64bits(cursor.at, nt_cursor_left(&cursor)))
        return -EBADMSG;
    nt_buf_consume(digest, digest->size - nt_cursor_left(&cursor));
    return fingerprint == place.fingerprint ? 0 : -ESTALE;
}

int nt_digest_file_save(const char *trace, nt_span digest) {
    NT_CLEANUP(place_deinit) struct place place;
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    int r = find_place(&place, trace);

    if (r < 0)
        return r;
    nt_buf_put_text(&file, MAGIC);
    nt_buf_put_u64(&file, place.fingerprint);
    nt_buf_put_u64(&file, XXH3_64bits(digest.data, digest.size));
    nt_buf_put_span(&file, digest);
    return nt_buf_status(&file) ?: nt_file_replace(place.folder_fd, place.name, nt_buf_span(&file));
}
