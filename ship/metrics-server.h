/*
 * Serves the daemon's [metrics] file to Prometheus over HTTP. It reads no trace and does not talk
 * to the daemon, so it can run as a user that may do neither.
 */
#pragma once

/*
 * Runs until SIGTERM or SIGINT. `config_file` is NULL for the system's, and `address` is HOST:PORT
 * with a numeric host, or none for every address. Returns the exit status.
 */
int ship_serve_metrics(const char *config_file, const char *address);
