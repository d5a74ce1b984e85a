/* nettraced's command line. Most flags are keys of the configuration, and override its files. */
#pragma once

#include "conf/conf.h"

#define EXIT_USAGE 2

struct options {
    const char *config_path; /* NULL for the default */
    bool check_config;
    bool survey;
    bool no_network;
    uint64_t only_pid;
    NT_ARRAY(conf_override) overrides;
};

/* Returns a negative number to go on, or the status to exit with. May cut up `argv`'s strings. */
int options_parse(struct options *options, int argc, char **argv);
void options_deinit(struct options *options);

/* Reads the configuration files, with the flags on top. */
int options_load(const struct options *options, conf **config, nt_error *error);
