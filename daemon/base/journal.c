#include "daemon/base/journal.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/store/file.h"

#define JOURNAL_SOCKET "/run/systemd/journal/socket"

/* Several of these must fit one datagram. */
#define VALUE_SIZE_MAX (24 * NT_KIB)

bool journal_is_stderr(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char ours[48];

    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, ours) == 0;
}

/* This form has a length, so that a newline in a value cannot begin another field. */
void journal_field(nt_buf *entry, const char *name, nt_span value) {
    value = nt_text_prefix(value, VALUE_SIZE_MAX);
    nt_buf_printf(entry, "%s\n", name);
    nt_buf_put_u64(entry, value.size);
    nt_buf_put_span(entry, value);
    nt_buf_put_u8(entry, '\n');
}

void journal_number(nt_buf *entry, const char *name, int64_t value) {
    nt_buf_printf(entry, "%s=%" PRId64 "\n", name, value);
}

int journal_send(const nt_buf *entry) {
    static const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = JOURNAL_SOCKET};
    NT_CLEANUP(nt_file_close) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (entry->failed)
        return -ENOMEM;
    if (fd < 0 || sendto(fd, entry->data, entry->size, MSG_DONTWAIT | MSG_NOSIGNAL,
                         (const struct sockaddr *)&address, sizeof(address)) < 0)
        return -errno;
    return 0;
}
