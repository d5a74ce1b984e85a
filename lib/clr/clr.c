#include "lib/clr/clr.h"

#include "lib/clr/methods.h"

#define OLDEST_MAJOR 6
#define MAX_MAJOR 1000

/* A step ends at the first of these: methods, blocks of memory read, text, or code passed over. */
#define STEP_METHODS 256
#define STEP_WORK 2048
#define STEP_TEXT (256 * NT_KIB)
#define STEP_CODE (4 * NT_MIB)

struct nt_clr {
    nt_clr_source source;
    nt_clr_info info;
    nt_clr_layout layout;
    nt_clr_modules modules;
};

struct nt_clr_scan {
    nt_clr *clr;
    bool listed;
    nt_clr_sections heaps;
    size_t heap;   /* The one that is being scanned. */
    uint64_t next; /* The address in it from which to go on, or 0. */
    size_t skipped;
};

/* The methods of one step. */
typedef struct batch {
    nt_clr_method methods[STEP_METHODS];
    bool confirmed[STEP_METHODS];
    size_t count;
} batch;

static void free_reader(nt_clr_reader **reader) {
    free(*reader);
}

/* After this, nothing that was read before has a bearing on what is read next. */
static void end_reading(nt_clr *clr, nt_clr_reader *reader) {
    nt_clr_modules_end_reading(&clr->modules);
    nt_clr_reader_reset(reader);
}

int nt_clr_open(const nt_clr_source *source, uint64_t base, const char *version, nt_clr **out,
                nt_error *error) {
    NT_CLEANUP(free_reader) nt_clr_reader *reader = NULL;
    nt_clr clr = {.source = *source};
    nt_clr_exports exports;
    char *rest;
    unsigned long major = strtoul(version, &rest, 10);
    int status;

    if (*rest == '.' && major < MAX_MAJOR)
        clr.info.major = (unsigned)major;
    if (clr.info.major > 0 && clr.info.major < OLDEST_MAJOR)
        return nt_fail(error, -EPROTONOSUPPORT, "the memory of .NET %lu cannot be read for names",
                       major);
    /* The layouts of previews change from one to the next. */
    clr.info.tested =
        nt_clr_layout_is_known(clr.info.major) && !nt_span_starts_with(nt_span_of(rest), ".0.0-");

    reader = nt_clr_reader_new(source);
    if (!reader)
        return nt_fail_memory(error);
    status = nt_clr_read_exports(reader, base, &exports, &clr.info, error);
    if (status == 0)
        status = nt_clr_layout_init(&clr.layout, reader, base, &exports, &clr.info, error);
    if (status < 0)
        return status;

    *out = malloc(sizeof(clr));
    if (!*out)
        return nt_fail_memory(error);
    **out = clr;
    return 0;
}

void nt_clr_free(nt_clr *clr) {
    if (clr)
        nt_clr_trim(clr);
    free(clr);
}

const nt_clr_info *nt_clr_get_info(const nt_clr *clr) {
    return &clr->info;
}

size_t nt_clr_memory(const nt_clr *clr) {
    return sizeof(*clr) + clr->modules.copied_bytes +
           clr->modules.copies.capacity * sizeof(nt_map_entry);
}

void nt_clr_trim(nt_clr *clr) {
    nt_clr_modules_deinit(&clr->modules);
}

static bool same_text(const nt_buf *a, const nt_buf *b) {
    return nt_span_equal(nt_buf_span(a), nt_buf_span(b));
}

static bool same_method(const nt_clr_method *a, const nt_clr_method *b) {
    const nt_named_method *x = &a->named, *y = &b->named;

    return a->id == b->id && a->module_id == b->module_id && a->unloadable == b->unloadable &&
           x->start == y->start && x->size == y->size && x->token == y->token &&
           x->flags == y->flags && same_text(&x->type, &y->type) && same_text(&x->name, &y->name) &&
           same_text(&x->signature, &y->signature);
}

