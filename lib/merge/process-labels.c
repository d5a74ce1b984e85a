#include "lib/merge/process-labels.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/text.h"
#include "lib/nettrace/format.h"

#define PLACE (NT_SHOWN_IN_PS_IF_KNOWN | NT_SHOWN_IN_REPORTS | NT_SHOWN_AS_PLACE)

const nt_process_label_info nt_process_label_table[NT_PROCESS_LABELS] = {
    [NT_PROCESS_SERVICE] = {"service", "Service", "service", NT_SHOWN_IN_SUMMARIES},
    [NT_PROCESS_ASSEMBLY] = {"assembly", "Assembly", "assembly", 0},
    [NT_PROCESS_UNIT] = {"unit", "Unit", "unit", PLACE},
    [NT_PROCESS_CONTAINER] = {"container", "Container", "container",
                              NT_SHOWN_IN_PS_IF_KNOWN | NT_SHOWN_IN_REPORTS},
    [NT_PROCESS_CONTAINER_NAME] = {"container_name", "ContainerName", "container name", PLACE},
    [NT_PROCESS_IMAGE] = {"image", "Image", "image", PLACE},
    [NT_PROCESS_POD] = {"pod", "Pod", "pod", PLACE},
    [NT_PROCESS_NAMESPACE] = {"namespace", "Namespace", "namespace", PLACE},
    [NT_PROCESS_WORKLOAD] = {"workload", "Workload", "workload", PLACE},
    [NT_PROCESS_USER] = {"user", "User", "user", NT_SHOWN_IN_PS | NT_SHOWN_IN_REPORTS},
    [NT_PROCESS_RUNTIME] = {"runtime", "RuntimeVersion", ".NET",
                            NT_SHOWN_IN_PS | NT_SHOWN_IN_REPORTS},
    [NT_PROCESS_VERSION] = {"version", "Version", "version",
                            NT_SHOWN_IN_PS_IF_KNOWN | NT_SHOWN_IN_REPORTS},
};

void nt_process_labels_deinit(nt_process_labels *labels) {
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        free(labels->values[label]);
    *labels = (nt_process_labels){0};
}

int nt_process_labels_set(nt_process_labels *labels, nt_process_label label, nt_span text) {
    if (!text.size || nt_span_is(text, nt_process_labels_get(labels, label)))
        return 0;

    char *copy = nt_text_copy(nt_text_prefix(text, NT_LIMIT_NAME));
    if (!copy)
        return -ENOMEM;
    /* Cleaning may have made it equal to the present value. */
    if (!*copy || strcmp(copy, nt_process_labels_get(labels, label)) == 0) {
        free(copy);
        return 0;
    }
    free(labels->values[label]);
    labels->values[label] = copy;
    return 1;
}

void nt_process_labels_put_json(nt_json *json, const nt_process_labels *labels) {
    nt_json_open(json, "labels", '{');
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        if (labels->values[label])
            nt_json_text(json, nt_process_label_table[label].key, labels->values[label]);
    nt_json_close(json, '}');
}

bool nt_process_labels_put_place(nt_buf *out, const nt_process_labels *labels) {
    const char *container = nt_process_labels_get(labels, NT_PROCESS_CONTAINER);
    bool is_known = false;

    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++) {
        const char *value = nt_process_labels_get(labels, label);

        if (!(nt_process_label_table[label].shown & NT_SHOWN_AS_PLACE))
            continue;
        if (label == NT_PROCESS_UNIT && nt_process_labels_is_container_unit(value, container))
            value = "";
        nt_buf_put(out, value, strlen(value) + 1);
        is_known |= *value != 0;
    }
    return is_known;
}
