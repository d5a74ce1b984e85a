/* Any text as providers. What parses must format to text that means the same. */
#include "conf/providers.h"
#include "tests/fuzz/fuzz.h"

FUZZ(providers) {
    NT_CLEANUP(conf_providers_deinit) conf_providers set = {0};
    NT_CLEANUP(conf_providers_deinit) conf_providers again = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_error error;

    nt_buf_put_span(&text, input);
    if (conf_providers_parse(&set, nt_buf_text(&text), &error) < 0 || !set.count)
        return;
    conf_providers_check(&set, false, &error);
    nt_buf_clear(&text);
    conf_providers_format(&set, &text);
    REQUIRE_OK(conf_providers_parse(&again, nt_buf_text(&text), &error), &error);
    REQUIRE(conf_providers_equal(&set, &again));
}
