#include "tests/unit/lib/image/precompiled.h"
#include "tests/unit/test.h"

TEST(pe, finds_the_same_contents_in_both_layouts) {
    for (nt_pe_layout layout = NT_PE_FLAT; layout <= NT_PE_MAPPED; layout++) {
        NT_CLEANUP(precompiled_deinit) precompiled image = {.layout = layout};
        nt_pe_pdb managed, native;
        const nt_pe *pe;

        precompiled_init(&image);
        precompiled_add_pdb(&image, 1, "Shop.ni.pdb");
        precompiled_add_pdb(&image, 2, "/src/Shop.pdb");
        pe = precompiled_finish(&image, BYTES("metadata"));
        CHECK_INT(pe->machine, NT_PE_X64);
        CHECK_INT(layout == NT_PE_FLAT ? pe->file_size : pe->image_size, image.bytes.size);
        CHECK_BYTES(nt_pe_metadata(pe), BYTES("metadata"));
        nt_pe_pdbs(pe, &managed, &native);
        CHECK_BYTES(managed.path, BYTES("/src/Shop.pdb"));
        CHECK_BYTES(((nt_span){managed.guid, NT_GUID_SIZE}), BYTES("0123456789abcdef"));
        CHECK_INT(managed.age, 2);
        CHECK_BYTES(native.path, BYTES("Shop.ni.pdb"));
    }
}

TEST(pe, converts_addresses_only_within_a_section) {
    NT_CLEANUP(precompiled_deinit) precompiled image = {0};
    const nt_pe *pe;
    uint64_t offset;
    uint32_t rva;

    precompiled_init(&image);
    pe = precompiled_finish(&image, BYTES("metadata"));
    CHECK(nt_pe_offset_to_rva(pe, CODE_OFFSET + 5, &rva) && rva == CODE_RVA + 5);
    CHECK(nt_pe_rva_to_offset(pe, CODE_RVA + 5, &offset) && offset == CODE_OFFSET + 5);
    CHECK(!nt_pe_offset_to_rva(pe, CODE_OFFSET - 1, &rva));
    CHECK(!nt_pe_offset_to_rva(pe, CODE_OFFSET + (UINT64_C(1) << 32), &rva));
    CHECK(!nt_pe_rva_to_offset(pe, pe->image_size, &offset));
    CHECK(nt_pe_at(pe, CODE_RVA - 1).failed);
}

TEST(pe, finds_an_export_by_its_whole_name) {
    NT_CLEANUP(precompiled_deinit) precompiled image = {0};
    const nt_pe *pe;

    precompiled_init(&image);
    pe = precompiled_finish(&image, (nt_span){0});
    CHECK(nt_pe_export(pe, "RTR_HEADER") > CODE_RVA);
    CHECK_INT(nt_pe_export(pe, "RTR"), 0);
    CHECK_INT(nt_pe_metadata(pe).size, 0);
}

TEST(pe, the_headers_alone_give_the_sizes_and_no_contents) {
    NT_CLEANUP(precompiled_deinit) precompiled image = {0};
    nt_pe pe;

    precompiled_init(&image);
    precompiled_finish(&image, BYTES("metadata"));
    CHECK_INT(nt_pe_init(&pe, (nt_span){image.bytes.data, CODE_OFFSET}, NT_PE_FLAT), 0);
    CHECK_INT(pe.file_size, image.bytes.size);
    CHECK_INT(nt_pe_metadata(&pe).size, 0);
    CHECK_INT(nt_pe_init(&pe, (nt_span){image.bytes.data, 256}, NT_PE_FLAT), -EBADMSG);
}
