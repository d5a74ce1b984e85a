/* The files here are made up, in the layouts that the engines write. */
#include "lib/container/container.h"
#include "tests/unit/test.h"

#define SECRET                                                                                     \
    "\"process\":{\"env\":[\"KEY=hunter2\"],\"rlimits\":[{\"hard\":18446744073709551615}]}"
#define BUNDLE(annotations) "{" SECRET ",\"annotations\":{" annotations "}}"
#define CRI(key, value) "\"io.kubernetes.cri." key "\":\"" value "\""
#define SANDBOX                                                                                    \
    CRI("sandbox-id", "5a") "," CRI("sandbox-name", "db-0") "," CRI("sandbox-namespace", "prod")
#define IN_POD BUNDLE(SANDBOX "," CRI("container-name", "app") "," CRI("image-name", "db:2"))
#define STORED                                                                                     \
    "[{\"id\":\"ff\",\"metadata\":\"{\\\"image-name\\\":\\\"other\\\"}\"},"                        \
    "{\"id\":\"c1\",\"metadata\":\"{\\\"image-name\\\":\\\"shop:1\\\"}\"}]"

static const struct {
    nt_container_engine engine;
    const char *id, *monitored, *files[NT_CONTAINER_FILES];
    const char *labels; /* These are the name, image, pod, namespace and workload. */
    bool whole;
} cases[] = {
    {NT_ENGINE_CRI, "c1", "5a", {IN_POD}, "app|db:2|db-0|prod|db|", true},
    {NT_ENGINE_CRI, "5a", "5a", {BUNDLE(SANDBOX)}, "||db-0|prod|db|", false},
    {NT_ENGINE_CRI, "c1", "another-pod", {IN_POD}, "|||||", false},
    {NT_ENGINE_CRI, "shop", "shop", {BUNDLE("")}, "shop|||||", true},
    {NT_ENGINE_CONTAINERD, "shop", "shop", {IN_POD}, "shop|||||", true},
    {NT_ENGINE_CONTAINERD, "c1", "c1", {BUNDLE("\"nerdctl/name\":\"shop\"")}, "shop|||||", true},
    {NT_ENGINE_CONTAINERD, "shop", "shop", {"{\"cut"}, "|||||", false},
    {NT_ENGINE_CRIO,
     "c1",
     "k8s_app_db-0_prod_uid_0",
     {BUNDLE("\"io.kubernetes.cri-o.ImageName\":\"db:2\"")},
     "app|db:2|db-0|prod|db|",
     true},
    {NT_ENGINE_CRIO, "c1", "k8s_tools", {""}, "k8s_tools|||||", false},
    {NT_ENGINE_DOCKER,
     "c1",
     "c1",
     {"{\"Name\":\"/shop\",\"Config\":{\"Image\":\"shop:1\","
      "\"Labels\":{\"io.kubernetes.pod.name\":\"db-0\"}}}"},
     "shop|shop:1||||",
     true},
    {NT_ENGINE_DOCKER,
     "c1",
     "c1",
     {"{\"Name\":\"/k8s_app_db-0_prod_uid_0\"}"},
     "app||db-0|prod|db|",
     true},
    {NT_ENGINE_PODMAN, "c1", "shop", {STORED}, "shop|shop:1||||", true},
    {NT_ENGINE_PODMAN, "c1", "shop", {"[]", STORED}, "shop|shop:1||||", true},
    {NT_ENGINE_PODMAN, "c2", "shop", {STORED}, "shop|||||", false},
    {NT_ENGINE_PODMAN,
     "c1",
     "k8s_app_db-0_prod_uid_0",
     {STORED},
     "k8s_app_db-0_prod_uid_0|shop:1||||",
     true},
};

TEST(container, has_the_labels_that_its_engine_vouches_for) {
    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(nt_process_labels_deinit) nt_process_labels labels = {0};
        NT_CLEANUP(nt_buf_deinit) nt_buf bytes = {0};
        NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
        nt_container_copy copy = {
            cases[i].engine,
            nt_span_of(cases[i].id),
            nt_span_of(cases[i].monitored),
            {nt_span_of(cases[i].files[0]), nt_span_of(cases[i].files[1] ?: "")}};

        nt_container_copy_encode(&bytes, &copy);
        CHECK(nt_container_copy_decode(nt_buf_span(&bytes), &copy));
        CHECK_INT(nt_container_read_labels(&copy, &labels), cases[i].whole);
        for (nt_process_label label = NT_PROCESS_CONTAINER_NAME; label <= NT_PROCESS_WORKLOAD;
             label++)
            nt_buf_printf(&text, "%s|", nt_process_labels_get(&labels, label));
        CHECK_TEXT(nt_buf_text(&text), cases[i].labels);
    }
}

TEST(container, a_file_of_too_many_values_is_not_read) {
    NT_CLEANUP(nt_process_labels_deinit) nt_process_labels labels = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf list = {0};

    nt_buf_put_text(&list, "[{\"id\":\"c1\"}");
    while (list.size < NT_MIB)
        nt_buf_put_text(&list, ",{}");
    nt_buf_put_text(&list, "]");

    nt_container_copy copy = {NT_ENGINE_PODMAN, nt_span_of("c1"), {0}, {nt_buf_span(&list)}};
    CHECK_INT(nt_container_read_labels(&copy, &labels), 0);
}
