#include "lib/base/strings.h"

void nt_strings_deinit(nt_strings *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (nt_strings){0};
}

static int adopt(nt_strings *list, char *text) {
    if (text && NT_ARRAY_PUSH(list, text))
        return 0;
    free(text);
    return -ENOMEM;
}

int nt_strings_add(nt_strings *list, nt_span text) {
    char *copy = calloc(1, text.size + 1);

    if (copy && text.size)
        memcpy(copy, text.data, text.size);
    return adopt(list, copy);
}

int nt_strings_take(nt_strings *list, nt_buf *text) {
    return adopt(list, nt_buf_steal_text(text));
}
