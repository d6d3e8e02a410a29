/* Mutations that keep a file well-formed, so that it gets past the parser. Changing one size makes
 * a program inconsistent, so they can also change every place that has that size. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/text/file.h"
#include "base/text/strbuf.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

/* A word of a text, or a field of a protobuf that is no message. */
typedef struct {
    sm_bytes bytes;
    bool is_number;
} atom;

/* A pass over the input, which copies it. The first lists the atoms, and the second changes
 * some. */
typedef struct {
    sm_arena *arena;
    unsigned seed;
    SM_LIST(atom) atoms;
    int passed, chosen; /* `chosen` is -1 in the first pass */
    bool everywhere;
    sm_bytes replacement;
} mutation;

static int draw(mutation *m, int limit)
{
    return rand_r(&m->seed) % limit;
}

static int64_t draw_number(mutation *m)
{
    static const int powers[] = {4, 6, 8, 16, 20, 24, 27, 31, 32, 40, 53, 54, 62};
    if (draw(m, 2))
        return draw(m, 11) - 1;
    if (!draw(m, 8))
        return draw(m, 2) ? INT64_MAX : INT64_MIN;
    int64_t large = ((int64_t)1 << powers[draw(m, SM_COUNT(powers))]) - draw(m, 2);
    return draw(m, 6) ? large : -large;
}

static sm_bytes pass_atom(mutation *m, sm_bytes bytes, bool is_number)
{
    if (m->chosen < 0) {
        SM_PUSH(m->arena, m->atoms, (atom){bytes, is_number});
        return bytes;
    }
    sm_bytes old = m->atoms.at[m->chosen].bytes;
    bool alike = old.size == bytes.size && !memcmp(old.data, bytes.data, old.size);
    return m->passed++ == m->chosen || (m->everywhere && alike) ? m->replacement : bytes;
}

static void put(sm_strbuf *out, sm_bytes bytes)
{
    sm_strbuf_append(out, bytes.data, bytes.size);
}

/* Text */

static bool is_letter(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

/* In MLIR's 2x3xf32, each size is a word. */
static void copy_text(mutation *m, sm_bytes text, sm_strbuf *out)
{
    for (const char *at = text.data, *end = at + text.size, *stop; at < end; at = stop) {
        bool is_number = isdigit((unsigned char)*at);
        for (stop = at;
             stop < end && (is_number ? isdigit((unsigned char)*stop) : is_letter(*stop));)
            stop++;
        bool between_sizes = *at == 'x' && at > text.data && isdigit((unsigned char)at[-1]);
        if (stop == at || between_sizes)
            put(out, (sm_bytes){at, (size_t)((stop = at + 1) - at)});
        else
            put(out, pass_atom(m, (sm_bytes){at, (size_t)(stop - at)}, is_number));
    }
}

/* Protobufs */

static void put_varint(sm_strbuf *out, uint64_t value)
{
    do
        sm_strbuf_append(out, &(uint8_t){(value & 0x7f) | (value > 0x7f) << 7}, 1);
    while (value >>= 7);
}

/* Takes `size` bytes off the front. Gives NULL data if there are too few. */
static sm_bytes take(sm_bytes *rest, uint64_t size)
{
    if (size > rest->size)
        return (sm_bytes){0};
    *rest = (sm_bytes){rest->data + size, rest->size - size};
    return (sm_bytes){rest->data - size, size};
}

static sm_bytes take_varint(sm_bytes *rest, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < rest->size && i < 10; i++) {
        *value |= (uint64_t)(rest->data[i] & 0x7f) << 7 * i;
        if (!(rest->data[i] & 0x80))
            return take(rest, i + 1);
    }
    return (sm_bytes){0};
}

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

static sm_bytes take_field(sm_bytes *rest, uint64_t *tag)
{
    uint64_t number;
    if (!take_varint(rest, tag).data || *tag < 8)
        return (sm_bytes){0};
    if (*tag % 8 == FIXED64 || *tag % 8 == FIXED32)
        return take(rest, *tag % 8 == FIXED64 ? 8 : 4);
    sm_bytes varint = take_varint(rest, &number);
    if (*tag % 8 == VARINT || !varint.data)
        return varint;
    return *tag % 8 == DELIMITED ? take(rest, number) : (sm_bytes){0};
}

