#include "daemon/base/host.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/nettrace/format.h"
#include "lib/store/file.h"
#include "lib/store/machine-id.h"

static struct {
    char boot_id[NT_BOOT_ID_SIZE];
    char machine_id[NT_MACHINE_ID_SIZE];
    char processors[24];
    struct utsname system;
} host = {.boot_id = "00000000-0000-0000-0000-000000000000"};

void host_init(void) {
    NT_CLEANUP(nt_file_close)
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    char text[NT_BOOT_ID_SIZE - 1];

    if (fd >= 0 && nt_file_read(fd, text, sizeof(text)) == sizeof(text))
        memcpy(host.boot_id, text, sizeof(text));
    uname(&host.system);
    nt_machine_id_read(host.machine_id);
    snprintf(host.processors, sizeof(host.processors), "%ld", sysconf(_SC_NPROCESSORS_CONF));
}

const char *host_boot_id(void) {
    return host.boot_id;
}

const char *host_machine_id(void) {
    return host.machine_id;
}

static int add_label(nt_header *header, const conf_label *label) {
    NT_CLEANUP(nt_buf_deinit) nt_buf key = {0};

    nt_buf_printf(&key, NT_KEY_LABEL_PREFIX "%s", label->name);
    return key.failed ? -ENOMEM
                      : nt_header_set(header, nt_buf_span(&key), nt_span_of(label->value));
}

static const char *host_name(const conf *config) {
    return config->output->host_name ? config->output->host_name : host.system.nodename;
}

nt_stem host_stem(const conf *config, int64_t utc, uint64_t sequence) {
    return nt_stem_make(host_name(config), utc, sequence);
}

int host_describe(nt_header *header, const conf *config) {
    int r = 0;
    const char *const pairs[][2] = {
        {NT_KEY_HOST, host_name(config)},     {NT_KEY_BOOT_ID, host.boot_id},
        {NT_KEY_MACHINE_ID, host.machine_id}, {NT_KEY_VERSION, PACKAGE_VERSION},
        {NT_KEY_PROCESSORS, host.processors},
    };
    header->version = NT_V6_MAJOR;
    header->frequency = NT_SECOND;
    header->pointer_size = sizeof(uint64_t);
    for (size_t i = 0; r == 0 && i < NT_COUNT(pairs); i++)
        r = nt_header_set(header, nt_span_of(pairs[i][0]), nt_span_of(pairs[i][1]));
    for (size_t i = 0; r == 0 && i < config->labels->list.count; i++)
        r = add_label(header, &config->labels->list.items[i]);
    return r;
}
