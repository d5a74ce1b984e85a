#include "lib/image/functions.h"

#include <errno.h>

#define X64_ROW_SIZE 12
#define ARM64_ROW_SIZE 8
#define ARM64_INSTRUCTION_SIZE 4

/* The header of arm64's unwind data. If both its counts are zero, a second word has them. */
#define ARM64_LENGTH(header) ((header)&0x3ffff)
#define ARM64_ONE_EPILOG(header) ((header) >> 21 & 1)
#define ARM64_EPILOGS(header) ((header) >> 22 & 0x1f)
#define ARM64_CODE_WORDS(header) ((header) >> 27)
#define ARM64_MORE_EPILOGS(word) ((word)&0xffff)
#define ARM64_MORE_CODE_WORDS(word) ((word) >> 16 & 0xff)

/* GC info is a stream of bits. The first says whether its header is slim or fat. */
#define GC_SLIM_FLAG_BITS 1
#define GC_FAT_FLAG_BITS 10
#define GC_SLIM_RETURN_BITS 2
#define GC_FAT_RETURN_BITS 4
#define GC_FIRST_FORMAT_WITHOUT_RETURN 11
#define GC_LENGTH_CHUNK_BITS 8

static size_t row_size(const nt_functions *functions) {
    return functions->pe->machine == NT_PE_X64 ? X64_ROW_SIZE : ARM64_ROW_SIZE;
}

static nt_cursor row_at(const nt_functions *functions, uint32_t index) {
    nt_cursor row = nt_cursor_over(functions->rows.data, functions->rows.size);

    nt_cursor_take(&row, index * row_size(functions));
    return row;
}

static uint32_t start_of(const nt_functions *functions, uint32_t index) {
    nt_cursor row = row_at(functions, index);

    return nt_cursor_u32(&row);
}

int nt_functions_init(nt_functions *functions, const nt_pe *pe, nt_span section, uint16_t format) {
    *functions = (nt_functions){.pe = pe, .rows = section, .format = format};
    functions->count = (uint32_t)(section.size / row_size(functions));
    for (uint32_t i = 1; i < functions->count; i++)
        if (start_of(functions, i) <= start_of(functions, i - 1))
            return -EBADMSG;
    return 0;
}

nt_function nt_functions_get(const nt_functions *functions, uint32_t index) {
    nt_cursor row = row_at(functions, index), unwind;
    nt_function function = {.start = nt_cursor_u32(&row)};

    if (functions->pe->machine == NT_PE_X64) {
        function.end = nt_cursor_u32(&row);
        function.unwind = nt_cursor_u32(&row);
        return function;
    }
    function.unwind = nt_cursor_u32(&row);
    unwind = nt_pe_at(functions->pe, function.unwind);
    function.end = function.start + ARM64_LENGTH(nt_cursor_u32(&unwind)) * ARM64_INSTRUCTION_SIZE;
    return function;
}

bool nt_functions_find(const nt_functions *functions, uint32_t rva, uint32_t *index) {
    uint32_t low = 0, high = functions->count;

    while (low < high) {
        uint32_t middle = low + (high - low) / 2;

        if (start_of(functions, middle) <= rva)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low - 1;
    return low > 0;
}

/* GC info comes after the unwind data and the RVA of the personality routine. */
static nt_cursor find_gc_info(const nt_pe *pe, uint32_t unwind) {
    nt_cursor cursor = nt_pe_at(pe, unwind);
    uint32_t header = nt_cursor_u32(&cursor), words;

    if (pe->machine == NT_PE_X64) {
        uint8_t codes = (uint8_t)(header >> 16);

        words = (codes + 1U) / 2;
    } else {
        uint32_t epilogs = ARM64_EPILOGS(header);

        words = ARM64_CODE_WORDS(header);
        if (!epilogs && !words) {
            uint32_t more = nt_cursor_u32(&cursor);

            epilogs = ARM64_MORE_EPILOGS(more);
            words = ARM64_MORE_CODE_WORDS(more);
        }
        words += ARM64_ONE_EPILOG(header) ? 0 : epilogs;
    }
    nt_cursor_take(&cursor, (words + 1) * sizeof(uint32_t));
    return cursor;
}

uint32_t nt_functions_method_size(const nt_functions *functions, nt_function first) {
    nt_cursor cursor = find_gc_info(functions->pe, first.unwind);
    uint64_t bits = 0;
    uint32_t length = 0;
    bool fat;

    nt_cursor_copy(&cursor, &bits, NT_MIN(sizeof(bits), nt_cursor_left(&cursor)));
    fat = bits & 1;
    bits >>= 1 + (fat ? GC_FAT_FLAG_BITS : GC_SLIM_FLAG_BITS);
    if (functions->format < GC_FIRST_FORMAT_WITHOUT_RETURN)
        bits >>= fat ? GC_FAT_RETURN_BITS : GC_SLIM_RETURN_BITS;

    /* The bit after each chunk says whether another follows. */
    for (unsigned shift = 0; shift < 32; shift += GC_LENGTH_CHUNK_BITS) {
        length |= (uint32_t)(uint8_t)bits << shift;
        bits >>= GC_LENGTH_CHUNK_BITS;
        if (!(bits & 1))
            return functions->pe->machine == NT_PE_X64 ? length : length * ARM64_INSTRUCTION_SIZE;
        bits >>= 1;
    }
    return 0;
}
