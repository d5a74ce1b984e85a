/* Keeps the shipped file in step with the tables of keys. */
#include "conf/conf.h"
#include "tests/unit/test.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#define SOURCE_OF_THIS_TEST "tests/unit/conf/test-shipped.c"

/* The compiler's path to this file leads from the test program's folder to the sources. */
static const char *read_source(const char *name, nt_buf *out) {
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};
    char chunk[PATH_MAX];

    CHECK(realpath("/proc/self/exe", chunk) != NULL);
    if (__FILE__[0] != '/')
        nt_buf_printf(&path, "%s/", dirname(chunk));
    nt_buf_put(&path, __FILE__, sizeof(__FILE__) - sizeof(SOURCE_OF_THIS_TEST));
    nt_buf_put_text(&path, name);

    FILE *file = fopen(nt_buf_text(&path), "re");
    CHECK(file != NULL);
    for (size_t size; (size = fread(chunk, 1, sizeof(chunk), file)) > 0;)
        nt_buf_put(out, chunk, size);
    fclose(file);
    return nt_buf_text(out);
}

/* Installation adapts the file to the prefix. */
static const char *shipped_preset(const conf_key *key) {
    if (!key->preset)
        return "";
    if (strcmp(key->preset, CONF_DEFAULT_DIRECTORY) == 0)
        return "/var/lib/nettraced";
    if (strcmp(key->preset, CONF_DEFAULT_CONTROL_SOCKET) == 0)
        return "/run/nettraced/control.sock";
    return key->preset;
}

static void check_shipped_section(const char *text, const conf_kind *kind) {
    char line[256];
    size_t keys = 0;

    snprintf(line, sizeof(line), kind->named ? "\n#[%s NAME]\n" : "\n[%s]\n", kind->name);
    CHECK_CONTAINS(text, line);

    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};
    const char *at = strstr(text, line) + strlen(line);
    nt_buf_put_u8(&body, '\n');
    for (; *at && *at != '[' && strncmp(at, "#[", 2) != 0; at = strchr(at, '\n') + 1) {
        keys += at[0] == '#' && at[1] >= 'a' && at[1] <= 'z';
        nt_buf_put(&body, at, strcspn(at, "\n") + 1);
    }
    for (size_t i = 0; i < kind->key_count; i++) {
        const char *preset = shipped_preset(&kind->keys[i]);

        snprintf(line, sizeof(line), "\n#%s =%s%s\n", kind->keys[i].name, *preset ? " " : "",
                 preset);
        CHECK_CONTAINS(nt_buf_text(&body), line);
    }
    CHECK_INT(keys, kind->key_count);
}

TEST(conf_shipped, shows_every_key_with_its_default) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    const char *text = read_source("conf/nettraced.conf", &file);
    conf *config = NULL;

    for (const conf_kind *const *kind = conf_kinds; *kind; kind++)
        check_shipped_section(text, *kind);
    CHECK_INT(conf_parse(&config, "shipped", nt_span_of(text), NULL, 0, NULL), 0);
    conf_free(config);
}
