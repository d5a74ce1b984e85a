#include "daemon/inspector/image.h"

#define ZLIB_CONST
#include <zlib.h>

#include "lib/base/text.h"

/* Half of the sandbox's limit on memory. */
#define EXPANDED_MAX (256 * NT_MIB)

/* Names matter more than lines, so PDBs leave the other half of that to images. */
#define PDB_RESERVE (EXPANDED_MAX / 2)
#define PDB_SIZE_MAX (64 * NT_MIB)

#define HEADERS_SIZE 4096

void expansions_init(struct expansions *expansions) {
    *expansions = (struct expansions){0};
    nt_list_init(&expansions->images);
}

void expansions_drop(struct expansions *expansions, int64_t time) {
    NT_LIST_FOR_EACH (struct image_view, view, &expansions->images, link)
        if (view->used < time)
            image_close(view->image, expansions);
}

bool expansions_have_room(const struct expansions *expansions, size_t size) {
    return size <= EXPANDED_MAX - expansions->bytes;
}

/* Returns how much of `out` the start of a raw deflate stream fills. */
static size_t inflate_start(nt_span deflated, uint8_t *out, size_t size) {
    z_stream stream = {.next_in = deflated.data,
                       .avail_in = (uInt)NT_MIN(deflated.size, UINT32_MAX),
                       .next_out = out,
                       .avail_out = (uInt)size};

    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return 0;
    inflate(&stream, Z_SYNC_FLUSH);
    inflateEnd(&stream);
    return stream.total_out;
}

static struct image_view *open_view(struct image *image, nt_span bytes, nt_pe_layout layout) {
    struct image_view *view = calloc(1, sizeof(*view));

    if (!view)
        return NULL;
    if (nt_pe_init(&view->pe, bytes, layout) < 0) {
        image->damaged = true;
        free(view);
        return NULL;
    }
    view->has_metadata = nt_ecma_init(&view->ecma, nt_pe_metadata(&view->pe)) == 0;
    if (view->has_metadata)
        view->assembly = nt_text_copy(nt_ecma_assembly_name(&view->ecma));
    view->r2r_status = 1;
    view->image = image;
    nt_list_init(&view->link);
    return image->view = view;
}

static struct image_view *open_copy(struct image *image, struct expansions *expansions,
                                    uint8_t *copy, size_t size, nt_pe_layout layout) {
    struct image_view *view = open_view(image, (nt_span){copy, size}, layout);

    if (!view) {
        free(copy);
        return NULL;
    }
    view->copy = copy;
    view->used = expansions->time;
    expansions->bytes += size;
    nt_list_append(&expansions->images, &view->link);
    return view;
}

struct image_view *image_adopt(struct image *image, struct expansions *expansions, uint8_t *copy,
                               size_t size) {
    return open_copy(image, expansions, copy, size, NT_PE_MAPPED);
}

static struct image_view *open_compressed(struct image *image, struct expansions *expansions) {
    uint8_t headers[HEADERS_SIZE];
    nt_span start = {headers, inflate_start(image->stored, headers, sizeof(headers))};
    nt_pe pe;

    image->damaged = nt_pe_init(&pe, start, NT_PE_FLAT) < 0;

    uint8_t *copy =
        !image->damaged && pe.file_size && expansions_have_room(expansions, pe.file_size)
            ? malloc(pe.file_size)
            : NULL;
    if (!copy)
        return NULL;

    /* Otherwise a few bytes could claim much of the heap, and count only as a few. */
    image->damaged = inflate_start(image->stored, copy, pe.file_size) < pe.file_size;
    if (image->damaged) {
        free(copy);
        return NULL;
    }
    return open_copy(image, expansions, copy, pe.file_size, NT_PE_FLAT);
}

struct image_view *image_open(struct image *image, struct expansions *expansions) {
    if (image->view) {
        image->view->used = expansions->time;
        return image->view;
    }
    if (image->damaged || !image->stored.size)
        return NULL;
    return image->compressed ? open_compressed(image, expansions)
                             : open_view(image, image->stored, NT_PE_FLAT);
}

void image_close(struct image *image, struct expansions *expansions) {
    struct image_view *view = image->view;

    if (!view)
        return;
    if (view->copy)
        expansions->bytes -= view->pe.bytes.size;
    expansions->bytes -= view->pdb_size;
    nt_list_remove(&view->link);
    nt_r2r_free(view->r2r);
    free(view->assembly);
    free(view->copy);
    free(view->pdb);
    free(view);
    image->view = NULL;
}

const nt_r2r *image_index(struct image_view *view) {
    if (view->r2r_status > 0 || view->r2r_status == -ENOMEM)
        view->r2r_status = nt_r2r_new(&view->pe, &view->r2r);
    return view->r2r_status == 0 ? view->r2r : NULL;
}

nt_span image_embedded_pdb(struct image *image, struct expansions *expansions) {
    struct image_view *view = image->view;
    uint32_t size;
    nt_span deflated = nt_pe_embedded_pdb(&view->pe, &size);

    if (view->pdb || image->pdb_damaged || !size || size > PDB_SIZE_MAX ||
        !expansions_have_room(expansions, size + PDB_RESERVE))
        return (nt_span){view->pdb, view->pdb_size};

    uint8_t *pdb = malloc(size);
    image->pdb_damaged = pdb && inflate_start(deflated, pdb, size) < size;
    if (!pdb || image->pdb_damaged) {
        free(pdb);
        return (nt_span){0};
    }
    view->pdb = pdb;
    view->pdb_size = size;
    view->used = expansions->time;
    expansions->bytes += size;
    nt_list_remove(&view->link);
    nt_list_append(&expansions->images, &view->link);
    return (nt_span){pdb, size};
}
