/* A copy of an engine's files, conmon's arguments, and a pod's name. */
#include "daemon/connector/container-files.h"
#include "lib/base/text.h"
#include "lib/container/container.h"
#include "lib/container/workload.h"
#include "tests/fuzz/fuzz.h"

static void check_labels(const nt_container_copy *copy) {
    NT_CLEANUP(nt_process_labels_deinit) nt_process_labels labels = {0};

    REQUIRE(nt_container_read_labels(copy, &labels) >= 0);
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf clean = {0};
        const char *value = nt_process_labels_get(&labels, label);

        nt_text_clean(&clean, nt_span_of(value));
        REQUIRE(nt_span_is(nt_buf_span(&clean), value));
        REQUIRE(!*value || (label >= NT_PROCESS_CONTAINER_NAME && label <= NT_PROCESS_WORKLOAD));
    }
    if (copy->engine == NT_ENGINE_PODMAN || copy->engine == NT_ENGINE_CONTAINERD)
        REQUIRE(!labels.values[NT_PROCESS_POD] && !labels.values[NT_PROCESS_NAMESPACE]);
}

FUZZ(container) {
    nt_cursor parts = nt_cursor_over(input.data, input.size);
    nt_container_copy copy;

    if (nt_container_copy_decode(input, &copy))
        check_labels(&copy);

    /* Without lengths in the way, the fuzzer gets further into the files. */
    copy.id = nt_cursor_until(&parts, 0);
    copy.monitored = nt_cursor_until(&parts, 0);
    for (size_t i = 0; i < NT_CONTAINER_FILES; i++)
        copy.files[i] = nt_cursor_until(&parts, 0);
    for (copy.engine = 0; copy.engine < NT_ENGINES; copy.engine++)
        check_labels(&copy);

    struct conmon_arguments found = container_files_split_arguments(input);
    REQUIRE(found.id.size + found.name.size + found.bundle.size <= input.size);

    nt_span workload = nt_workload_of_pod(input);
    REQUIRE(workload.data == input.data && (!workload.size || workload.size < input.size));
}
