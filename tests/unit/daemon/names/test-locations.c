#include "daemon/inspector/protocol.h"
#include "daemon/names/locations.h"
#include "lib/decode/ids.h"
#include "tests/unit/lib/runtime/code.h"
#include "tests/unit/test.h"

#define SCENE                                                                                      \
    NT_CLEANUP(end) struct scene it;                                                               \
    begin(&it)
#define METHOD_SIZE 100
#define BUILD 7

struct scene {
    nt_name_pool pool;
    nt_symbols symbols;
    struct recent recent;
    struct locations locations;
    nt_buf bytes;
};

static void apply(struct scene *it, uint32_t event_id, nt_span payload) {
    const nt_metadata metadata = {.known_provider = NT_PROVIDER_RUNDOWN, .event_id = event_id};

    CHECK_INT(nt_symbols_apply(&it->symbols, &metadata, payload), 0);
}

static void begin(struct scene *it) {
    *it = (struct scene){.locations = {.symbols = &it->symbols, .recent = &it->recent}};
    nt_symbols_init(&it->symbols, &it->pool);
    apply(it, NT_DC_MODULE_STOP, code_built_module(&it->bytes, "/app/Shop.dll", BUILD));
}

static void end(struct scene *it) {
    locations_deinit(&it->locations);
    nt_symbols_clear(&it->symbols);
    CHECK_INT(it->pool.locations.count, 0);
    nt_name_pool_deinit(&it->pool);
    nt_buf_deinit(&it->bytes);
}

static void name(struct scene *it, uint32_t token) {
    code_method(&it->bytes, (uint64_t)token * METHOD_SIZE, METHOD_SIZE, "Buy");
    nt_buf_patch(&it->bytes, CODE_TOKEN_OFFSET, &token, sizeof(token));
    apply(it, NT_DC_METHOD_START_VERBOSE, nt_buf_span(&it->bytes));
}

static void see(struct scene *it, uint32_t token, int64_t time) {
    nt_stack *stack = nt_stack_new(1);

    stack->frames[0] = (uint64_t)token * METHOD_SIZE;
    locations_see_stack(&it->locations, stack, time);
    nt_stack_unref(stack);
}

/* Returns how many methods it asks about. */
static size_t ask(struct scene *it, int64_t map_time) {
    nt_buf_clear(&it->bytes);
    locations_ask(&it->locations, map_time, &it->bytes);
    return it->bytes.size / (sizeof(nt_location_key) + sizeof("Shop"));
}

TEST(locations, a_method_is_asked_about_once_when_it_has_a_name) {
    SCENE;

    see(&it, 1, 10);
    CHECK(!locations_open(&it.locations));
    name(&it, 1);
    locations_review(&it.locations, 0);
    CHECK_INT(locations_first_seen(&it.locations, 0, 99), 10);
    CHECK_INT(ask(&it, 20), 1);

    /* That it has no line is an answer too. */
    apply(&it, NT_DC_METHOD_LOCATION, code_location(&it.bytes, BUILD, 1, 0));
    CHECK(!locations_answered(&it.locations));
    see(&it, 1, 30);
    CHECK(!locations_open(&it.locations));
    CHECK(!nt_symbols_locate(&it.symbols, nt_symbols_find(&it.symbols, METHOD_SIZE)));
}

TEST(locations, native_code_and_the_mark_of_a_cut_stack_are_not_waited_for) {
    SCENE;
    nt_stack *stack = nt_stack_new(2);

    stack->frames[0] = NT_ADDRESS_KERNEL;
    stack->frames[1] = NT_ADDRESS_CUT;
    CHECK_INT(locations_see_stack(&it.locations, stack, 10), LOCATIONS_NEED_WAITING);
    CHECK_INT(it.locations.addresses.count, 1);
    nt_symbols_add_native(&it.symbols, NT_ADDRESS_KERNEL, NT_ADDRESS_KERNEL + 1, nt_span_of("f"));
    locations_review(&it.locations, 0);
    CHECK_INT(it.locations.addresses.count, 0);
    CHECK_INT(locations_see_stack(&it.locations, stack, 20), LOCATIONS_NEED_NOTHING);
    nt_stack_unref(stack);
}

TEST(locations, an_assembly_that_is_not_found_gets_one_newer_map) {
    SCENE;

    name(&it, 1);
    name(&it, 2);
    see(&it, 1, 10);
    CHECK_INT(ask(&it, 5), 1);
    CHECK(locations_answered(&it.locations));
    CHECK_INT(ask(&it, 5), 0);
    CHECK_INT(ask(&it, 15), 1);
    CHECK(!locations_answered(&it.locations));
    see(&it, 2, 20);
    CHECK(!locations_open(&it.locations));
}

TEST(locations, more_than_a_request_holds_wait_their_turn_but_not_for_ever) {
    SCENE;

    for (uint32_t token = 1; token <= LOCATE_METHODS_MAX + 2; token++) {
        name(&it, token);
        see(&it, token, token);
    }
    CHECK_INT(ask(&it, 0), LOCATE_METHODS_MAX);
    locations_review(&it.locations, LOCATE_METHODS_MAX + 2);
    CHECK_INT(ask(&it, 0), 1);

    locations_take_no_pdb(&it.locations, BODY_OF((nt_location_key){.pdb = {BUILD}}));
    CHECK(!locations_answered(&it.locations) && !locations_open(&it.locations));
}
