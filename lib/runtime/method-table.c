#include "lib/runtime/method-table.h"

#include <stdlib.h>

#define PAGE_CAPACITY 32

/* Never empty while it is in a table. */
struct nt_method_page {
    size_t count;
    nt_method items[PAGE_CAPACITY];
};

/* The last page that starts at or below `address`, or else the first. There must be one. */
static size_t page_for(const nt_method_table *table, uint64_t address) {
    size_t low = 0;

    for (size_t high = table->pages.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;

        if (table->pages.items[middle].first <= address)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static size_t count_at_or_below(const struct nt_method_page *page, uint64_t address) {
    size_t low = 0;

    for (size_t high = page->count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (page->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void nt_method_table_deinit(nt_method_table *table) {
    for (size_t i = 0; i < table->pages.count; i++) {
        struct nt_method_page *page = table->pages.items[i].page;

        for (size_t j = 0; j < page->count; j++)
            nt_method_name_unref(page->items[j].name);
        free(page);
    }
    free(table->pages.items);
    *table = (nt_method_table){0};
}

const nt_method *nt_method_table_floor(const nt_method_table *table, uint64_t address) {
    if (!table->count)
        return NULL;

    const struct nt_method_page *page = table->pages.items[page_for(table, address)].page;
    size_t count = count_at_or_below(page, address);
    return count ? &page->items[count - 1] : NULL;
}

const nt_method *nt_method_table_next(const nt_method_table *table, const nt_method *method) {
    size_t index = 0;

    if (method) {
        index = page_for(table, method->start);

        const struct nt_method_page *page = table->pages.items[index++].page;
        if (method + 1 < page->items + page->count)
            return method + 1;
    }
    return index < table->pages.count ? table->pages.items[index].page->items : NULL;
}

const nt_method *nt_method_table_overlap(const nt_method_table *table, const nt_method *method) {
    uint64_t last = method->start + method->size - 1;
    const nt_method *found = nt_method_table_floor(table, last);

    if (found && (found->start >= method->start || nt_method_covers(found, method->start)))
        return found;
    return NULL;
}

static bool add_page(nt_method_table *table, size_t index) {
    nt_method_page_ref ref = {.page = malloc(sizeof(*ref.page))};

    if (!ref.page || !NT_ARRAY_PUSH(&table->pages, ref)) {
        free(ref.page);
        return false;
    }
    memmove(&table->pages.items[index + 1], &table->pages.items[index],
            (table->pages.count - 1 - index) * sizeof(ref));
    table->pages.items[index] = ref;
    ref.page->count = 0;
    return true;
}

static void update_first(nt_method_table *table, size_t index) {
    table->pages.items[index].first = table->pages.items[index].page->items[0].start;
}

static void move_up(struct nt_method_page *page, struct nt_method_page *next, size_t count) {
    page->count -= count;
    memmove(&next->items[count], next->items, next->count * sizeof(nt_method));
    memcpy(next->items, &page->items[page->count], count * sizeof(nt_method));
    next->count += count;
}

static void move_down(struct nt_method_page *page, struct nt_method_page *previous, size_t count) {
    page->count -= count;
    memcpy(&previous->items[previous->count], page->items, count * sizeof(nt_method));
    memmove(page->items, &page->items[count], page->count * sizeof(nt_method));
    previous->count += count;
}

static size_t half_the_room(const struct nt_method_page *page) {
    return (PAGE_CAPACITY - page->count) / 2;
}

/*
 * Leaves room in a full page, and in the one that takes from it. Neighbours are filled first: by
 * splitting alone, a few scattered methods would grow a full table by a page each.
 */
static int make_room(nt_method_table *table, size_t index, uint64_t address) {
    const nt_method_page_ref *pages = table->pages.items;
    struct nt_method_page *page = pages[index].page;
    size_t above = index + 1 < table->pages.count ? half_the_room(pages[index + 1].page) : 0;
    size_t below = index ? half_the_room(pages[index - 1].page) : 0;

    if (below && below >= above) {
        move_down(page, pages[index - 1].page, below);
        update_first(table, index);
        return 0;
    }
    if (!above) {
        if (!add_page(table, index + 1))
            return -ENOMEM;
        /* Methods mostly come in rising order, and halving would leave every page half empty. */
        above = address > page->items[PAGE_CAPACITY - 1].start ? 1 : PAGE_CAPACITY / 2;
    }
    move_up(page, table->pages.items[index + 1].page, above);
    update_first(table, index + 1);
    return 0;
}

int nt_method_table_insert(nt_method_table *table, const nt_method *method) {
    if (!table->count && !add_page(table, 0))
        return -ENOMEM;

    size_t index = page_for(table, method->start);
    if (table->pages.items[index].page->count == PAGE_CAPACITY) {
        if (make_room(table, index, method->start) < 0)
            return -ENOMEM;
        index = page_for(table, method->start);
    }

    struct nt_method_page *page = table->pages.items[index].page;
    size_t at = count_at_or_below(page, method->start);
    memmove(&page->items[at + 1], &page->items[at], (page->count++ - at) * sizeof(*method));
    page->items[at] = *method;
    update_first(table, index);
    table->count++;
    table->name_bytes += nt_method_name_size(nt_method_name_ref(method->name));
    return 0;
}

void nt_method_table_remove(nt_method_table *table, const nt_method *method) {
    size_t index = page_for(table, method->start);
    struct nt_method_page *page = table->pages.items[index].page;
    size_t at = (size_t)(method - page->items);

    table->count--;
    table->name_bytes -= nt_method_name_size(method->name);
    nt_method_name_unref(method->name);
    memmove(&page->items[at], &page->items[at + 1], (--page->count - at) * sizeof(*method));
    if (page->count) {
        update_first(table, index);
        return;
    }
    memmove(&table->pages.items[index], &table->pages.items[index + 1],
            (--table->pages.count - index) * sizeof(nt_method_page_ref));
    free(page);
}
