#include "lib/image/pdb.h"

/* These bound the work for one method. Its first sequence points are read, and the rest are not. */
#define MAX_POINTS 4096
#define MAX_STATE_MACHINES (UINT32_C(1) << 16)

#define MAX_LINE 0x1fffffff

/* The positions of the columns that are read. */
enum {
    DOCUMENT_NAME = 0,
    METHOD_DEBUG_DOCUMENT = 0,
    METHOD_DEBUG_POINTS = 1,
    STATE_MACHINE_BODY = 0,
    STATE_MACHINE_STUB = 1,
};

bool nt_pdb_matches(const nt_ecma *pdb, const nt_pe_pdb *entry) {
    nt_cursor id = nt_cursor_over(pdb->pdb_id.data, pdb->pdb_id.size);
    nt_span guid = nt_cursor_take(&id, NT_GUID_SIZE);

    return nt_span_equal(guid, (nt_span){entry->guid, NT_GUID_SIZE}) &&
           nt_cursor_u32(&id) == entry->stamp;
}

/* The sign is the lowest bit, and the number's length says how many bits it stands for. */
static int32_t read_signed(nt_cursor *cursor) {
    size_t left = nt_cursor_left(cursor);
    uint32_t value = nt_ecma_read_number(cursor);
    size_t size = left - nt_cursor_left(cursor);
    unsigned bits = size == 1 ? 6 : size == 2 ? 13 : 28;

    return (int32_t)(value >> 1) - (int32_t)((value & 1) << bits);
}

/*
 * Returns the lowest line that the method has in the document of its first visible sequence point,
 * or 0. The points are in the order of the code, which may put a loop's body before its condition.
 */
static uint32_t find_line(const nt_ecma *pdb, uint32_t row, uint32_t *found_in) {
    nt_span blob =
        nt_ecma_blob(pdb, nt_ecma_cell(pdb, NT_ECMA_METHOD_DEBUG, row, METHOD_DEBUG_POINTS));
    nt_cursor points = nt_cursor_over(blob.data, blob.size);
    uint32_t document = nt_ecma_cell(pdb, NT_ECMA_METHOD_DEBUG, row, METHOD_DEBUG_DOCUMENT);
    int64_t line = 0, lowest = 0;

    nt_ecma_read_number(&points); /* The signature of its local variables. */
    if (!document)
        document = nt_ecma_read_number(&points);
    for (size_t i = 0; i < MAX_POINTS && nt_cursor_left(&points); i++) {
        /* A record that does not advance in the code changes the document. */
        if (nt_ecma_read_number(&points) == 0 && i > 0) {
            document = nt_ecma_read_number(&points);
            continue;
        }

        /* A point that spans no lines and no columns is hidden, and has no position. */
        uint32_t lines = nt_ecma_read_number(&points);
        if (nt_ecma_read_number(&points) == 0 && lines == 0)
            continue;

        line = lowest ? line + read_signed(&points) : (int64_t)nt_ecma_read_number(&points);
        nt_ecma_read_number(&points); /* The column. */
        if (line < 1 || line > MAX_LINE)
            return 0;
        if (!lowest || (document == *found_in && line < lowest)) {
            lowest = line;
            *found_in = document;
        }
    }
    return points.failed ? 0 : (uint32_t)lowest;
}

/* A name is a separator, or zero for none, and then the blob of each part. */
static bool put_path(nt_buf *out, const nt_ecma *pdb, uint32_t document) {
    nt_span blob = nt_ecma_blob(pdb, nt_ecma_cell(pdb, NT_ECMA_DOCUMENT, document, DOCUMENT_NAME));
    nt_cursor parts = nt_cursor_over(blob.data, blob.size);
    uint8_t separator = nt_cursor_u8(&parts);
    size_t start = out->size;

    if (blob.size > NT_PDB_MAX_PATH)
        return false;
    for (bool first = true; nt_cursor_left(&parts); first = false) {
        nt_span part = nt_ecma_blob(pdb, nt_ecma_read_number(&parts));

        nt_buf_put(out, &separator, separator && !first);
        if (out->size - start + part.size > NT_PDB_MAX_PATH)
            return false;
        nt_buf_put_span(out, part);
    }
    return !parts.failed && out->size > start;
}

uint32_t nt_pdb_locate(const nt_ecma *pdb, uint32_t token, nt_buf *path) {
    uint32_t machines = NT_MIN(nt_ecma_rows(pdb, NT_ECMA_STATE_MACHINE), MAX_STATE_MACHINES);
    uint32_t row = NT_TOKEN_ROW(token), document = 0;

    if (NT_TOKEN_TABLE(token) != NT_ECMA_METHOD_DEF)
        return 0;

    uint32_t line = find_line(pdb, row, &document);
    for (uint32_t i = 1; !line && i <= machines; i++) {
        if (nt_ecma_cell(pdb, NT_ECMA_STATE_MACHINE, i, STATE_MACHINE_STUB) == row) {
            line = find_line(pdb, nt_ecma_cell(pdb, NT_ECMA_STATE_MACHINE, i, STATE_MACHINE_BODY),
                             &document);
            break;
        }
    }
    return line && put_path(path, pdb, document) ? line : 0;
}
