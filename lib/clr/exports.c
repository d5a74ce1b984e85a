#include "lib/clr/exports.h"

#include <elf.h>
#include <inttypes.h>

#include "lib/native/elf.h"

struct loaded_file {
    nt_clr_reader *reader;
    uint64_t base;
};

static bool read_loaded(void *context, uint64_t position, void *out, size_t size) {
    const struct loaded_file *file = context;

    nt_clr_read(file->reader, file->base + position, out, size);
    return !file->reader->failed;
}

int nt_clr_read_exports(nt_clr_reader *reader, uint64_t base, nt_clr_exports *exports,
                        nt_clr_info *info, nt_error *error) {
    struct loaded_file file = {reader, base};
    nt_elf elf;

    nt_clr_u8(reader, base);
    if (reader->failed)
        return nt_fail(error, -EIO, "cannot read the memory at %#" PRIx64, base);
    if (nt_elf_init(&elf, (nt_elf_source){read_loaded, &file, base}) < 0)
        return nt_fail(error, -ENOEXEC, "no ELF file for x64 or arm64 is loaded at %#" PRIx64,
                       base);

    info->machine = elf.machine == EM_X86_64 ? NT_PE_X64 : NT_PE_ARM64;
    info->build_id_size = NT_MIN(elf.build_id_size, sizeof(info->build_id));
    memcpy(info->build_id, elf.build_id, info->build_id_size);

    exports->dac_table = nt_elf_find_variable(&elf, "g_dacTable");
    exports->descriptor = nt_elf_find_variable(&elf, "DotNetRuntimeContractDescriptor");
    if (reader->failed || (!exports->dac_table && !exports->descriptor))
        return nt_fail(error, -ENOEXEC, "the file loaded at %#" PRIx64 " is no .NET runtime", base);
    return 0;
}
