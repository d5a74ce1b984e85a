#include "tests/unit/daemon/names/rig.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/decode/ids.h"
#include "os/now.h"
#include "tests/unit/lib/image/assembly.h"
#include "tests/unit/lib/image/precompiled.h"
#include "tests/unit/test.h"

static int file_with(nt_span bytes, uint64_t offset) {
    int fd = memfd_create("rig", MFD_CLOEXEC);

    CHECK_INT(pwrite(fd, bytes.data, bytes.size, (off_t)offset), bytes.size);
    return fd;
}

static void make_image(struct rig *rig) {
    NT_CLEANUP(assembly_deinit) assembly shop = {0};
    NT_CLEANUP(precompiled_deinit) precompiled image = {.major = 9};

    assembly_init(&shop, "Shop");
    assembly_add_type(&shop, "Shop", "Cart", 0);
    assembly_add_method(&shop, "Open", BYTES("\0\0\1"));
    assembly_finish(&shop);
    precompiled_init(&image);
    precompiled_add_function(&image, 64, 64);
    precompiled_add_methods(&image, (int[]){0}, 1);
    precompiled_finish(&image, nt_buf_span(&shop.bytes));
    rig->image_fd = file_with(nt_buf_span(&image.bytes), 0);
    rig->image_id = (struct file_id){1, 2, image.bytes.size, 3};
}

