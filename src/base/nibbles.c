/* Copies of 4-bit elements between views that hold two in a byte and views that hold one. */
#include "base/nibbles.h"

#include <string.h>

/* The place of element i, in halves of a byte from the view's data. */
static int64_t place_of(sm_nibble_line line, int64_t i)
{
    int64_t offset = line.offset + i * line.stride;
    return line.view->packed ? offset + line.view->starts_high : 2 * offset;
}

static uint8_t *byte_at(sm_nibble_line line, int64_t place)
{
    return (uint8_t *)line.view->data + sm_floor_div(place, 2);
}

/* Extends the sign of each byte's low half, if the type has one. */
static uint64_t extended(sm_type type, uint64_t bytes)
{
    return type == SM_S4 ? bytes | (bytes & 0x0808080808080808) * 30 : bytes;
}

static void copy_one(sm_nibble_line to, sm_nibble_line from, int64_t i)
{
    int64_t source = place_of(from, i), target = place_of(to, i);
    unsigned bits = *byte_at(from, source) >> (source & 1) * 4 & 15, shift = (target & 1) * 4;
    uint8_t *byte = byte_at(to, target);
    *byte = (uint8_t)(to.view->packed ? (*byte & 0xf0 >> shift) | bits << shift
                                      : extended(to.view->type, bits));
}

static void pack_eights(uint8_t *to, const uint8_t *from, int64_t eights)
{
    for (int64_t i = 0; i < eights; i++) {
        uint64_t bits;
        memcpy(&bits, from + 8 * i, 8);
        bits &= 0x0f0f0f0f0f0f0f0f;
        bits = (bits | bits >> 4) & 0x00ff00ff00ff00ff;
        bits = (bits | bits >> 8) & 0x0000ffff0000ffff;
        bits |= bits >> 16;
        memcpy(to + 4 * i, &bits, 4);
    }
}

static void unpack_eights(sm_type type, uint8_t *to, const uint8_t *from, int64_t eights)
{
    for (int64_t i = 0; i < eights; i++) {
        uint64_t bits = 0;
        memcpy(&bits, from + 4 * i, 4);
        bits = (bits | bits << 16) & 0x0000ffff0000ffff;
        bits = (bits | bits << 8) & 0x00ff00ff00ff00ff;
        bits = extended(type, (bits | bits << 4) & 0x0f0f0f0f0f0f0f0f);
        memcpy(to + 8 * i, &bits, 8);
    }
}

/* Adjacent elements go eight at a time, from where both lines start a byte. */
void sm_copy_nibbles(sm_nibble_line to, sm_nibble_line from, int64_t count)
{
    int64_t i = 0;
    if (count > 0 && (place_of(to, 0) | place_of(from, 0)) & 1)
        copy_one(to, from, i++);
    int64_t source = place_of(from, i), target = place_of(to, i), eights = (count - i) / 8;
    if (eights > 0 && to.stride == 1 && from.stride == 1 && !((source | target) & 1)) {
        if (!to.view->packed)
            unpack_eights(to.view->type, byte_at(to, target), byte_at(from, source), eights);
        else if (!from.view->packed)
            pack_eights(byte_at(to, target), byte_at(from, source), eights);
        else
            memcpy(byte_at(to, target), byte_at(from, source), (size_t)(4 * eights));
        i += 8 * eights;
    }
    for (; i < count; i++)
        copy_one(to, from, i);
}
