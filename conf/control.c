/* [control]: the daemon's control socket. */
#include "conf/conf.h"

static const conf_key keys[] = {
    {CONF_KEY(conf_control, socket, socket, CONF_DEFAULT_CONTROL_SOCKET)},
    {CONF_KEY(conf_control, group, text, "nettrace-admin")},
};

static int finish(conf *config NT_UNUSED, conf_section *section, nt_error *error NT_UNUSED) {
    conf_control *control = (conf_control *)section;

    control->socket_is_default = conf_section_layer(section, "socket") == CONF_LAYER_DEFAULT;
    return 0;
}

const conf_kind conf_control_kind = {
    .name = "control",
    .size = sizeof(conf_control),
    .offset = offsetof(conf, control),
    .keys = keys,
    .key_count = NT_COUNT(keys),
    .finish = finish,
};
