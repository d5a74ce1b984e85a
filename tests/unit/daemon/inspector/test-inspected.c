/* The rig's memory is a file, in which an address is an offset. */
#include <unistd.h>

#include "tests/unit/daemon/names/rig.h"
#include "tests/unit/lib/image/assembly.h"
#include "tests/unit/lib/image/precompiled.h"
#include "tests/unit/test.h"

#define LOADED_BASE (MEMORY_BASE + NT_MIB)

static void put(struct rig *rig, uint64_t address, nt_span bytes) {
    CHECK_INT(pwrite(rig->memory_fd, bytes.data, bytes.size, (off_t)address), bytes.size);
}

/* The second tick asks again for what the first found to be newer than the map. */
static const char *look_up(struct rig *rig, uint64_t address) {
    rig_see_address(rig, address);
    rig_tick(rig);
    rig_tick(rig);

    const nt_method *method = nt_symbols_find(&rig->processes[0]->symbols, address);
    return method ? nt_method_name_parts(method->name).name : "(none)";
}

/* Moves the sample's section of precompiled code to an image without a file. Returns its size. */
static size_t load_image(struct rig *rig) {
    NT_CLEANUP(assembly_deinit) assembly shop = {0};
    NT_CLEANUP(precompiled_deinit) precompiled image = {.major = 9, .layout = NT_PE_MAPPED};
    uint64_t range[] = {rig->sample.precompiled, rig->sample.precompiled + 64};
    const uint8_t *section = memmem(rig->memory.bytes, MEMORY_SIZE, range, sizeof(range));

    assembly_init(&shop, "Shop");
    assembly_add_type(&shop, "Shop", "Cart", 0);
    assembly_add_method(&shop, "Close", BYTES("\0\0\1"));
    assembly_finish(&shop);
    precompiled_init(&image);
    precompiled_add_function(&image, 64, 64);
    precompiled_add_methods(&image, (int[]){0}, 1);
    precompiled_finish(&image, nt_buf_span(&shop.bytes));
    put(rig, LOADED_BASE, nt_buf_span(&image.bytes));

    CHECK(section);
    range[0] = LOADED_BASE;
    range[1] = LOADED_BASE + image.bytes.size;
    put(rig, MEMORY_BASE + (uint64_t)(section - rig->memory.bytes), BODY_OF(range));
    return image.bytes.size;
}

TEST(inspected, an_image_without_a_file_is_copied_from_memory) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new(6);

    load_image(rig);
    rig_attach(rig, 0);
    CHECK_TEXT(look_up(rig, LOADED_BASE + CODE_RVA), "Close");
}

TEST(inspected, a_copy_that_the_end_of_its_process_cuts_short_names_nothing) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new(6);

    CHECK_INT(ftruncate(rig->memory_fd, (off_t)(LOADED_BASE + load_image(rig) - 1)), 0);
    rig_attach(rig, 0);
    CHECK_TEXT(look_up(rig, LOADED_BASE + CODE_RVA), "(none)");
}

TEST(inspected, code_that_has_taken_an_assemblys_place_is_not_named_after_it) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new(8);

    rig_attach(rig, 0);
    rig->hide_image = true;
    put(rig, RIG_PRECOMPILED, BYTES("the code of another assembly"));
    CHECK_TEXT(look_up(rig, RIG_PRECOMPILED + 5), "(none)");
}

TEST(inspected, code_with_a_breakpoint_is_named_once_a_new_map_confirms_its_file) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new(8);

    rig_attach(rig, 0);
    put(rig, RIG_PRECOMPILED + 5, BYTES("\xcc"));
    CHECK_TEXT(look_up(rig, RIG_PRECOMPILED + 5), "Open");
}
