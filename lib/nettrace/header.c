#include "lib/nettrace/header.h"

#include <stdio.h>
#include <stdlib.h>

#include "lib/base/text.h"
#include "lib/nettrace/format.h"

/* A time that has been clamped is a date that nt_date_to_utc() refuses. */
#define UTC_MAX (NT_TIME_MAX - NT_MINUTE)

void nt_header_deinit(nt_header *header) {
    for (size_t i = 0; i < header->pairs.count; i++) {
        free(header->pairs.items[i].key);
        free(header->pairs.items[i].value);
    }
    free(header->pairs.items);
    *header = (nt_header){0};
}

static nt_pair *find(const nt_header *header, const char *key) {
    for (size_t i = 0; i < header->pairs.count; i++)
        if (strcmp(header->pairs.items[i].key, key) == 0)
            return &header->pairs.items[i];
    return NULL;
}

const char *nt_header_get(const nt_header *header, const char *key) {
    const nt_pair *pair = find(header, key);
    return pair ? pair->value : NULL;
}

int nt_header_set(nt_header *header, nt_span key, nt_span value) {
    nt_pair pair = {nt_text_copy(key), nt_text_copy(value)};
    nt_pair *earlier = pair.key ? find(header, pair.key) : NULL;

    if (!pair.key || !pair.value || (!earlier && !NT_ARRAY_PUSH(&header->pairs, pair))) {
        free(pair.key);
        free(pair.value);
        return -ENOMEM;
    }
    if (earlier) {
        free(earlier->key);
        free(earlier->value);
        *earlier = pair;
    }
    return 0;
}

int nt_header_copy(nt_header *copy, const nt_header *header) {
    int r = 0;

    *copy = *header;
    memset(&copy->pairs, 0, sizeof(copy->pairs));
    for (size_t i = 0; r == 0 && i < header->pairs.count; i++)
        r = nt_header_set(copy, nt_span_of(header->pairs.items[i].key),
                          nt_span_of(header->pairs.items[i].value));
    return r;
}

static int read_clock(nt_header *header, nt_cursor *block) {
    nt_date date;

    date.year = nt_cursor_u16(block);
    date.month = nt_cursor_u16(block);
    date.weekday = nt_cursor_u16(block);
    date.day = nt_cursor_u16(block);
    date.hour = nt_cursor_u16(block);
    date.minute = nt_cursor_u16(block);
    date.second = nt_cursor_u16(block);
    int64_t nanosecond = nt_cursor_u16(block) * NT_MILLISECOND;
    date.nanosecond = (int)NT_MIN(nanosecond, NT_SECOND);

    int64_t ticks = (int64_t)nt_cursor_u64(block);
    header->frequency = (int64_t)nt_cursor_u64(block);
    header->pointer_size = nt_cursor_u32(block);
    if (block->failed || header->frequency <= 0 || !nt_date_to_utc(&date, &header->clock.utc) ||
        (header->pointer_size != sizeof(uint32_t) && header->pointer_size != sizeof(uint64_t)))
        return -EBADMSG;
    header->clock.time = nt_time_from_ticks(ticks, header->frequency);
    return 0;
}

int nt_header_read(nt_header *header, nt_cursor *block) {
    /* Before v6, these three numbers take the place of the pairs. */
    static const char *const keys[] = {NT_KEY_PROCESS_ID, NT_KEY_PROCESSORS, NT_KEY_SAMPLING_RATE};
    bool v6 = header->version >= NT_V6_MAJOR;
    int r = read_clock(header, block);

    if (r < 0)
        return r;

    size_t count = v6 ? nt_cursor_u32(block) : NT_COUNT(keys);
    if (count > NT_LIMIT_HEADER_PAIRS)
        return -E2BIG;
    for (size_t i = 0; i < count && !block->failed; i++) {
        char number[16];

        if (!v6)
            snprintf(number, sizeof(number), "%u", nt_cursor_u32(block));

        nt_span key = v6 ? nt_cursor_string(block) : nt_span_of(keys[i]);
        nt_span value = v6 ? nt_cursor_string(block) : nt_span_of(number);
        r = key.size + value.size > NT_LIMIT_NAME ? -E2BIG : nt_header_set(header, key, value);
        if (r < 0)
            return r;
    }

    const char *pid = nt_header_get(header, NT_KEY_PROCESS_ID);
    if (pid)
        nt_text_to_number(nt_span_of(pid), &header->pid);
    return block->failed ? -EBADMSG : 0;
}

void nt_header_write_clock(nt_buf *out, const nt_header *header) {
    nt_date date = nt_date_from_utc(NT_MAX(NT_MIN(header->clock.utc, UTC_MAX), -UTC_MAX));
    const int parts[] = {
        date.year, date.month,  date.weekday, date.day,
        date.hour, date.minute, date.second,  (int)(date.nanosecond / NT_MILLISECOND)};

    for (size_t i = 0; i < NT_COUNT(parts); i++)
        nt_buf_put_u16(out, (uint16_t)parts[i]);
    nt_buf_put_u64(out, (uint64_t)(header->clock.time - date.nanosecond % NT_MILLISECOND));
    nt_buf_put_u64(out, NT_SECOND);
    nt_buf_put_u32(out, header->pointer_size);
}

void nt_header_write_v6(nt_buf *out, const nt_header *header) {
    size_t count = NT_MIN(header->pairs.count, NT_LIMIT_HEADER_PAIRS);

    nt_header_write_clock(out, header);
    nt_buf_put_u32(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        const nt_pair *pair = &header->pairs.items[i];
        nt_span key = nt_text_prefix(nt_span_of(pair->key), NT_LIMIT_NAME);

        nt_buf_put_string(out, key);
        nt_buf_put_string(out, nt_text_prefix(nt_span_of(pair->value), NT_LIMIT_NAME - key.size));
    }
}
