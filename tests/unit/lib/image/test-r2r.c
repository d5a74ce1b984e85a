#include "tests/unit/lib/image/assembly.h"
#include "tests/unit/lib/image/precompiled.h"
#include "tests/unit/test.h"

#define NO_PARAMETERS BYTES("\0\0\1")
#define TAKES_T BYTES("\x20\1\1\x13\0")
#define SECTION_MANIFEST 112
#define SECTION_MVIDS 118
#define SECTION_HOT_COLD 120

/* A process whose application, Shop, uses Library through a Facade that forwards to it. */
typedef struct process {
    assembly shop, library, facade, core, manifest;
    const assembly *unloaded;
    precompiled image;
    nt_r2r *r2r;
    nt_named_method method;
    const nt_ecma *owner;
    nt_buf text;
} process;

static void process_init(process *made) {
    assembly_init(&made->shop, "Shop");
    assembly_add_assembly_ref(&made->shop, "Facade");
    assembly_add_type(&made->shop, "Shop", "Cart", 0);
    assembly_add_method(&made->shop, "Open", NO_PARAMETERS);
    assembly_add_method(&made->shop, "Pay", NO_PARAMETERS);
    assembly_add_method(&made->shop, "Close", NO_PARAMETERS);
    assembly_finish(&made->shop);

    assembly_init(&made->library, "Library");
    assembly_add_type(&made->library, "", "Node",
                      assembly_add_type(&made->library, "Library", "Bag`2", 0));
    assembly_add_method(&made->library, "Add", NO_PARAMETERS);
    assembly_add_method(&made->library, "Add", TAKES_T);
    assembly_finish(&made->library);

    assembly_init(&made->facade, "Facade");
    assembly_add_forwarder(&made->facade, "Library", "Bag`2",
                           assembly_add_assembly_ref(&made->facade, "Library"));
    assembly_finish(&made->facade);

    assembly_init(&made->core, "System.Private.CoreLib");
    assembly_add_type(&made->core, "System", "String", 0);
    assembly_add_method(&made->core, "Create", NO_PARAMETERS);
    assembly_finish(&made->core);

    assembly_init(&made->manifest, "Manifest");
    assembly_add_assembly_ref(&made->manifest, "Library");
    precompiled_init(&made->image);
}

static void process_deinit(process *made) {
    assembly *all[] = {&made->shop, &made->library, &made->facade, &made->core, &made->manifest};

    for (size_t i = 0; i < NT_COUNT(all); i++)
        assembly_deinit(all[i]);
    precompiled_deinit(&made->image);
    nt_r2r_free(made->r2r);
    nt_named_method_deinit(&made->method);
    nt_buf_deinit(&made->text);
}

static int load(process *made) {
    nt_span metadata = made->image.components.size ? (nt_span){0} : nt_buf_span(&made->shop.bytes);

    assembly_finish(&made->manifest);
    precompiled_add_section(&made->image, SECTION_MANIFEST, nt_buf_span(&made->manifest.bytes));
    return nt_r2r_new(precompiled_finish(&made->image, metadata), &made->r2r);
}

static const nt_ecma *find(void *context, nt_span name, NT_UNUSED nt_span mvid) {
    const process *in = context;
    const assembly *all[] = {&in->shop, &in->library, &in->facade, &in->core};

    for (size_t i = 0; i < NT_COUNT(all); i++)
        if (all[i] != in->unloaded && nt_span_equal(nt_ecma_assembly_name(&all[i]->ecma), name))
            return &all[i]->ecma;
    return NULL;
}

/* `offset` counts from the start of the code. */
static int look_up(process *in, uint32_t offset) {
    return nt_r2r_lookup(in->r2r, CODE_RVA + offset, &(nt_r2r_resolver){find, in}, &in->method,
                         &in->owner);
}

/* "Type::Name start+size". */
static const char *name_at(process *in, uint32_t offset) {
    CHECK_INT(look_up(in, offset), 0);
    nt_buf_clear(&in->text);
    nt_buf_printf(&in->text, "%s::%s %d+%u", nt_buf_text(&in->method.type),
                  nt_buf_text(&in->method.name), (int)in->method.start - CODE_RVA, in->method.size);
    return nt_buf_text(&in->text);
}

static void add_instance(process *to, nt_span signature) {
    precompiled_add_instance(&to->image, signature, precompiled_add_function(&to->image, 16, 16));
}