/* One reading of the method that covers `address`, which lies in `heap`. */
static int read_covering(nt_clr *clr, nt_clr_reader *reader, const nt_clr_section *heap,
                         uint64_t address, nt_clr_method *method) {
    uint64_t start = nt_clr_start_before(reader, heap, address);
    int status;

    if (!start)
        return -ENOENT;
    status = nt_clr_read_method(reader, &clr->layout, &clr->modules, heap, start, method);
    return status == 0 && address - start >= method->named.size ? -ENOENT : status;
}

int nt_clr_lookup(nt_clr *clr, uint64_t address, nt_clr_method *method) {
    NT_CLEANUP(free_reader) nt_clr_reader *reader = nt_clr_reader_new(&clr->source);
    nt_clr_method again = {0};
    nt_clr_section heap;
    int status;

    if (!reader)
        return -ENOMEM;
    if (!nt_clr_find_section(reader, &clr->layout, address, &heap))
        return -ENOENT;
    status = read_covering(clr, reader, &heap, address, method);
    end_reading(clr, reader);
    if (status < 0)
        return status;

    status = -EAGAIN;
    if (nt_clr_find_section(reader, &clr->layout, address, &heap))
        status = read_covering(clr, reader, &heap, address, &again);
    end_reading(clr, reader);
    if (status == -ENOENT || (status == 0 && !same_method(method, &again)))
        status = -EAGAIN;
    nt_named_method_deinit(&again.named);
    return status;
}

uint64_t nt_clr_method_start(nt_clr *clr, uint64_t address) {
    NT_CLEANUP(free_reader) nt_clr_reader *reader = nt_clr_reader_new(&clr->source);
    nt_clr_section section = {0};
    uint64_t id;
    uint32_t size;

    if (!reader)
        return address;
    if (!nt_clr_find_section(reader, &clr->layout, address, &section) || !section.map)
        return reader->failed || section.module_id ? address : 0;

    uint64_t start = nt_clr_start_before(reader, &section, address);
    int status =
        start ? nt_clr_read_block(reader, &clr->layout, &section, start, &id, &size) : -ENOENT;
    if (status == -ENOENT && !reader->failed)
        return 0;
    return status == 0 && address - start < size ? start : address;
}

int nt_clr_describe_module(nt_clr *clr, uint64_t id, nt_clr_module *module) {
    NT_CLEANUP(free_reader) nt_clr_reader *reader = nt_clr_reader_new(&clr->source);
    nt_clr_module again = {0};
    int status;

    if (!reader)
        return -ENOMEM;
    status = nt_clr_read_module(reader, &clr->layout, id, module);
    if (status < 0)
        return status;

    nt_clr_reader_reset(reader);
    status = nt_clr_read_module(reader, &clr->layout, id, &again);
    if (status == 0 && (module->assembly_id != again.assembly_id || module->base != again.base ||
                        module->size != again.size || !same_text(&module->path, &again.path)))
        status = -ENOENT;
    nt_buf_deinit(&again.path);
    return status;
}

uint64_t nt_clr_precompiled_base(nt_clr *clr, uint64_t address) {
    NT_CLEANUP(free_reader) nt_clr_reader *reader = nt_clr_reader_new(&clr->source);
    nt_clr_section section;

    if (!reader || !nt_clr_find_section(reader, &clr->layout, address, &section))
        return 0;
    return section.module_id ? section.begin : 0;
}

nt_clr_scan *nt_clr_scan_new(nt_clr *clr) {
    nt_clr_scan *scan = calloc(1, sizeof(*scan));

    if (scan)
        scan->clr = clr;
    return scan;
}

void nt_clr_scan_free(nt_clr_scan *scan) {
    if (scan)
        free(scan->heaps.items);
    free(scan);
}

size_t nt_clr_scan_skipped(const nt_clr_scan *scan) {
    return scan->skipped;
}

/* Reads a listed heap as it is now. False if it is gone. */
static bool reread_heap(const nt_clr *clr, nt_clr_reader *reader, const nt_clr_section *listed,
                        nt_clr_section *heap) {
    return nt_clr_read_section(reader, &clr->layout, listed->address, heap) &&
           heap->begin == listed->begin && heap->map == listed->map &&
           heap->unloadable == listed->unloadable;
}

