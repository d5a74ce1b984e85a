#include "lib/report/leaders.h"

#include "lib/base/text.h"

int nt_leaders_add(nt_leaders *leaders, const nt_leader *leader) {
    size_t at = NT_MIN(leaders->count, NT_LEADERS_MAX - 1);

    if (!nt_leaders_admit(leaders, leader->duration))
        return 0;
    if (!NT_ARRAY_RESERVE(leaders, at + 1))
        return -ENOMEM;
    leaders->count = at + 1;
    for (; at && leaders->items[at - 1].duration < leader->duration; at--)
        leaders->items[at] = leaders->items[at - 1];
    leaders->items[at] = *leader;
    return 0;
}

void nt_leader_describe(nt_leader *leader, nt_span text) {
    text = nt_text_prefix(text, sizeof(leader->text) - 1);
    if (text.size)
        memcpy(leader->text, text.data, text.size);
    leader->text[text.size] = 0;
}