TEST(r2r, a_method_includes_its_funclets_on_each_machine_and_format) {
    const precompiled kinds[] = {{.major = 3},
                                 {.major = 16, .layout = NT_PE_MAPPED},
                                 {.major = 9, .arm64 = true},
                                 {.major = 99, .arm64 = true}};

    for (size_t i = 0; i < NT_COUNT(kinds); i++) {
        NT_CLEANUP(process_deinit) process made = {.image = kinds[i]};

        process_init(&made);
        precompiled_add_function(&made.image, 300, 340);
        precompiled_add_function(&made.image, 40, 0);
        precompiled_add_function(&made.image, 8, 8);
        precompiled_add_methods(&made.image, (int[]){2, -1, 0}, 3);
        CHECK_INT(load(&made), 0);
        CHECK_TEXT(name_at(&made, 0), "Shop.Cart::Close 0+340");
        CHECK_TEXT(name_at(&made, 339), "Shop.Cart::Close 0+340");
        CHECK_TEXT(name_at(&made, 340), "Shop.Cart::Open 340+8");
        CHECK_TEXT(nt_buf_text(&made.method.signature), "void  ()");
        CHECK_INT(made.method.token, 0x06000001);
        CHECK_INT(made.method.flags, NT_METHOD_OPTIMIZED);
        CHECK_BYTES(nt_ecma_assembly_name(made.owner), BYTES("Shop"));
        CHECK_INT(look_up(&made, 348), -ENOENT);
        CHECK_INT(look_up(&made, UINT32_MAX), -ENOENT);
    }
}

TEST(r2r, code_of_an_unknown_kind_is_not_taken_for_a_funclet) {
    NT_CLEANUP(process_deinit) process made = {0};

    process_init(&made);
    precompiled_add_function(&made.image, 16, 16);
    precompiled_add_methods(&made.image, (int[]){0}, 1);
    add_instance(&made, BYTES("\x81\x00\2"));
    CHECK_INT(load(&made), 0);
    CHECK_TEXT(name_at(&made, 15), "Shop.Cart::Open 0+16");
    CHECK_INT(look_up(&made, 16), -ENOENT);
}

TEST(r2r, code_with_two_owners_or_two_sizes_has_no_name) {
    NT_CLEANUP(process_deinit) process made = {0};

    process_init(&made);
    precompiled_add_function(&made.image, 16, 16);
    precompiled_add_function(&made.image, 16, 20);
    precompiled_add_methods(&made.image, (int[]){0, 0, 1}, 3);
    CHECK_INT(load(&made), 0);
    CHECK_INT(look_up(&made, 0), -ENOENT);
    CHECK_INT(look_up(&made, 16), -EBADMSG);
}

TEST(r2r, each_part_of_a_split_method_has_its_own_extent) {
    NT_CLEANUP(process_deinit) process made = {0};

    process_init(&made);
    precompiled_add_function(&made.image, 16, 40);
    precompiled_add_function(&made.image, 16, 16);
    precompiled_add_function(&made.image, 20, 0);
    precompiled_add_function(&made.image, 4, 0);
    precompiled_add_methods(&made.image, (int[]){0, 1}, 2);
    precompiled_add_section(&made.image, SECTION_HOT_COLD, BYTES("\2\0\0\0\0\0\0\0"));
    CHECK_INT(load(&made), 0);
    CHECK_TEXT(name_at(&made, 0), "Shop.Cart::Open 0+16");
    CHECK_TEXT(name_at(&made, 16), "Shop.Cart::Pay 16+16");
    CHECK_TEXT(name_at(&made, 55), "Shop.Cart::Open 32+24");
    CHECK(made.method.flags & NT_METHOD_COLD);
}

TEST(r2r, type_arguments_are_in_the_outer_module_and_the_method_in_its_owners) {
    /* Library comes after Shop's one reference, and from format 6.3 after the manifest too. */
    for (uint8_t minor = 2; minor <= 3; minor++) {
        NT_CLEANUP(process_deinit) process made = {.image = {.major = 6, .minor = minor}};
        const uint8_t signature[] = {0x40, 0x3f, minor, 0x15, 0x12, 0x08, 2, 0x3e,
                                     0x14, 0x11, 0x04,  2,    0,    0,    2};

        process_init(&made);
        add_instance(&made, (nt_span){signature, sizeof(signature)});
        CHECK_INT(load(&made), 0);
        CHECK_TEXT(name_at(&made, 0), "Library.Bag`2+Node[System.__Canon,Shop.Cart[,]]::Add 0+16");
        CHECK_TEXT(nt_buf_text(&made.method.signature), "instance void  (!0)");
        CHECK_INT(made.method.flags, NT_METHOD_GENERIC | NT_METHOD_SHARED | NT_METHOD_OPTIMIZED);
        CHECK(made.owner == &made.library.ecma);
        made.unloaded = &made.library;
        CHECK_INT(look_up(&made, 0), -ESRCH);
    }
}

