#include "lib/nettrace/metadata-codec.h"
#include "lib/nettrace/writer.h"
#include "tests/unit/lib/nettrace/heard.h"
#include "tests/unit/test.h"

static nt_writer_event begin(nt_writer *writer, const nt_header *header) {
    nt_metadata *metadata = nt_metadata_new("P", 1, "E", (nt_fields){0});
    NT_CLEANUP(nt_buf_deinit) nt_buf row = {0};
    nt_writer_event event = {.sequence = 1};

    nt_metadata_write_v6(&row, metadata, 1);
    nt_metadata_unref(metadata);
    nt_writer_begin(writer, header);
    event.metadata = nt_writer_add_metadata(writer, nt_buf_span(&row));
    event.thread = event.capture = nt_writer_add_thread(writer, BYTES("\3\7"));
    return event;
}

static void round_trip(const nt_header *header, heard *parsed) {
    NT_CLEANUP(nt_writer_deinit) nt_writer writer = {0};
    nt_writer_event event = begin(&writer, header);

    nt_writer_add_event(&writer, &event, (uint8_t[16]){0});
    nt_writer_end(&writer);
    CHECK_INT(writer.flushed, writer.out.size);
    heard_valid(parsed, nt_buf_span(&writer.out));
}

TEST(writer, keeps_the_clock_to_the_nanosecond) {
    nt_header header = {.pointer_size = 8, .clock = {5 * NT_SECOND, 1798168320123456789}};
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    round_trip(&header, &parsed);
    CHECK_INT(nt_clock_to_utc(parsed.header.clock, header.clock.time), header.clock.utc);
}

TEST(writer, writes_a_valid_header_at_the_extremes) {
    NT_CLEANUP(nt_header_deinit) nt_header header = {.pointer_size = 8};
    NT_CLEANUP(heard_deinit) heard parsed = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    for (int i = 0; i <= NT_LIMIT_HEADER_PAIRS; i++) {
        nt_buf_printf(&text, "%04d.", i);
        CHECK_INT(
            nt_header_set(&header, (nt_span){text.data + text.size - 5, 4}, nt_buf_span(&text)), 0);
    }
    for (int sign = -1; sign <= 1; sign += 2) {
        header.clock.utc = sign * NT_TIME_MAX;
        round_trip(&header, &parsed);
        CHECK_INT(parsed.header.pairs.count, NT_LIMIT_HEADER_PAIRS);
        CHECK_TEXT(nt_header_get(&parsed.header, "0001"), "0000.0001.");
    }
}

TEST(writer, splits_what_would_not_fit_a_block) {
    static const uint8_t payload[NT_LIMIT_PAYLOAD];
    NT_CLEANUP(nt_writer_deinit) nt_writer writer = {0};
    NT_CLEANUP(heard_deinit) heard parsed = {0};
    nt_writer_event event = begin(&writer, &(nt_header){.pointer_size = 8});

    for (event.size = sizeof(payload); event.sequence <= 17; event.sequence++)
        nt_writer_add_event(&writer, &event, payload);
    nt_writer_end(&writer);
    heard_valid(&parsed, nt_buf_span(&writer.out));
    CHECK_INT(parsed.events.count, 17);
}
