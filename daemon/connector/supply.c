#include "daemon/connector/supply.h"

#include <fcntl.h>
#include <unistd.h>

#include "daemon/connector/mapped.h"
#include "lib/store/file.h"

/* The kernel's default of 65,530 mappings fits, with paths of usual length. */
#define MAPS_SIZE_MAX (32 * NT_MIB)

struct supply {
    struct process_job job;
    struct wire *wire;
    uint64_t naming;
    int socket;
    bool wants_memory;
    nt_buf wanted;     /* a row of wanted_file */
    nt_map by_address; /* where each begins in that */
    uint64_t sought;   /* the address of the file whose debug file is being looked for */
    int status;
};

/* Closing a file can wait for its file system, so descriptors are sent from here, not the loop. */
static int send_message(const struct supply *supply, enum message_type type, nt_span body, int fd) {
    return wire_write_message(supply->socket, &(struct message){type, supply->naming, 0, body}, fd);
}

static int read_maps(int proc_fd, nt_buf *text) {
    NT_CLEANUP(nt_file_close) int fd = openat(proc_fd, "maps", O_RDONLY | O_CLOEXEC);
    char byte;

    if (fd < 0)
        return errno == ENOENT ? -ESRCH : errno == EPERM ? -EACCES : -errno;

    int r = nt_file_read_all(fd, MAPS_SIZE_MAX, text);
    if (r < 0 && r != -E2BIG)
        return r;
    /* The list just stops if the process ends meanwhile, and the last whole one is worth more. */
    return pread(fd, &byte, 1, 0) == 1 ? 0 : -ESRCH;
}

static int send_beginning(const struct supply *supply) {
    uint64_t uid = supply->job.process->uid;
    NT_CLEANUP(nt_file_close)
    int fd = supply->wants_memory
                 ? openat(supply->job.process->proc_fd, "mem", O_RDONLY | O_CLOEXEC)
                 : -1;

    /* Reading the maps takes less right than this, so the files may still be of use. */
    if (supply->wants_memory && fd < 0 && errno != EACCES && errno != EPERM)
        return -errno;
    return send_message(supply, MESSAGE_SUPPLY_BEGIN, BODY_OF(uid), fd);
}

static int send_pdb(void *supply, const struct file_id *id, int fd) {
    return send_message(supply, MESSAGE_SUPPLY_PDB, BODY_OF(*id), fd);
}

static int send_debug(void *context, const struct file_id *id, int fd) {
    const struct supply *supply = context;
    struct supplied_debug debug = {supply->sought, *id};

    return send_message(supply, MESSAGE_SUPPLY_DEBUG, BODY_OF(debug), fd);
}

static int seek_debug(struct supply *supply, const struct mapped *mapped,
                      const struct maps_line *line, const struct wanted_file *wanted) {
    supply->sought = wanted->address;

    int r = mapped_find_debug(mapped, line, wanted, send_debug, supply);
    return r < 0 ? r : send_debug(supply, &(struct file_id){0}, -1);
}

static bool find_wanted(const struct supply *supply, uint64_t address, struct wanted_file *wanted) {
    const nt_map_entry *entry = nt_map_find(&supply->by_address, address);
    nt_cursor cursor = nt_cursor_at(nt_buf_span(&supply->wanted), entry ? entry->number : 0);

    return entry && wanted_file_next(&cursor, wanted);
}