TEST(r2r, a_generic_method_is_named_without_its_own_type_arguments) {
    NT_CLEANUP(process_deinit) process made = {0};

    process_init(&made);
    add_instance(&made, BYTES("\x04\2\1\x3f\3\x11\x04"));
    add_instance(&made, BYTES("\x44\x0e\1\1\x3e"));
    CHECK_INT(load(&made), 0);
    made.unloaded = &made.library;
    CHECK_TEXT(name_at(&made, 0), "Shop.Cart::Pay 0+16");
    CHECK_INT(made.method.flags, NT_METHOD_GENERIC | NT_METHOD_OPTIMIZED);
    CHECK_TEXT(name_at(&made, 16), "System.String::Create 16+16");
    CHECK(made.owner == &made.core.ecma);
}

TEST(r2r, a_method_must_belong_to_the_type_that_is_given) {
    NT_CLEANUP(process_deinit) process made = {0};

    process_init(&made);
    add_instance(&made, BYTES("\x40\x3f\3\x15\x12\x04\2\x08\x08\1"));
    CHECK_INT(load(&made), 0);
    CHECK_INT(look_up(&made, 0), -EBADMSG);
}

TEST(r2r, a_reference_in_the_manifest_leads_through_forwarders_to_one_overload) {
    NT_CLEANUP(process_deinit) process made = {0};
    uint32_t scope;

    process_init(&made);
    scope = assembly_add_module_ref(&made.manifest, "#:1");
    scope = assembly_add_type_ref(&made.manifest, "Library", "Bag`2", scope);
    assembly_add_type_ref(&made.manifest, "", "Node", scope);
    assembly_add_member_ref(&made.manifest, "Add", TAKES_T);
    add_instance(&made, BYTES("\x80\xd0\2\x15\x12\x09\2\x08\x11\x04\1"));
    CHECK_INT(load(&made), 0);
    CHECK_TEXT(name_at(&made, 0), "Library.Bag`2+Node[System.Int32,Shop.Cart]::Add 0+16");
    CHECK_INT(made.method.token, 0x06000002);
    CHECK(made.owner == &made.library.ecma);

    assembly_add_method(&made.library, "Add", TAKES_T);
    assembly_finish(&made.library);
    CHECK_INT(look_up(&made, 0), -ENOENT);
}

TEST(r2r, a_composite_image_names_only_the_builds_that_it_was_made_of) {
    NT_CLEANUP(process_deinit) process made = {0};
    uint8_t mvids[2][NT_GUID_SIZE] = {"Library", "Shop"};

    process_init(&made);
    assembly_add_assembly_ref(&made.manifest, "Shop");
    precompiled_add_function(&made.image, 16, 16);
    precompiled_add_function(&made.image, 16, 16);
    precompiled_add_component(&made.image, (int[]){-1, 1}, 2);
    precompiled_add_component(&made.image, (int[]){0}, 1);
    add_instance(&made, BYTES("\x40\x3f\2\x15\x12\x08\2\x12\x04\x3f\3\x12\x04\1"));
    precompiled_add_section(&made.image, SECTION_MVIDS, (nt_span){(uint8_t *)mvids, sizeof(mvids)});
    CHECK_INT(load(&made), 0);
    CHECK_TEXT(name_at(&made, 0), "Shop.Cart::Open 0+16");
    CHECK_TEXT(name_at(&made, 16), "Library.Bag`2+Node::Add 16+16");
    CHECK_TEXT(name_at(&made, 32), "Library.Bag`2+Node[System.String,Shop.Cart]::Add 32+16");

    made.shop.mvid[0]++;
    assembly_finish(&made.shop);
    CHECK_INT(look_up(&made, 0), -ESRCH);
}

TEST(r2r, says_why_an_image_cannot_be_used) {
    NT_CLEANUP(process_deinit) process empty = {0}, old = {.image.major = 2}, damaged = {0};

    process_init(&empty);
    CHECK_INT(load(&empty), -ENOENT);
    process_init(&old);
    precompiled_add_function(&old.image, 16, 16);
    CHECK_INT(load(&old), -ENOTSUP);
    process_init(&damaged);
    precompiled_add_function(&damaged.image, 16, 16);
    precompiled_add_methods(&damaged.image, (int[]){1}, 1);
    CHECK_INT(load(&damaged), -EBADMSG);
}

TEST(r2r, reports_each_failed_allocation) {
    NT_CLEANUP(process_deinit) process made = {0};
    bool failed = true;

    process_init(&made);
    add_instance(&made, BYTES("\x44\x0e\1\1\x3e"));
    CHECK_INT(load(&made), 0);
    for (long successes = 0; failed; successes++) {
        int r;

        nt_r2r_free(made.r2r);
        nt_named_method_deinit(&made.method);
        test_fail_allocation_after(successes);
        r = nt_r2r_new(&made.image.pe, &made.r2r);
        if (r == 0)
            r = look_up(&made, 0);
        failed = test_allocation_failed();
        test_fail_allocation_after(-1);
        CHECK_INT(r, failed ? -ENOMEM : 0);
    }
}
