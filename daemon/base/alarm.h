/* A timer for the earliest of several times on the timeline of now(). */
#pragma once

#include <uv.h>

#include "lib/base/macros.h"
#include "os/now.h"

struct alarm {
    uv_timer_t timer;
    uv_timer_cb callback;
    int64_t due;
};

/* The owner closes `timer` in the end. */
static inline void alarm_init(struct alarm *alarm, uv_loop_t *loop, uv_timer_cb callback) {
    uv_timer_init(loop, &alarm->timer);
    alarm->callback = callback;
}

/* Does nothing if it is set for that time or earlier, so the callback must set what is left. */
static inline void alarm_set(struct alarm *alarm, int64_t time) {
    if (uv_is_active((uv_handle_t *)&alarm->timer) && alarm->due <= time)
        return;
    alarm->due = time;
    uv_update_time(alarm->timer.loop);
    uv_timer_start(&alarm->timer, alarm->callback,
                   (uint64_t)(NT_MAX(time - now(), 0) / NT_MILLISECOND) + 1, 0);
}
