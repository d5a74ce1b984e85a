#include "daemon/inspector/locate.h"

#include "lib/image/pdb.h"
#include "lib/runtime/events.h"

static bool open_if_matching(nt_ecma *pdb, nt_span bytes, const nt_pe_pdb *entry) {
    return nt_ecma_init(pdb, bytes) == 0 && nt_pdb_matches(pdb, entry);
}

/* `image` is open, and is one of `file`. */
static bool open_pdb(nt_ecma *pdb, struct files *files, const struct file *file,
                     struct image *image) {
    nt_pe_pdb entry, native;

    nt_pe_pdbs(&image->view->pe, &entry, &native);
    for (size_t i = 0; i < file->pdbs.count; i++) {
        struct file *beside = file->pdbs.items[i];

        if (files_use(files, beside) && open_if_matching(pdb, beside->bytes, &entry))
            return true;
    }
    return open_if_matching(pdb, image_embedded_pdb(image, &files->expansions), &entry);
}

void locate_methods(struct inspected *inspected, nt_cursor body, struct answer *answer) {
    NT_CLEANUP(nt_buf_deinit) nt_buf payload = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};

    for (size_t i = 0; i < LOCATE_METHODS_MAX && nt_cursor_left(&body); i++) {
        const struct file *file;
        nt_location_key key;
        nt_ecma pdb;

        nt_cursor_copy(&body, &key, sizeof(key));

        nt_span name = nt_cursor_string(&body);
        struct image *image =
            space_find_build(&inspected->space, inspected->files, name, BODY_OF(key.pdb), &file);
        if (!image)
            continue;
        if (!open_pdb(&pdb, inspected->files, file, image)) {
            answer->put(answer, RECORD_NO_PDB, BODY_OF(key.pdb));
            continue;
        }

        nt_buf_clear(&path);
        nt_buf_clear(&payload);

        uint32_t line = nt_pdb_locate(&pdb, key.token, &path);
        nt_location_event_write(&payload, &key, line, line ? nt_buf_span(&path) : nt_span_of(""));
        if (!path.failed && !payload.failed)
            answer->put(answer, RECORD_LOCATION, nt_buf_span(&payload));
    }
}
