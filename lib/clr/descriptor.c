#include "lib/clr/descriptor.h"

#define MAGIC "DNCCDAC"
#define FLAG_32_BIT 0x2

/* That of .NET 11 takes 17 KB. */
#define MAX_JSON_SIZE (256 * NT_KIB)

/*
 * A contract is a set of rules for reading structures, and its version changes when they do. These
 * are the ones followed here. .NET 11 began to count again, from "c1". The second version of
 * ExecutionManager only adds a kind of word to the nibble map.
 */
static const struct {
    const char *name;
    uint64_t newest;
} contracts[] = {
    {"EcmaMetadata", 1},
    {"ExecutionManager", 2},
    {"Loader", 1},
    {"RuntimeTypeSystem", 1},
};

/* A number may also be written as a string, in decimal or hexadecimal. */
static bool get_number(const json_t *json, uint64_t *value) {
    const char *text = json_string_value(json);
    char *end;

    if (!text) {
        *value = (uint64_t)json_integer_value(json);
        return json_is_integer(json);
    }
    *value = strtoull(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    return end != text && *end == '\0';
}

static int check_contracts(const nt_clr_descriptor *descriptor, nt_error *error) {
    const json_t *all = json_object_get(descriptor->json, "contracts");

    for (size_t i = 0; i < NT_COUNT(contracts); i++) {
        const json_t *version = json_object_get(all, contracts[i].name);
        const char *text = json_string_value(version);
        uint64_t number;

        if (!version || (text && strcmp(text, "c1") == 0))
            continue;
        if (!get_number(version, &number) || number < 1 || number > contracts[i].newest)
            return nt_fail(error, -ENOTSUP, "the runtime has an unknown version of its %s contract",
                           contracts[i].name);
    }
    return 0;
}

int nt_clr_descriptor_init(nt_clr_descriptor *descriptor, nt_clr_reader *reader, uint64_t address,
                           nt_error *error) {
    struct {
        char magic[sizeof(MAGIC)];
        uint32_t flags;
        uint32_t json_size;
        uint64_t json;
        uint32_t pointer_count;
        uint32_t padding;
        uint64_t pointers;
    } header;
    json_error_t problem = {0};
    char *text;

    *descriptor = (nt_clr_descriptor){0};
    nt_clr_read(reader, address, &header, sizeof(header));
    if (memcmp(header.magic, MAGIC, sizeof(MAGIC)) != 0 || (header.flags & FLAG_32_BIT) ||
        header.json_size > MAX_JSON_SIZE)
        return nt_fail(error, -ENOTSUP, "the runtime's descriptor has an unknown header");

    text = malloc(header.json_size + 1);
    if (!text)
        return nt_fail_memory(error);
    nt_clr_read(reader, header.json, text, header.json_size);
    descriptor->json = json_loadb(text, header.json_size, JSON_DISABLE_EOF_CHECK, &problem);
    descriptor->pointers = header.pointers;
    descriptor->pointer_count = header.pointer_count;
    free(text);
    if (!descriptor->json && json_error_code(&problem) == json_error_out_of_memory)
        return nt_fail_memory(error);
    if (!json_is_object(descriptor->json))
        return nt_fail(error, -ENOTSUP, "the runtime's descriptor is not a JSON object");
    return check_contracts(descriptor, error);
}

void nt_clr_descriptor_deinit(nt_clr_descriptor *descriptor) {
    json_decref(descriptor->json);
    descriptor->json = NULL;
}

bool nt_clr_descriptor_field(const nt_clr_descriptor *descriptor, const char *type,
                             const char *field, uint64_t *value) {
    const json_t *types = json_object_get(descriptor->json, "types");
    const json_t *json = json_object_get(json_object_get(types, type), field);

    /* The forms are OFFSET and [OFFSET, TYPE]. */
    return get_number(json_is_array(json) ? json_array_get(json, 0) : json, value);
}

bool nt_clr_descriptor_global(const nt_clr_descriptor *descriptor, nt_clr_reader *reader,
                              const char *name, uint64_t *value) {
    const json_t *json = json_object_get(json_object_get(descriptor->json, "globals"), name);
    uint64_t index;

    /* The forms are VALUE, [INDEX], [VALUE, TYPE] and [[INDEX], TYPE]. */
    if (json_array_size(json) == 2)
        json = json_array_get(json, 0);
    if (!json_is_array(json))
        return get_number(json, value);
    if (!get_number(json_array_get(json, 0), &index) || index >= descriptor->pointer_count)
        return false;
    *value = nt_clr_u64(reader, descriptor->pointers + index * NT_CLR_POINTER_SIZE);
    return !reader->failed;
}
