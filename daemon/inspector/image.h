/*
 * One PE image: an assembly, or a composite of precompiled code. Nothing is parsed before its first
 * use. Most images are part of a mapped file. The others are expanded on the heap, from a
 * compressed bundle or from a process's memory, and are given up when they go unused. So is an
 * embedded PDB.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/image/r2r.h"

/* The expanded images of all processes. */
struct expansions {
    nt_list images;
    size_t bytes;
    int64_t time; /* of the present request */
};

struct image {
    nt_span stored;  /* What the file holds of it. Empty for one from memory. */
    nt_span path;    /* within a bundle; else empty */
    bool compressed; /* `stored` is deflated. */

    /* A view of the bytes. It is there from image_open() until image_close(). */
    struct image_view *view;
    bool damaged;
    bool pdb_damaged;
};

struct image_view {
    nt_pe pe;
    nt_ecma ecma;
    bool has_metadata;
    nt_r2r *r2r;
    int r2r_status; /* 1 until it is tried */
    char *assembly; /* its simple name, so that a search touches no page of the file */

    /* Only if the image or its PDB is expanded. */
    uint8_t *copy;
    uint8_t *pdb;
    uint32_t pdb_size;
    struct image *image;
    nt_list link;
    int64_t used;
};

void expansions_init(struct expansions *expansions);

/* Closes the images that were last used before `time`. No view of one may be in use. */
void expansions_drop(struct expansions *expansions, int64_t time);

/* Whether `size` more bytes may be expanded. */
bool expansions_have_room(const struct expansions *expansions, size_t size);

/* NULL if it is damaged, or there is no room for it now. */
struct image_view *image_open(struct image *image, struct expansions *expansions);

/* Opens an image that is in no file. It takes over `copy`, which has the mapped layout. */
struct image_view *image_adopt(struct image *image, struct expansions *expansions, uint8_t *copy,
                               size_t size);

/* Harmless if it is not open. */
void image_close(struct image *image, struct expansions *expansions);

/* The index of its precompiled code, or NULL if it has none. */
const nt_r2r *image_index(struct image_view *view);

/*
 * The PDB inside an open image, which lasts as its view does. Empty if there is none, or no room.
 */
nt_span image_embedded_pdb(struct image *image, struct expansions *expansions);