static int send_file(struct supply *supply, struct mapped *mapped, const struct maps_file *file) {
    const struct maps_line *line = &file->first;
    struct supplied_file supplied = {
        .numbers = {.device = line->device, .inode = line->inode},
        .path = line->path,
        .ranges = nt_buf_span(&file->ranges),
    };
    struct wanted_file wanted;
    bool is_wanted = find_wanted(supply, line->start, &wanted);
    bool for_debug = is_wanted && (wanted.build_id.size || wanted.link.size);
    NT_CLEANUP(nt_file_close)
    int path_fd = line->inode ? mapped_find(mapped, line, &supplied.numbers.id) : -1;
    bool opens = path_fd >= 0 && is_wanted && !for_debug;
    NT_CLEANUP(nt_file_close) int fd = opens ? mapped_open(path_fd) : -1;
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};

    int r = for_debug ? seek_debug(supply, mapped, line, &wanted)
            : fd >= 0 ? mapped_find_pdbs(mapped, line, fd, send_pdb, supply)
                      : 0;
    if (r < 0)
        return r;
    if (path_fd < 0 || (opens && fd < 0))
        supplied.numbers.id = (struct file_id){0};
    supplied_file_encode(&body, &supplied);
    return body.failed ? -ENOMEM
                       : send_message(supply, MESSAGE_SUPPLY_FILE, nt_buf_span(&body), fd);
}

static void run(struct process_job *job) {
    struct supply *supply = NT_CONTAINER_OF(job, struct supply, job);
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    NT_CLEANUP(maps_files_deinit) nt_dict files = {0};
    NT_CLEANUP(mapped_deinit) struct mapped mapped;

    mapped_init(&mapped, supply->job.process->proc_fd);

    int r = read_maps(supply->job.process->proc_fd, &text);
    if (r == 0)
        r = maps_list_files(nt_buf_span(&text), &files);
    if (r == 0)
        r = send_beginning(supply);
    for (const struct maps_file *file = NULL; r == 0 && (file = nt_dict_next(&files, file));)
        r = send_file(supply, &mapped, file);
    supply->status = r < 0 ? r : send_message(supply, MESSAGE_SUPPLY_END, (nt_span){0}, -1);
}

static void send_failure(struct wire *wire, uint64_t naming, int32_t status) {
    wire_send(wire, &(struct message){MESSAGE_INSPECT_FAILED, 0, naming, BODY_OF(status)}, -1);
}

static void supply_deinit(struct supply *supply) {
    nt_file_close(&supply->socket);
    nt_buf_deinit(&supply->wanted);
    nt_map_deinit(&supply->by_address);
}

static void done(struct process_job *job) {
    struct supply *supply = NT_CONTAINER_OF(job, struct supply, job);

    if (supply->status < 0)
        send_failure(supply->wire, supply->naming, supply->status);
    supply_deinit(supply);
}

static int read_request(struct supply *supply, nt_span body) {
    nt_cursor cursor = nt_cursor_over(body.data, body.size);
    struct wanted_file wanted;

    supply->wants_memory = nt_cursor_u8(&cursor);
    while (wanted_file_next(&cursor, &wanted)) {
        nt_map_entry *entry = nt_map_insert(&supply->by_address, wanted.address);

        if (!entry)
            return -ENOMEM;
        entry->number = supply->wanted.size;
        wanted_file_encode(&supply->wanted, &wanted);
    }
    return cursor.failed ? -EBADMSG : nt_buf_status(&supply->wanted);
}

void supply_begin(struct wire *wire, struct blocking_jobs *jobs, int inspector_fd,
                  struct found_process *process, const struct message *message) {
    int r = !process ? -ESRCH : !process->pid ? -ENXIO : inspector_fd < 0 ? -EPIPE : 0;

    if (r < 0) {
        send_failure(wire, message->request, r);
        return;
    }

    struct supply supply = {
        .job = {.run = run, .done = done, .process = process},
        .wire = wire,
        .naming = message->request,
        .socket = fcntl(inspector_fd, F_DUPFD_CLOEXEC, 0),
        .status = -ESRCH, /* It stands if the job is cancelled before it runs. */
    };
    r = supply.socket < 0 ? -errno : read_request(&supply, message->body);
    if (r == 0)
        r = process_job_start(jobs, &supply.job, sizeof(supply));
    if (r < 0) {
        send_failure(wire, message->request, r);
        supply_deinit(&supply);
    }
}
