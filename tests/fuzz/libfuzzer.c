/* libFuzzer's entry point. It runs the target that NETTRACED_FUZZ_TARGET names. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const fuzz_target *choose(void) {
    const char *name = getenv("NETTRACED_FUZZ_TARGET");

    for (const fuzz_target *target = fuzz_targets; name && target; target = target->next)
        if (strcmp(target->name, name) == 0)
            return target;
    fuzz_fail(__FILE__, __LINE__, "NETTRACED_FUZZ_TARGET names no target");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const fuzz_target *target;

    if (!target)
        target = choose();
    target->run((nt_span){data, size});
    return 0;
}
