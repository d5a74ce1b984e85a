#include "lib/native/kernel.h"

#include <xxhash.h>

/* These limits are about four times what a large kernel has. */
#define SYMBOLS_MAX (UINT32_C(1) << 19)
#define NAMES_SIZE_MAX (16 * NT_MIB)
#define MODULES_MAX 4096

/* Each module has one of these spans above NT_KERNEL_UNKNOWN. The first is for that alone. */
#define SPAN (UINT64_C(1) << 28)
#define SPANS (UINT32_C(1) << 18)

/* Symbols have no sizes. A function ends at the next, or else with its page. */
#define FUNCTION_SIZE_MAX (128 * NT_KIB)
#define PAGE_SIZE_MIN 4096

#define KERNEL_PATH "vmlinux"
#define UNKNOWN_NAME "[kernel]"

struct nt_kernel_symbol {
    uint64_t address;
    uint32_t name; /* an offset in `names` */
    uint32_t module;
};

struct nt_kernel_module {
    uint64_t lowest; /* of its symbols */
    uint32_t path;   /* an offset in `names` */
    uint32_t span;
};

void nt_kernel_deinit(nt_kernel *kernel) {
    free(kernel->symbols.items);
    free(kernel->modules.items);
    nt_buf_deinit(&kernel->names);
    *kernel = (nt_kernel){0};
}

static nt_span text_at(const nt_kernel *kernel, uint32_t offset) {
    return nt_span_of((const char *)kernel->names.data + offset);
}

static uint32_t keep_text(nt_kernel *kernel, nt_span text) {
    uint32_t offset = (uint32_t)kernel->names.size;

    nt_buf_put_span(&kernel->names, text);
    nt_buf_put_u8(&kernel->names, 0);
    return offset;
}

static const struct nt_kernel_module *module_in_span(const nt_kernel *kernel, uint64_t span) {
    for (size_t i = 0; i < kernel->modules.count; i++)
        if (kernel->modules.items[i].span == span)
            return &kernel->modules.items[i];
    return NULL;
}

/* Returns the module's index. Its lines come together, so it is usually the last. */
static int obtain_module(nt_kernel *kernel, nt_span path) {
    for (size_t i = kernel->modules.count; i-- > 0;)
        if (nt_span_equal(text_at(kernel, kernel->modules.items[i].path), path))
            return (int)i;
    if (kernel->modules.count == MODULES_MAX)
        return -E2BIG;

    struct nt_kernel_module module = {.lowest = UINT64_MAX,
                                      .path = keep_text(kernel, path),
                                      .span = XXH3_64bits(path.data, path.size) % SPANS};
    while (module.span == 0 || module_in_span(kernel, module.span))
        module.span = (module.span + 1) % SPANS;
    if (kernel->names.failed || !NT_ARRAY_PUSH(&kernel->modules, module))
        return -ENOMEM;
    return (int)kernel->modules.count - 1;
}

/* Returns zero if it is no number. */
static uint64_t read_address(nt_span digits) {
    char text[2 * sizeof(uint64_t) + 1] = {0}, *end;

    nt_copy(text, digits.data, NT_MIN(digits.size, sizeof(text) - 1));

    uint64_t address = strtoull(text, &end, 16);
    return (size_t)(end - text) == digits.size ? address : 0;
}

