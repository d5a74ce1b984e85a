/* url = https://...: a plain PUT of each file to the URL followed by its key. */
#include "ship/http.h"

static void identify(const conf_ship *settings, nt_buf *out) {
    ship_url_base(out, settings->url);
}

static int prepare(ship_request *request, const conf_ship *settings, const ship_parcel *parcel,
                   nt_error *error) {
    ship_secrets *secrets = &request->secrets;
    int r = 0;

    identify(settings, &request->url);
    nt_buf_put_u8(&request->url, '/');
    ship_url_escape(&request->url, parcel->key);
    request->user = settings->user;
    if (settings->token_file)
        r = ship_secret_read(settings->token_file, &secrets->token, error);
    else if (settings->password_file)
        r = ship_secret_read(settings->password_file, &secrets->password, error);
    if (r < 0)
        return r;
    if (secrets->token)
        ship_request_header(request, "Authorization", "Bearer ", secrets->token);
    return ship_request_describe(request, parcel, NULL, error);
}

static ship_outcome deliver(ship_link *link, const ship_parcel *parcel) {
    NT_CLEANUP(ship_request_deinit) ship_request request = {0};

    if (prepare(&request, link->settings, parcel, &link->error) < 0)
        return SHIP_FAILED;
    return ship_request_send(&request, link, parcel->fd, parcel->size);
}

const ship_transport ship_put = {deliver, identify, .compressed = true};
