#include "daemon/spool/hosts.h"

#include <fcntl.h>

#include "lib/store/file.h"

#define FILE_SIZE_MAX NT_MIB

struct name {
    bool in_use;
};

int hosts_load(struct hosts *hosts, int folder_fd, const char *current) {
    NT_CLEANUP(nt_file_close) int fd = nt_file_open(folder_fd, NT_SPOOL_HOSTS_FILE, O_NOFOLLOW);
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    int r = fd < 0 ? fd : nt_file_read_all(fd, FILE_SIZE_MAX, &text);

    *hosts = (struct hosts){.current = current};
    nt_buf_put_u8(&text, 0);
    if (text.failed)
        r = -ENOMEM;
    for (char *rest = (char *)text.data, *line; r >= 0 && (line = strsep(&rest, "\n"));)
        if (*line && !nt_dict_insert(&hosts->recorded, nt_span_of(line), sizeof(struct name)))
            r = -ENOMEM;
    hosts->loaded = r >= 0 || r == -ENOENT;
    return hosts->loaded ? 0 : r;
}

void hosts_deinit(struct hosts *hosts) {
    nt_dict_deinit(&hosts->recorded);
}

bool hosts_include(const struct hosts *hosts, const char *name) {
    return strcmp(name, hosts->current) == 0 || nt_dict_find(&hosts->recorded, nt_span_of(name));
}

int hosts_save(struct hosts *hosts, int folder_fd, const nt_spool_listing *listing) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const nt_dict *recorded = &hosts->recorded;
    const struct name *current = nt_dict_find(recorded, nt_span_of(hosts->current));

    if (!hosts->loaded || (current && !nt_dict_next(recorded, current)))
        return 0;
    for (size_t i = 0; i < listing->count; i++) {
        struct name *name = nt_dict_find(recorded, nt_span_of(listing->items[i].stem.host));

        if (name)
            name->in_use = true;
    }
    /* The last one stays in any case: after a reload, its first file may be on its way. */
    for (const struct name *name = NULL; (name = nt_dict_next(recorded, name));)
        if (name != current && (name->in_use || !nt_dict_next(recorded, name)))
            nt_buf_printf(&text, "%s\n", (const char *)nt_dict_key(name).data);
    nt_buf_printf(&text, "%s\n", hosts->current);
    return text.failed ? -ENOMEM
                       : nt_file_replace(folder_fd, NT_SPOOL_HOSTS_FILE, nt_buf_span(&text));
}
