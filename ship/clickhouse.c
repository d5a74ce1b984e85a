/*
 * clickhouse = URL: one INSERT for each summary. A repeat sends the same rows, and the tables in
 * sql/ keep one row for each key, so nothing is counted twice.
 */
#include <sys/mman.h>

#include "lib/store/file.h"
#include "ship/http.h"
#include "ship/rows.h"

#define SUMMARY_SIZE_MAX (64 * NT_MIB)

/*
 * The first lets hosts be upgraded before the table gains a new column. Without the second, a
 * Distributed table would answer before the shard has the rows.
 */
#define SETTINGS "input_format_skip_unknown_fields=1&insert_distributed_sync=1"

static void identify(const conf_ship *settings, nt_buf *out) {
    ship_url_base(out, settings->clickhouse);
    nt_buf_printf(out, "/?query=INSERT%%20INTO%%20%s%%20FORMAT%%20JSONEachRow", settings->table);
}

static void explain(const char *body, nt_buf *out) {
    if (strncmp(body, "Code: ", strlen("Code: ")) == 0)
        nt_buf_put(out, body, strcspn(body, "\n"));
}

static int read_rows(const ship_parcel *parcel, nt_buf *rows, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf summary = {0};
    int r = nt_file_read_all(parcel->fd, SUMMARY_SIZE_MAX, &summary);

    if (r == -E2BIG)
        return nt_fail(error, r, "it is larger than %zu MiB", SUMMARY_SIZE_MAX / NT_MIB);
    if (r < 0)
        return nt_fail_errno(error, r, "cannot read it");
    return ship_rows_convert(nt_buf_span(&summary), rows, error);
}

static ship_outcome insert(ship_link *link, nt_span rows) {
    const conf_ship *settings = link->settings;
    NT_CLEANUP(ship_request_deinit)
    ship_request request = {.method = "POST", .user = settings->user, .explain = explain};
    NT_CLEANUP(nt_file_close) int fd = memfd_create("rows", MFD_CLOEXEC);
    int r = fd < 0 ? -errno : nt_file_write(fd, rows.data, rows.size);

    if (r < 0)
        nt_fail_errno(&link->error, r, "cannot hold the rows");
    else if (settings->password_file)
        r = ship_secret_read(settings->password_file, &request.secrets.password, &link->error);
    if (r < 0)
        return SHIP_FAILED;
    identify(settings, &request.url);
    nt_buf_put_text(&request.url, "&" SETTINGS);
    ship_request_header(&request, "Content-Type", "", "application/x-ndjson");
    return ship_request_send(&request, link, fd, rows.size);
}

static ship_outcome deliver(ship_link *link, const ship_parcel *parcel) {
    NT_CLEANUP(nt_buf_deinit) nt_buf rows = {0};
    int r = read_rows(parcel, &rows, &link->error);

    if (r < 0)
        return r == -ENOMEM ? SHIP_FAILED : SHIP_REJECTED;
    return rows.size ? insert(link, nt_buf_span(&rows)) : SHIP_DELIVERED;
}

const ship_transport ship_clickhouse = {deliver, identify, .compressed = false};
