/* Shares of a CRC-32C, which zlib lacks. A word is a polynomial with x^0 in its highest bit. */
#include <pthread.h>
#include <string.h>

#include "formats/tensor/crc.h"

static uint32_t times_x(uint32_t a)
{
    return a >> 1 ^ (a & 1 ? 0x82f63b78U : 0);
}

static uint32_t multiply(uint32_t a, uint32_t b)
{
    uint32_t product = 0;
    for (; a; a <<= 1, b = times_x(b))
        product ^= a >> 31 ? b : 0;
    return product;
}

/* The register after that many more bytes of zeros. */
static uint32_t advance(uint32_t crc, int64_t bytes)
{
    for (uint32_t power = 1U << (31 - 8); bytes; bytes >>= 1, power = multiply(power, power))
        crc = bytes & 1 ? multiply(crc, power) : crc;
    return crc;
}

static uint32_t tables[8][256]; /* what a byte adds when k more follow it */

static void fill_tables(void)
{
    for (int k = 0; k < 8; k++)
        for (uint32_t byte = 0; byte < 256; byte++)
            tables[k][byte] = advance(byte, k + 1);
}

uint32_t sm_crc32c_share(const void *bytes, int64_t size, int64_t bytes_after)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    const uint8_t *at = bytes;
    uint32_t crc = 0;
    for (; size >= 8; size -= 8, at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (int k = 0; k < 8; k++)
            crc ^= tables[7 - k][word >> 8 * k & 0xff];
    }
    for (; size > 0; size--, at++)
        crc = crc >> 8 ^ tables[0][(crc ^ *at) & 0xff];
    return advance(crc, bytes_after);
}

uint32_t sm_crc32c_of_shares(uint32_t shares, int64_t total_size)
{
    return shares ^ ~advance(UINT32_MAX, total_size);
}
