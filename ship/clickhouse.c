/*
 * clickhouse = URL: one INSERT for each summary. A repeat sends the same rows, and the tables in
 * sql/ keep one row for each key, so nothing is counted twice.
 */
#include <sys/mman.h>

#include "lib/store/file.h"
#include "os/now.h"
#include "ship/http.h"
#include "ship/rows.h"

#define SUMMARY_SIZE_MAX (64 * NT_MIB)

/*
 * The first lets hosts be upgraded before the table gains a new column. Without the second, a
 * Distributed table would answer before the shard has the rows.
 */
#define SETTINGS "input_format_skip_unknown_fields=1&insert_distributed_sync=1"

/*
 * If the user's profile turns this off, the server answers while the rows are still only in its
 * memory. A server from before asynchronous inserts refuses the setting, and has no need of it. It
 * is asked again from time to time, since it may have been upgraded.
 */
#define WAIT_SETTING "wait_for_async_insert"
#define UNKNOWN_SETTING "Code: 115"
#define OLD_SERVER_RECHECK NT_HOUR

static void put_address(const conf_ship *settings, nt_buf *out) {
    ship_url_base(out, settings->clickhouse);
    nt_buf_printf(out, "/?query=INSERT%%20INTO%%20%s%%20FORMAT%%20JSONEachRow", settings->table);
}

static void explain(ship_request *request, nt_buf *out) {
    const char *body = nt_buf_text(&request->answer);

    if (strncmp(body, "Code: ", strlen("Code: ")) == 0)
        nt_buf_put(out, body, strcspn(body, "\n"));
}

/* Sends `size` bytes of rows from `fd`. A server that lacks WAIT_SETTING is remembered as old. */
static ship_outcome insert(ship_destination *destination, int fd, uint64_t size, bool old_server) {
    const conf_ship *settings = destination->settings;
    NT_CLEANUP(ship_request_deinit)
    ship_request request = {.method = "POST", .user = settings->user, .explain = explain};

    if (settings->password_file &&
        ship_secret_read(settings->password_file, &request.secrets.password, &destination->error) <
            0)
        return SHIP_FAILED;
    put_address(settings, &request.url);
    nt_buf_put_text(&request.url, old_server ? "&" SETTINGS : "&" SETTINGS "&" WAIT_SETTING "=1");
    ship_request_header(&request, "Content-Type", "", "application/x-ndjson");

    ship_outcome outcome = ship_request_send(&request, destination, fd, size);
    const char *answer = nt_buf_text(&request.answer);
    if (nt_span_starts_with(nt_span_of(answer), UNKNOWN_SETTING) && strstr(answer, WAIT_SETTING))
        destination->old_clickhouse_until = now() + OLD_SERVER_RECHECK;
    return outcome;
}

static ship_outcome deliver(ship_destination *destination, const ship_upload *upload) {
    NT_CLEANUP(nt_buf_deinit) nt_buf summary = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf rows = {0};
    nt_error *error = &destination->error;
    int r = nt_file_read_all(upload->fd, SUMMARY_SIZE_MAX, &summary);

    if (r == -E2BIG)
        nt_fail(error, r, "it is larger than %zu MiB", SUMMARY_SIZE_MAX / NT_MIB);
    else if (r < 0)
        nt_fail_errno(error, r, "cannot read it");
    else
        r = ship_rows_convert(nt_buf_span(&summary), &rows, error);
    if (r < 0)
        return r == -ENOMEM ? SHIP_FAILED : SHIP_REJECTED;
    if (!rows.size)
        return SHIP_OK;

    NT_CLEANUP(nt_file_close) int fd = memfd_create("rows", MFD_CLOEXEC);
    r = fd < 0 ? -errno : nt_file_write(fd, rows.data, rows.size);
    if (r < 0) {
        nt_fail_errno(error, r, "cannot hold the rows");
        return SHIP_FAILED;
    }

    bool old_server = now() < destination->old_clickhouse_until;
    ship_outcome outcome = insert(destination, fd, rows.size, old_server);
    if (outcome != SHIP_OK && !old_server && now() < destination->old_clickhouse_until)
        outcome = insert(destination, fd, rows.size, true);
    return outcome;
}

const ship_transport ship_clickhouse = {deliver, put_address, .compressed = false};
