#include "ship/digest.h"

#include <errno.h>
#include <md5.h>
#include <sha2.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/macros.h"

#define MD5_BASE64_DIGITS 22

static void finish_md5(MD5_CTX *context, char out[SHIP_MD5_BASE64_SIZE]) {
    static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t digest[MD5_DIGEST_LENGTH + 1] = {0};

    MD5Final(digest, context);
    for (unsigned i = 0; i < MD5_BASE64_DIGITS; i++) {
        unsigned bit = i * 6;
        unsigned pair = (unsigned)digest[bit / 8] << 8 | digest[bit / 8 + 1];

        out[i] = base64[(pair >> (10 - bit % 8)) & 63];
    }
    memcpy(out + MD5_BASE64_DIGITS, "==", sizeof("=="));
}

int ship_digest(int fd, char md5[SHIP_MD5_BASE64_SIZE], char sha256[SHIP_SHA256_HEX_SIZE]) {
    uint8_t chunk[32 * NT_KIB];
    MD5_CTX md5_context;
    SHA2_CTX sha256_context;
    ssize_t got;

    MD5Init(&md5_context);
    SHA256Init(&sha256_context);
    for (off_t offset = 0; (got = pread(fd, chunk, sizeof(chunk), offset)) > 0; offset += got) {
        MD5Update(&md5_context, chunk, (size_t)got);
        if (sha256)
            SHA256Update(&sha256_context, chunk, (size_t)got);
    }
    if (got < 0)
        return -errno;
    finish_md5(&md5_context, md5);
    if (sha256)
        SHA256End(&sha256_context, sha256);
    return 0;
}
