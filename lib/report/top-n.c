#include "lib/report/top-n.h"

#include "lib/base/text.h"

int nt_top_n_add(nt_top_n *top, const nt_ranked *item) {
    size_t at = NT_MIN(top->count, NT_TOP_N - 1);

    if (!nt_top_n_admit(top, item->duration))
        return 0;
    if (!NT_ARRAY_RESERVE(top, at + 1))
        return -ENOMEM;
    top->count = at + 1;
    for (; at && top->items[at - 1].duration < item->duration; at--)
        top->items[at] = top->items[at - 1];
    top->items[at] = *item;
    return 0;
}

bool nt_top_n_remove(nt_top_n *top, int64_t time) {
    for (size_t i = 0; i < top->count; i++) {
        if (top->items[i].time == time) {
            memmove(&top->items[i], &top->items[i + 1], (--top->count - i) * sizeof(*top->items));
            return true;
        }
    }
    return false;
}

void nt_ranked_describe(nt_ranked *item, nt_span text) {
    text = nt_text_prefix(text, sizeof(item->text) - 1);
    if (text.size)
        memcpy(item->text, text.data, text.size);
    item->text[text.size] = 0;
}
