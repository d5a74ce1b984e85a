/* Any bytes as a configuration file. A refusal must say why. */
#include "conf/conf.h"
#include "tests/fuzz/fuzz.h"

FUZZ(conf) {
    nt_error error = {""};
    conf *config = NULL;
    int r = conf_parse(&config, "fuzz.conf", input, NULL, 0, &error);

    REQUIRE(r < 0 ? r != -ENOMEM && *error.message : config && config->output && config->limits);
    conf_free(config);
}