static bool is_message(sm_bytes bytes)
{
    for (uint64_t tag; bytes.size;)
        if (!take_field(&bytes, &tag).data)
            return false;
    return true;
}

static bool is_text(sm_bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        if (!isprint((unsigned char)bytes.data[i]) && bytes.data[i] != '\n')
            return false;
    return true;
}

static void copy_message(mutation *m, sm_bytes message, int depth, sm_strbuf *out);

/* With no descriptor, what a field holds is a guess: a string, a message or packed numbers. */
static void copy_payload(mutation *m, sm_bytes payload, int depth, sm_strbuf *out)
{
    enum { DEEPEST = 20 };
    if (is_text(payload) && (!payload.size || *payload.data != '\n')) {
        put(out, pass_atom(m, payload, false));
    } else if (depth < DEEPEST && is_message(payload)) {
        copy_message(m, payload, depth + 1, out);
    } else {
        uint64_t ignored;
        for (sm_bytes number; (number = take_varint(&payload, &ignored)).data;)
            put(out, pass_atom(m, number, true));
        put(out, payload);
    }
}

static void copy_message(mutation *m, sm_bytes message, int depth, sm_strbuf *out)
{
    for (uint64_t tag; message.size;) {
        sm_bytes field = take_field(&message, &tag);
        put_varint(out, tag);
        if (tag % 8 == DELIMITED) {
            sm_strbuf payload = {.arena = m->arena};
            copy_payload(m, field, depth, &payload);
            put_varint(out, payload.size);
            field = (sm_bytes){payload.data, payload.size};
        }
        put(out, tag % 8 == VARINT ? pass_atom(m, field, true) : field);
    }
}

/* Both */

/* A protobuf may follow a line of arguments. Gives whether there is one. */
static bool copy(mutation *m, sm_bytes input, sm_strbuf *out)
{
    const char *newline = memchr(input.data, '\n', input.size);
    sm_bytes rest = input, line = {input.data, 0};
    if (newline && !is_message(input))
        line = take(&rest, (size_t)(newline - input.data) + 1);
    bool binary = !is_text(rest) && is_message(rest);
    if (binary) {
        put(out, line);
        copy_message(m, rest, 0, out);
    } else {
        copy_text(m, input, out);
    }
    return binary;
}

/* A number becomes another. A word becomes one from elsewhere in the input, or as libFuzzer
 * likes. */
static sm_bytes draw_replacement(mutation *m, atom old, bool binary)
{
    sm_strbuf made = {.arena = m->arena};
    if (old.is_number) {
        if (binary)
            put_varint(&made, (uint64_t)draw_number(m));
        else
            sm_strbuf_print(&made, "%" PRId64, draw_number(m));
        return (sm_bytes){made.data, made.size};
    }
    for (int tries = draw(m, 2) * 20; tries > 0; tries--) {
        atom other = m->atoms.at[draw(m, m->atoms.count)];
        if (!other.is_number)
            return other.bytes;
    }
    enum { GROWTH = 40 };
    uint8_t *word = SM_NEW(m->arena, uint8_t, old.bytes.size + GROWTH);
    size_t kept = draw(m, 2) ? old.bytes.size : 0;
    memcpy(word, old.bytes.data, kept);
    return (sm_bytes){(char *)word, LLVMFuzzerMutate(word, kept, kept + GROWTH)};
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    mutation m = {.seed = seed, .chosen = -1};
    if (!draw(&m, 4))
        return LLVMFuzzerMutate(data, size, room);
    m.arena = sm_arena_create();
    sm_bytes input = {(char *)data, size};
    sm_strbuf out = {.arena = m.arena};
    bool binary = copy(&m, input, &out);
    if (m.atoms.count) {
        m.chosen = draw(&m, m.atoms.count);
        for (int tries = draw(&m, 3); tries > 0 && !m.atoms.at[m.chosen].is_number; tries--)
            m.chosen = draw(&m, m.atoms.count);
        m.everywhere = draw(&m, 2);
        m.replacement = draw_replacement(&m, m.atoms.at[m.chosen], binary);
        out.size = 0;
        copy(&m, input, &out);
    }
    bool changed = m.atoms.count && out.size && out.size <= room;
    if (changed)
        memcpy(data, out.data, out.size);
    sm_arena_destroy(m.arena);
    return changed ? out.size : LLVMFuzzerMutate(data, size, room);
}