/* A line reads "ADDRESS TYPE NAME", and then perhaps a tab and "[MODULE]". */
int nt_kernel_add_line(nt_kernel *kernel, nt_span line) {
    nt_cursor cursor = nt_cursor_over(line.data, line.size);
    nt_span digits = nt_cursor_until(&cursor, ' '), type = nt_cursor_until(&cursor, ' ');
    nt_span name = nt_cursor_until(&cursor, '\t');
    nt_span path = nt_cursor_take(&cursor, nt_cursor_left(&cursor));

    /* Half of all symbols mark the padding before a function. */
    if (type.size != 1 || !strchr("tTwW", type.data[0]) || !name.size ||
        nt_span_starts_with(name, "__pfx_") || memchr(line.data, 0, line.size))
        return 0;

    /* Generated code comes and goes, and lies between code that has no symbol. */
    uint64_t address = read_address(digits);
    if (!address || nt_span_is(path, "[bpf]") || nt_span_starts_with(path, "[__builtin__"))
        return 0;
    if (kernel->symbols.count == SYMBOLS_MAX || kernel->names.size + line.size > NAMES_SIZE_MAX)
        return -E2BIG;

    int index = obtain_module(kernel, path.size ? path : nt_span_of(KERNEL_PATH));
    if (index < 0)
        return index;

    struct nt_kernel_symbol symbol = {address, keep_text(kernel, name), (uint32_t)index};
    struct nt_kernel_module *module = &kernel->modules.items[index];
    if (kernel->names.failed || !NT_ARRAY_PUSH(&kernel->symbols, symbol))
        return -ENOMEM;
    module->lowest = NT_MIN(module->lowest, address);
    return 0;
}

static int compare_symbols(const void *first, const void *second) {
    const struct nt_kernel_symbol *a = first, *b = second;

    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a->name > b->name) - (a->name < b->name);
}

void nt_kernel_finish(nt_kernel *kernel) {
    if (kernel->symbols.count)
        qsort(kernel->symbols.items, kernel->symbols.count, sizeof(*kernel->symbols.items),
              compare_symbols);
}

/* The function at a true address, or NULL. */
static const struct nt_kernel_symbol *find_symbol(const nt_kernel *kernel, uint64_t address,
                                                  uint64_t *size) {
    size_t low = 0, high = kernel->symbols.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (kernel->symbols.items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return NULL;

    const struct nt_kernel_symbol *symbol = &kernel->symbols.items[low - 1], *next = symbol + 1;
    uint64_t room = low < kernel->symbols.count ? next->address - symbol->address : UINT64_MAX;
    uint64_t offset = symbol->address - kernel->modules.items[symbol->module].lowest;
    *size = room <= FUNCTION_SIZE_MAX && next->module == symbol->module
                ? room
                : NT_MIN(room, PAGE_SIZE_MIN - symbol->address % PAGE_SIZE_MIN);
    return address - symbol->address < *size && offset < SPAN - FUNCTION_SIZE_MAX ? symbol : NULL;
}

static uint64_t base_of(const struct nt_kernel_module *module) {
    return NT_KERNEL_UNKNOWN + module->span * SPAN;
}

uint64_t nt_kernel_rebase(const nt_kernel *kernel, uint64_t address, bool *is_lasting) {
    uint64_t size;
    const struct nt_kernel_symbol *symbol = find_symbol(kernel, address, &size);

    *is_lasting = false;
    if (!symbol)
        return NT_KERNEL_UNKNOWN;

    const struct nt_kernel_module *module = &kernel->modules.items[symbol->module];
    *is_lasting = nt_span_is(text_at(kernel, module->path), KERNEL_PATH);
    return base_of(module) + (symbol->address - module->lowest);
}

bool nt_kernel_find(const nt_kernel *kernel, uint64_t address, nt_native_function *function,
                    nt_buf *name) {
    if (address == NT_KERNEL_UNKNOWN) {
        *function = (nt_native_function){address, address + 1, address, address + 1,
                                         .path = nt_span_of(UNKNOWN_NAME)};
        nt_buf_put_text(name, UNKNOWN_NAME);
        return true;
    }

    const struct nt_kernel_module *module =
        module_in_span(kernel, (address - NT_KERNEL_UNKNOWN) / SPAN);
    uint64_t size;
    const struct nt_kernel_symbol *symbol =
        module ? find_symbol(kernel, module->lowest + address % SPAN, &size) : NULL;
    if (!symbol || &kernel->modules.items[symbol->module] != module)
        return false;

    uint64_t start = base_of(module) + (symbol->address - module->lowest);
    *function = (nt_native_function){start, start + size, base_of(module), base_of(module) + SPAN,
                                     .path = text_at(kernel, module->path)};
    nt_buf_put_span(name, text_at(kernel, symbol->name));
    return true;
}