static void send_answer(void *context, nt_span bytes) {
    struct rig *rig = context;

    CHECK_INT(bytes.size <= PROTOCOL_MESSAGE_MAX, true);
    send(rig->inspector_fd, bytes.data, bytes.size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void start_inspector(struct rig *rig) {
    uint64_t pid = (uint64_t)getpid();
    int fds[2];

    CHECK_INT(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds), 0);
    inspector_init(&rig->inspector, send_answer, rig);
    rig->inspector_fd = fds[1];
    rig->link.wire.on_message(&rig->link.wire,
                              &(struct message){.type = MESSAGE_INSPECTOR, .body = BODY_OF(pid)},
                              fds[0]);
    rig_run(rig);
}

struct rig *rig_new(unsigned major) {
    struct rig *rig = calloc(1, sizeof(*rig));
    int fds[2];

    if (!rig || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
        abort();
    rig->memory.major = major;
    memory_init(&rig->memory);
    memory_add_sample(&rig->memory, &rig->sample);
    rig->memory_fd = file_with(BODY_OF(rig->memory.bytes), MEMORY_BASE);
    make_image(rig);
    rig->limits.hold_back = RIG_HOLD_BACK;
    rig->config.limits = &rig->limits;
    rig->recorder.config = &rig->config;
    rig->link.fd = fds[0];
    rig->connector_fd = fds[1];
    CHECK_INT(uv_loop_init(&rig->loop), 0);
    CHECK_INT(namer_init(&rig->namer, &rig->loop, &rig->link, &rig->recorder), 0);
    CHECK_INT(link_open(&rig->link, &rig->loop, NULL, NULL), 0);
    start_inspector(rig);
    return rig;
}

void rig_free(struct rig **pointer) {
    struct rig *rig = *pointer;

    for (size_t i = 0; i < RIG_PROCESSES; i++) {
        naming_free(rig->namings[i]);
        if (rig->processes[i])
            nt_process_unref(rig->processes[i]);
    }
    namer_deinit(&rig->namer);
    link_close(&rig->link);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    CHECK_INT(uv_loop_close(&rig->loop), 0);
    inspector_deinit(&rig->inspector);
    CHECK_INT(rig->pool.names.count, 0);
    nt_name_pool_deinit(&rig->pool);
    nt_dict_deinit(&rig->registry);
    close(rig->connector_fd);
    close(rig->inspector_fd);
    close(rig->memory_fd);
    close(rig->image_fd);
    free(rig);
}

static void supply_file(struct rig *rig, uint64_t number, const char *path, struct file_range range,
                        struct file_id id, int fd) {
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};

    supplied_file_encode(
        &body, &(struct supplied_file){{1, range.start, id}, nt_span_of(path), BODY_OF(range)});
    inspector_take_supply(&rig->inspector,
                          &(struct message){MESSAGE_SUPPLY_FILE, number, 0, nt_buf_span(&body)}, fd,
                          now());
}

static void supply(struct rig *rig, const struct message *request) {
    bool with_memory = request->body.data[0] && !rig->deny_memory;
    bool with_image = request->body.size > 1;
    uint64_t number = request->request, uid = 0;

    if (rig->failure) {
        rig->link.wire.on_message(
            &rig->link.wire,
            &(struct message){MESSAGE_INSPECT_FAILED, 0, number, BODY_OF(rig->failure)}, -1);
        return;
    }
    rig->maps++;
    rig->descriptors += with_image;
    inspector_take_supply(&rig->inspector,
                          &(struct message){MESSAGE_SUPPLY_BEGIN, number, 0, BODY_OF(uid)},
                          with_memory ? dup(rig->memory_fd) : -1, now());
    supply_file(rig, number, "/dotnet/libcoreclr.so",
                (struct file_range){.start = MEMORY_BASE, .end = MEMORY_BASE + 4096},
                (struct file_id){0}, -1);
    if (!rig->hide_image)
        supply_file(rig, number, "/app/Shop.dll (deleted)",
                    (struct file_range){.start = RIG_IMAGE_BASE, .end = RIG_IMAGE_BASE + 4096},
                    rig->image_id, with_image ? dup(rig->image_fd) : -1);
    inspector_take_supply(&rig->inspector,
                          &(struct message){.type = MESSAGE_SUPPLY_END, .process_number = number},
                          -1, now());
}

void rig_run(struct rig *rig) {
    static uint8_t inbox[PROTOCOL_MESSAGE_MAX];
    struct message message;
    int fd;

    for (bool busy = true; busy;) {
        busy = false;
        uv_run(&rig->loop, UV_RUN_NOWAIT);
        for (; wire_read(rig->connector_fd, inbox, &message, &fd) > 0; busy = true)
            if (message.type == MESSAGE_INSPECT)
                supply(rig, &message);
        if (rig->inspector_stalls)
            continue;
        for (; wire_read(rig->inspector_fd, inbox, &message, &fd) > 0; busy = true) {
            rig->lookups += message.type == MESSAGE_LOOK_UP;
            inspector_take_request(&rig->inspector, &message, fd, now());
        }
        busy |= !nt_list_empty(&rig->inspector.scans);
        inspector_work(&rig->inspector, now());
    }
}

struct naming *rig_attach(struct rig *rig, size_t index) {
    char version[16];

    snprintf(version, sizeof(version), "%u.0.1", rig->memory.major);
    rig->processes[index] = nt_process_obtain(&rig->registry, BODY_OF(index), &rig->pool);
    rig->namings[index] = naming_new(&rig->namer, index + 1, rig->processes[index], version);
    rig_run(rig);
    return rig->namings[index];
}

int64_t rig_tick(struct rig *rig) {
    int64_t earliest = INT64_MAX;

    for (size_t i = 0; i < RIG_PROCESSES; i++) {
        int64_t held = rig->namings[i] ? naming_tick(rig->namings[i], now()) : INT64_MAX;

        earliest = NT_MIN(earliest, held);
    }
    rig_run(rig);
    return earliest;
}

void rig_restart(struct rig *rig) {
    close(rig->inspector_fd);
    inspector_deinit(&rig->inspector);
    while (rig->namer.socket)
        uv_run(&rig->loop, UV_RUN_ONCE);
    start_inspector(rig);
}

void rig_answer(struct rig *rig, const struct message *message) {
    NT_CLEANUP(nt_buf_deinit) nt_buf bytes = {0};

    message_encode(&bytes, message);
    send_answer(rig, nt_buf_span(&bytes));
    uv_run(&rig->loop, UV_RUN_NOWAIT);
}

void rig_see_address(struct rig *rig, uint64_t address) {
    nt_stack *stack = nt_stack_new(1);

    if (!stack)
        abort();
    stack->frames[0] = address;
    naming_see_stack(rig->namings[0], stack);
    nt_stack_unref(stack);
}

void rig_see_event(struct rig *rig, uint32_t event_id, nt_span payload) {
    nt_metadata *metadata = nt_metadata_new(NT_NAME_RUNTIME, event_id, "", (nt_fields){0});

    naming_see_event(rig->namings[0], metadata, payload);
    nt_metadata_unref(metadata);
}
