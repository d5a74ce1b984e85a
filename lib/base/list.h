/* An intrusive, circular, doubly linked list. Heads and links are the same type. */
#pragma once

#include <stdbool.h>

#include "lib/base/macros.h"

typedef struct nt_list {
    struct nt_list *next;
    struct nt_list *previous;
} nt_list;

static inline void nt_list_init(nt_list *list) {
    list->next = list;
    list->previous = list;
}

/* For a link, this says that it is on no list. */
static inline bool nt_list_empty(const nt_list *list) {
    return list->next == list;
}

static inline void nt_list_append(nt_list *head, nt_list *link) {
    link->next = head;
    link->previous = head->previous;
    head->previous->next = link;
    head->previous = link;
}

/* This is harmless on a link that is on no list. */
static inline void nt_list_remove(nt_list *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
    nt_list_init(link);
}

static inline void *nt_list_owner(const nt_list *head, nt_list *link, size_t offset) {
    return link == head ? NULL : (char *)link - offset;
}

#define NT_LIST_FIRST(head, type, member)                                                          \
    ((type *)nt_list_owner(head, (head)->next, offsetof(type, member)))
#define NT_LIST_NEXT(head, item, type, member)                                                     \
    ((type *)nt_list_owner(head, (item)->member.next, offsetof(type, member)))

/* The body may remove and free `item`, but no other entry. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot be put in parentheses. */
#define NT_LIST_FOR_EACH(type, item, head, member)                                                 \
    for (type *item = NT_LIST_FIRST(head, type, member), *item##_next;                             \
         item && (item##_next = NT_LIST_NEXT(head, item, type, member), true); item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
