/* Writing requests. */
#include "ipc/wire.h"

#include <assert.h>

#include "lib/base/text.h"

static void begin(nt_buf *out, unsigned command) {
    nt_buf_clear(out);
    nt_buf_put(out, IPC_MAGIC, sizeof(IPC_MAGIC));
    nt_buf_put_u16(out, 0);
    nt_buf_put_u16(out, __builtin_bswap16((uint16_t)command));
    nt_buf_put_u16(out, 0);
}

static int finish(nt_buf *out, nt_error *error) {
    uint16_t size = (uint16_t)out->size;

    if (out->failed)
        return nt_fail_memory(error);
    if (out->size > IPC_MESSAGE_SIZE_MAX)
        return nt_fail(error, -E2BIG, "the request takes %zu bytes, and a runtime accepts %d",
                       out->size, IPC_MESSAGE_SIZE_MAX);
    nt_buf_patch(out, sizeof(IPC_MAGIC), &size, sizeof(size));
    if (!ipc_command_allowed(nt_buf_span(out)))
        return nt_fail(error, -EINVAL, "the request is malformed");
    return 0;
}

int ipc_encode_process_info(nt_buf *out, unsigned version) {
    static const ipc_command commands[IPC_PROCESS_INFO_NEWEST] = {
        IPC_PROCESS_INFO_1,
        IPC_PROCESS_INFO_2,
        IPC_PROCESS_INFO_3,
    };

    assert(version >= 1 && version <= IPC_PROCESS_INFO_NEWEST);
    begin(out, commands[version - 1]);
    return finish(out, NULL);
}

int ipc_encode_stop(nt_buf *out, uint64_t session_id) {
    begin(out, IPC_STOP_TRACING);
    nt_buf_put_u64(out, session_id);
    return finish(out, NULL);
}

int ipc_encode_resume(nt_buf *out) {
    begin(out, IPC_RESUME_RUNTIME);
    return finish(out, NULL);
}

static void put_string(nt_buf *out, const char *text) {
    size_t start = out->size;

    nt_buf_put_u32(out, 0);
    if (!text || !*text)
        return;
    nt_text_to_utf16(out, nt_span_of(text));

    uint32_t units = (uint32_t)((out->size - start - sizeof(units)) / 2);
    nt_buf_patch(out, start, &units, sizeof(units));
}

static void put_provider(nt_buf *out, unsigned version, const ipc_provider *provider) {
    nt_buf_put_u64(out, provider->keywords);
    nt_buf_put_u32(out, provider->level);
    put_string(out, provider->name);
    put_string(out, provider->arguments);
    if (version < IPC_COLLECT_EVENT_FILTER)
        return;
    nt_buf_put_u8(out, provider->only_these);
    nt_buf_put_u32(out, (uint32_t)provider->event_id_count);
    nt_buf_put(out, provider->event_ids, provider->event_id_count * sizeof(uint32_t));
}

static int check_config(const ipc_config *config, nt_error *error) {
    if (config->buffer_mb < 1 || config->buffer_mb > IPC_BUFFER_MB_MAX)
        return nt_fail(error, -EINVAL, "a session's buffer takes 1 to %d MiB", IPC_BUFFER_MB_MAX);
    if (config->provider_count < 1 || config->provider_count > IPC_PROVIDERS_MAX)
        return nt_fail(error, -EINVAL, "a session takes 1 to %d providers", IPC_PROVIDERS_MAX);
    for (size_t i = 0; i < config->provider_count; i++) {
        const ipc_provider *provider = &config->providers[i];

        if (!provider->name || !*provider->name || provider->level > IPC_LEVEL_MAX)
            return nt_fail(error, -EINVAL, "a provider needs a name, and a level of at most %d",
                           IPC_LEVEL_MAX);
    }
    return 0;
}

int ipc_encode_collect(nt_buf *out, unsigned version, const ipc_config *config, nt_error *error) {
    int r = check_config(config, error);

    assert(version >= 1 && version <= IPC_COLLECT_NEWEST);
    if (r < 0)
        return r;
    begin(out, IPC_COLLECT_TRACING_1 + version - 1);
    if (version >= IPC_COLLECT_EVENT_FILTER)
        nt_buf_put_u32(out, IPC_SESSION_STREAMING);
    nt_buf_put_u32(out, config->buffer_mb);
    nt_buf_put_u32(out, IPC_FORMAT_NETTRACE);
    if (version >= IPC_COLLECT_RUNDOWN_KEYWORDS)
        nt_buf_put_u64(out, config->rundown_keywords);
    else if (version >= IPC_COLLECT_RUNDOWN_SWITCH)
        nt_buf_put_u8(out, config->rundown_keywords != 0);
    if (version >= IPC_COLLECT_STACK_SWITCH)
        nt_buf_put_u8(out, config->stacks);
    nt_buf_put_u32(out, (uint32_t)config->provider_count);
    for (size_t i = 0; i < config->provider_count; i++)
        put_provider(out, version, &config->providers[i]);
    return finish(out, error);
}
