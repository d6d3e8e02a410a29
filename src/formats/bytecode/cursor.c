/* The numbers, indices and sections that bytecode is made of. */
#include "formats/bytecode/module.h"

#include <limits.h>

/* Stands in for the entry that a damaged index would name. Nothing is ever written to it. */
static sm_bytecode_entry no_entry = {.bytes = {"", 0}, .is_text = true};

sm_bytecode_cursor sm_bytecode_cursor_at(sm_bytecode_module *module, sm_bytes bytes)
{
    const char *start = bytes.size ? bytes.data : module->file.data;
    return (sm_bytecode_cursor){module, start, start + bytes.size};
}

void sm_bytecode_fail(sm_bytecode_cursor *c, sm_status code, const char *format, ...)
{
    sm_bytecode_module *module = c->module;
    if (module->status != SM_OK)
        return;
    va_list arguments;
    va_start(arguments, format);
    sm_error_vset(module->err, code, (sm_loc){.file = module->path}, format, arguments);
    va_end(arguments);
    module->status = code;
}

void sm_bytecode_fail_damaged(sm_bytecode_cursor *c, const char *cause)
{
    sm_bytecode_fail(c, SM_BAD_INPUT, "the bytecode is cut off or damaged at byte %td: %s",
                     c->at - c->module->file.data, cause);
}

bool sm_bytecode_has_more(const sm_bytecode_cursor *c)
{
    return c->module->status == SM_OK && c->at < c->end;
}

sm_bytes sm_bytecode_take(sm_bytecode_cursor *c, uint64_t size)
{
    if (size > (uint64_t)(c->end - c->at))
        sm_bytecode_fail_damaged(c, "more bytes should follow");
    sm_bytes bytes = {c->at, c->module->status == SM_OK ? size : 0};
    c->at += bytes.size;
    return bytes;
}

uint8_t sm_bytecode_byte(sm_bytecode_cursor *c)
{
    sm_bytes byte = sm_bytecode_take(c, 1);
    return byte.size ? (uint8_t)*byte.data : 0;
}

/* The trailing zeros of a number's first byte count the bytes that follow it. */
uint64_t sm_bytecode_unsigned(sm_bytecode_cursor *c)
{
    unsigned first = sm_bytecode_byte(c);
    int more = first ? __builtin_ctz(first) : 8;
    uint64_t value = first >> (more + 1);
    for (int i = 0, shift = first ? 7 - more : 0; i < more; i++, shift += 8)
        value |= (uint64_t)sm_bytecode_byte(c) << shift;
    return c->module->status == SM_OK ? value : 0;
}

uint64_t sm_bytecode_flagged(sm_bytecode_cursor *c, bool *flag)
{
    uint64_t value = sm_bytecode_unsigned(c);
    *flag = value & 1;
    return value >> 1;
}

int64_t sm_bytecode_signed(sm_bytecode_cursor *c)
{
    bool is_negative;
    uint64_t value = sm_bytecode_flagged(c, &is_negative);
    return (int64_t)(is_negative ? ~value : value);
}

int sm_bytecode_check_count(sm_bytecode_cursor *c, uint64_t count)
{
    if (count > (uint64_t)(c->end - c->at) || count > INT_MAX / 2)
        sm_bytecode_fail_damaged(c, "a list is longer than its section");
    return c->module->status == SM_OK ? (int)count : 0;
}

int sm_bytecode_count(sm_bytecode_cursor *c)
{
    return sm_bytecode_check_count(c, sm_bytecode_unsigned(c));
}

bool sm_bytecode_check_index(sm_bytecode_cursor *c, uint64_t index, int count)
{
    if (index >= (uint64_t)count)
        sm_bytecode_fail_damaged(c, "an index lies outside its table");
    return index < (uint64_t)count && c->module->status == SM_OK;
}

sm_bytes sm_bytecode_string_at(sm_bytecode_cursor *c, uint64_t index)
{
    return sm_bytecode_check_index(c, index, c->module->strings.count)
               ? c->module->strings.at[index]
               : no_entry.bytes;
}

sm_bytecode_entry *sm_bytecode_attribute_at(sm_bytecode_cursor *c, uint64_t index)
{
    return sm_bytecode_check_index(c, index, c->module->attributes.count)
               ? &c->module->attributes.at[index]
               : &no_entry;
}

sm_bytecode_entry *sm_bytecode_type_at(sm_bytecode_cursor *c, uint64_t index)
{
    return sm_bytecode_check_index(c, index, c->module->types.count) ? &c->module->types.at[index]
                                                                     : &no_entry;
}

sm_bytes sm_bytecode_string(sm_bytecode_cursor *c)
{
    return sm_bytecode_string_at(c, sm_bytecode_unsigned(c));
}

sm_bytecode_entry *sm_bytecode_attribute(sm_bytecode_cursor *c)
{
    return sm_bytecode_attribute_at(c, sm_bytecode_unsigned(c));
}

sm_bytecode_entry *sm_bytecode_optional_attribute(sm_bytecode_cursor *c)
{
    bool is_present;
    uint64_t index = sm_bytecode_flagged(c, &is_present);
    return is_present ? sm_bytecode_attribute_at(c, index) : NULL;
}

sm_bytecode_entry *sm_bytecode_type(sm_bytecode_cursor *c)
{
    return sm_bytecode_type_at(c, sm_bytecode_unsigned(c));
}

sm_bytecode_cursor sm_bytecode_section(sm_bytecode_cursor *c, int *id)
{
    enum { IS_ALIGNED = 0x80 };
    int first = sm_bytecode_byte(c);
    uint64_t size = sm_bytecode_unsigned(c);
    uint64_t alignment = first & IS_ALIGNED ? sm_bytecode_unsigned(c) : 1;
    uint64_t excess = alignment ? (uint64_t)(c->at - c->module->file.data) % alignment : 0;
    sm_bytecode_take(c, excess ? alignment - excess : 0);
    *id = first & ~IS_ALIGNED;
    sm_bytes content = sm_bytecode_take(c, size);
    return (sm_bytecode_cursor){c->module, content.data, content.data + content.size};
}
