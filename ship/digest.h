/* The checksums with which a store verifies an upload, in the forms that its headers take. */
#pragma once

#define SHIP_MD5_BASE64_SIZE 25
#define SHIP_SHA256_HEX_SIZE 65

/* Reads all of `fd`, without moving its position. `sha256` may be NULL. */
int ship_digest(int fd, char md5[SHIP_MD5_BASE64_SIZE], char sha256[SHIP_SHA256_HEX_SIZE]);
