#include "daemon/inspector/unwinding.h"

#include "lib/runtime/symbols.h"

struct sampled {
    struct inspected *inspected;
    int64_t taken_after;
    bool is_lost; /* The last address that was asked about is in no known code. */
};

void unwinding_init(struct unwinding *unwinding) {
    unwinding->unwinder = NULL;
    kallsyms_init(&unwinding->kallsyms);
}

void unwinding_deinit(struct unwinding *unwinding) {
    free(unwinding->unwinder);
    kallsyms_deinit(&unwinding->kallsyms);
}

static bool find_code(void *context, uint64_t address, nt_code *code) {
    struct sampled *sampled = context;
    const struct mapping *mapping = space_find(&sampled->inspected->space, address);

    sampled->is_lost = !mapping || !libraries_find_code(&sampled->inspected->libraries, mapping,
                                                        address, sampled->taken_after, code);
    return !sampled->is_lost;
}

static bool read_code(void *context, uint64_t address, void *out, size_t size) {
    return inspected_read_code(((struct sampled *)context)->inspected, address, out, size);
}

static uint64_t find_start(void *context, uint64_t address) {
    return inspected_find_start(((struct sampled *)context)->inspected, address);
}

bool unwinding_run(struct unwinding *unwinding, struct inspected *inspected,
                   const nt_sample *sample, int64_t taken_after, int64_t time,
                   nt_sample_frames *frames) {
    struct sampled sampled = {inspected, taken_after, false};

    frames->count = 0;
    kallsyms_add_frames(&unwinding->kallsyms, sample, time, frames);
    if (!unwinding->unwinder)
        unwinding->unwinder = nt_unwinder_new();
    if (!inspected || !unwinding->unwinder) {
        frames->addresses[frames->count++] = NT_ADDRESS_CUT;
        return true;
    }
    nt_unwind(unwinding->unwinder,
              &(nt_unwind_source){find_code, read_code, find_start, &sampled, inspected->number,
                                  NT_SAMPLE_MACHINE},
              sample, frames);
    return !sampled.is_lost || frames->addresses[frames->count - 1] != NT_ADDRESS_CUT;
}

void unwinding_look_up(struct unwinding *unwinding, struct inspected *inspected, nt_cursor body,
                       int64_t time, struct answer *answer) {
    NT_CLEANUP(nt_buf_deinit) nt_buf payload = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};

    nt_cursor_take(&body, sizeof(struct look_up));
    while (nt_cursor_left(&body)) {
        uint64_t address = nt_cursor_u64(&body);
        nt_native_function function;

        nt_buf_clear(&name);
        nt_buf_clear(&payload);
        if (address < NT_LIBRARY_FIRST ||
            !(address >= NT_KERNEL_UNKNOWN
                  ? kallsyms_find_function(&unwinding->kallsyms, address, time, &function, &name)
                  : libraries_find_function(&inspected->libraries, address, &function, &name)))
            continue;
        native_encode(&payload, &function, nt_buf_span(&name));
        if (!name.failed && !payload.failed)
            answer->put(answer, RECORD_NATIVE, nt_buf_span(&payload));
    }
}
