/* url = https://...: a plain PUT of each file to the URL followed by its key. */
#include "ship/http.h"

static void put_address(const conf_ship *settings, nt_buf *out) {
    ship_url_base(out, settings->url);
}

static ship_outcome deliver(ship_destination *destination, const ship_upload *upload) {
    const conf_ship *settings = destination->settings;
    NT_CLEANUP(ship_request_deinit) ship_request request = {0};
    nt_error *error = &destination->error;

    if (ship_request_authorize(&request, settings, error) < 0 ||
        ship_request_describe(&request, upload, NULL, error) < 0)
        return SHIP_FAILED;
    put_address(settings, &request.url);
    nt_buf_put_u8(&request.url, '/');
    ship_url_escape(&request.url, upload->key);
    return ship_request_send(&request, destination, upload->fd, upload->size);
}

const ship_transport ship_put = {deliver, put_address, .compressed = true};