/* The first reading of a step, which moves the scan on. */
static int fill_batch(nt_clr_scan *scan, nt_clr_reader *reader, batch *found) {
    const nt_clr_section *listed = &scan->heaps.items[scan->heap];
    size_t text = 0, work_limit = SIZE_MAX;
    nt_clr *clr = scan->clr;
    nt_clr_section heap;
    uint64_t until;

    /* Stopping at the end that was listed keeps a busy compiler from making the scan endless. */
    scan->next = NT_MAX(scan->next, listed->begin);
    until = NT_MIN(scan->next + STEP_CODE, listed->used_end);
    if (!reread_heap(clr, reader, listed, &heap))
        scan->next = until = listed->used_end;

    for (size_t tried = 0; tried < STEP_METHODS && text < STEP_TEXT && reader->work < work_limit &&
                           scan->next < until;
         tried++) {
        uint64_t start = nt_clr_start_after(reader, &heap, scan->next, until);
        nt_clr_method *method = &found->methods[found->count];
        int status;

        scan->next = start ? start + 1 : until;
        if (!start)
            break;
        status = nt_clr_read_method(reader, &clr->layout, &clr->modules, &heap, start, method);
        if (status == -ENOMEM)
            return status;
        found->count += status == 0;
        scan->skipped += status == -EAGAIN;
        text += method->named.type.size + method->named.name.size + method->named.signature.size;

        /*
         * The limit counts from after the first method, since copying its module's metadata could
         * otherwise use up every step.
         */
        work_limit = NT_MIN(work_limit, reader->work + STEP_WORK);
    }

    if (scan->next >= listed->used_end) {
        scan->heap++;
        scan->next = 0;
    }
    return 0;
}

/* The second reading, which also requires that each method is still in the heap's map. */
static int confirm_batch(nt_clr_scan *scan, nt_clr_reader *reader, const nt_clr_section *listed,
                         batch *found) {
    nt_clr_method again = {0};
    nt_clr_section heap;
    bool present = found->count > 0 && reread_heap(scan->clr, reader, listed, &heap);
    int status = 0;

    for (size_t i = 0; i < found->count && status != -ENOMEM; i++) {
        const nt_clr_method *method = &found->methods[i];

        status = present ? read_covering(scan->clr, reader, &heap, method->named.start, &again)
                         : -ENOENT;
        found->confirmed[i] = status == 0 && same_method(method, &again);
        scan->skipped += !found->confirmed[i];
    }
    nt_named_method_deinit(&again.named);
    return status == -ENOMEM ? status : 0;
}

int nt_clr_scan_step(nt_clr_scan *scan, nt_clr_visit *visit, void *context) {
    NT_CLEANUP(free_reader) nt_clr_reader *reader = nt_clr_reader_new(&scan->clr->source);
    const nt_clr_section *listed;
    nt_clr *clr = scan->clr;
    batch *found;
    int status;

    if (!reader)
        return -ENOMEM;
    if (!scan->listed) {
        scan->heaps.count = 0;
        status = nt_clr_list_heaps(reader, &clr->layout, &scan->heaps);
        scan->listed = status == 0;
        return status < 0 ? status : 1;
    }

    /* A process that has ended must not pass for one whose heaps were all unloaded. */
    nt_clr_u64(reader, clr->layout.root);
    if (reader->failed)
        return -EIO;
    if (scan->heap == scan->heaps.count)
        return 0;

    found = calloc(1, sizeof(*found));
    if (!found)
        return -ENOMEM;
    listed = &scan->heaps.items[scan->heap];
    status = fill_batch(scan, reader, found);
    end_reading(clr, reader);
    if (status == 0)
        status = confirm_batch(scan, reader, listed, found);
    end_reading(clr, reader);

    for (size_t i = 0; i < STEP_METHODS; i++) {
        if (status >= 0 && found->confirmed[i])
            status = visit(context, &found->methods[i]);
        nt_named_method_deinit(&found->methods[i].named);
    }
    free(found);
    return status < 0 ? status : 1;
}
