#include "daemon/connector/cpu-filter.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <linux/bpf_perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/store/file.h"

/* The kernel lets only programs under a licence that suits the GPL look at a task. */
#define LICENCE "Dual MIT/GPL"

/* An instruction has an operation, a destination, a source, an offset and a constant. */
#define MOVE(to, from)                                                                             \
    { BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0 }
#define SET(to, value)                                                                             \
    { BPF_ALU64 | BPF_MOV | BPF_K, to, 0, 0, value }
#define SET_MAP(to, fd)                                                                            \
    {BPF_LD | BPF_DW | BPF_IMM, to, BPF_PSEUDO_MAP_FD, 0, fd}, {                                   \
        0                                                                                          \
    }
#define LOAD(to, base, offset)                                                                     \
    { BPF_LDX | BPF_MEM | BPF_DW, to, base, (int16_t)(offset), 0 }
#define ADD_TO(base, offset, from)                                                                 \
    { BPF_STX | BPF_ATOMIC | BPF_DW, base, from, offset, BPF_ADD }
#define CALL(helper)                                                                               \
    { BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_##helper }
#define SKIP_UNLESS_ZERO(value, count)                                                             \
    { BPF_JMP | BPF_JNE | BPF_K, value, 0, count, 0 }
#define SKIP_IF_EQUAL(a, b, count)                                                                 \
    { BPF_JMP | BPF_JEQ | BPF_X, a, b, count, 0 }
#define RETURN(value)                                                                              \
    SET(BPF_REG_0, value), {                                                                       \
        BPF_JMP | BPF_EXIT, 0, 0, 0, 0                                                             \
    }

struct cpu_mark {
    uint64_t period; /* It is in nanoseconds. */
    uint64_t taken;
};

/* libbpf's own functions for creating maps and programs were renamed in its version 0.7. */
static int create(enum bpf_cmd command, union bpf_attr *attributes) {
    int fd = (int)syscall(SYS_bpf, command, attributes, sizeof(*attributes));

    return fd < 0 ? -errno : fd;
}

/* Returns where this kernel keeps a thread's pointer to the main thread of its process. */
static int find_leader_offset(void) {
    struct btf *btf = btf__load_vmlinux_btf();
    int offset = -EOPNOTSUPP;

    if (libbpf_get_error(btf))
        return offset;

    int id = btf__find_by_name_kind(btf, "task_struct", BTF_KIND_STRUCT);
    const struct btf_type *task = id > 0 ? btf__type_by_id(btf, (uint32_t)id) : NULL;
    for (uint32_t i = 0; task && i < btf_vlen(task); i++)
        if (strcmp(btf__name_by_offset(btf, btf_members(task)[i].name_off), "group_leader") == 0)
            offset = (int)(btf_member_bit_offset(task, i) / 8);
    btf__free(btf);
    return offset > INT16_MAX ? -EOPNOTSUPP : offset;
}

/* This kind of map must come with the types of its key, a pidfd, and of its value. */
static int create_map(void) {
    struct btf *btf = btf__new_empty();

    if (libbpf_get_error(btf))
        return -ENOMEM;

    int key = btf__add_int(btf, "int", sizeof(int), BTF_INT_SIGNED);
    int word = btf__add_int(btf, "u64", sizeof(uint64_t), 0);
    int value = btf__add_array(btf, key, word, sizeof(struct cpu_mark) / sizeof(uint64_t));
    int r = value < 0 ? -ENOMEM : btf__load_into_kernel(btf);
    if (r == 0) {
        union bpf_attr map;

        memset(&map, 0, sizeof(map));
        map.map_type = BPF_MAP_TYPE_TASK_STORAGE;
        map.map_flags = BPF_F_NO_PREALLOC;
        map.key_size = sizeof(int);
        map.value_size = sizeof(struct cpu_mark);
        map.btf_fd = (uint32_t)btf__fd(btf);
        map.btf_key_type_id = (uint32_t)key;
        map.btf_value_type_id = (uint32_t)value;
        strcpy(map.map_name, "nettraced_marks");
        r = create(BPF_MAP_CREATE, &map);
    }
    btf__free(btf);
    return r;
}

static int load_program(int map_fd, int leader_offset) {
    const struct bpf_insn code[] = {
        /* period = context->sample_period; */
        LOAD(BPF_REG_6, BPF_REG_1, offsetof(struct bpf_perf_event_data, sample_period)),
        /* mark = bpf_task_storage_get(map, current->group_leader, NULL, 0); */
        CALL(get_current_task_btf),
        LOAD(BPF_REG_2, BPF_REG_0, leader_offset),
        SET_MAP(BPF_REG_1, map_fd),
        SET(BPF_REG_3, 0),
        SET(BPF_REG_4, 0),
        CALL(task_storage_get),
        /* if (!mark || mark->period != period) return 0; */
        SKIP_UNLESS_ZERO(BPF_REG_0, 2),
        RETURN(0),
        LOAD(BPF_REG_1, BPF_REG_0, offsetof(struct cpu_mark, period)),
        SKIP_IF_EQUAL(BPF_REG_1, BPF_REG_6, 2),
        RETURN(0),
        /* mark->taken++; return 1; */
        SET(BPF_REG_1, 1),
        ADD_TO(BPF_REG_0, offsetof(struct cpu_mark, taken), BPF_REG_1),
        RETURN(1),
    };
    union bpf_attr program;

    memset(&program, 0, sizeof(program));
    program.prog_type = BPF_PROG_TYPE_PERF_EVENT;
    program.insns = (uintptr_t)code;
    program.insn_cnt = NT_COUNT(code);
    program.license = (uintptr_t)LICENCE;
    strcpy(program.prog_name, "nettraced_cpu");
    return create(BPF_PROG_LOAD, &program);
}

int cpu_filter_open(struct cpu_filter *filter) {
    libbpf_set_print(NULL);
    *filter = (struct cpu_filter){.map_fd = create_map(), .program_fd = -1};
    if (filter->map_fd < 0)
        return filter->map_fd;

    int offset = find_leader_offset();
    filter->program_fd = offset < 0 ? offset : load_program(filter->map_fd, offset);
    /* This is how the verifier refuses a program. A lack of rights is EPERM. */
    if (filter->program_fd == -EACCES)
        return -EOPNOTSUPP;
    return NT_MIN(filter->program_fd, 0);
}

void cpu_filter_close(struct cpu_filter *filter) {
    nt_file_close(&filter->program_fd);
    nt_file_close(&filter->map_fd);
}

int cpu_filter_set(const struct cpu_filter *filter, int pidfd, uint64_t period) {
    const struct cpu_mark mark = {.period = period};

    return bpf_map_update_elem(filter->map_fd, &pidfd, &mark, BPF_ANY) < 0 ? -errno : 0;
}

void cpu_filter_clear(const struct cpu_filter *filter, int pidfd) {
    bpf_map_delete_elem(filter->map_fd, &pidfd);
}

uint64_t cpu_filter_count(const struct cpu_filter *filter, int pidfd) {
    struct cpu_mark mark;

    return bpf_map_lookup_elem(filter->map_fd, &pidfd, &mark) < 0 ? 0 : mark.taken;
}
