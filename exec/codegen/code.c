/* The text of a function, its addresses and variables, and its control flow. */
#include "exec/codegen/code.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/map.h"
#include "base/text/strbuf.h"
#include "exec/codegen/module.h"

typedef enum { COUNTED_LOOP, OPEN_LOOP, THEN_BRANCH, ELSE_BRANCH } scope_kind;

/* A loop or branch that is being written. Its labels are named after `id`. */
typedef struct {
    scope_kind kind;
    int id;
    const char *stop;
    int64_t step;
} scope;

struct sm_code {
    sm_arena *arena;
    sm_isa isa;
    int pointer_count, integer_count;
    sm_strbuf globals, allocations, body;
    sm_map known_globals, known_imports;
    SM_LIST(sm_code_symbol) imports;
    SM_LIST(scope) scopes;
    int names, size;
};

bool sm_code_uses_sve(sm_isa isa)
{
    return isa == SM_ISA_SVE || isa == SM_ISA_SVE_MMLA;
}

static int sve_bytes(void)
{
    const int length = prctl(PR_SVE_GET_VL);
    return length < 0 ? 16 : length & PR_SVE_VL_LEN_MASK;
}

int sm_code_vector_bytes(sm_isa isa)
{
    if (sm_code_uses_sve(isa))
        return 1 << (31 - __builtin_clz((unsigned)sve_bytes()));
    const sm_isa vectors = sm_isa_vectors(isa);
    return vectors == SM_ISA_AVX512 ? 64 : vectors == SM_ISA_AVX2 ? 32 : 16;
}

int sm_code_vector_registers(sm_isa isa)
{
    return sm_isa_vectors(isa) == SM_ISA_AVX2 ? 16 : 32;
}

sm_code *sm_code_create(sm_arena *arena, sm_isa isa, int pointer_count, int integer_count)
{
    sm_code *code = SM_NEW(arena, sm_code, 1);
    *code = (sm_code){.arena = arena,
                      .isa = isa,
                      .pointer_count = pointer_count,
                      .integer_count = integer_count,
                      .globals = {.arena = arena},
                      .allocations = {.arena = arena},
                      .body = {.arena = arena},
                      .known_globals = {.arena = arena},
                      .known_imports = {.arena = arena}};
    return code;
}

sm_code_pointer sm_code_pointer_argument(sm_code *code, int index)
{
    assert(index < code->pointer_count);
    return (sm_code_pointer){sm_format(code->arena, "%%p%d", index)};
}

sm_code_value sm_code_integer_argument(sm_code *code, int index)
{
    assert(index < code->integer_count);
    return (sm_code_value){
        .type = SM_S64, .lanes = 1, .text = sm_format(code->arena, "%%n%d", index)};
}

sm_arena *sm_code_arena(const sm_code *code)
{
    return code->arena;
}

sm_isa sm_code_isa(const sm_code *code)
{
    return code->isa;
}

int sm_code_size(const sm_code *code)
{
    return code->size;
}

/* Text */

static SM_PRINTF(2, 0) void append_line(sm_strbuf *buffer, const char *format, va_list arguments)
{
    char small[512], *line = small;
    va_list again;
    va_copy(again, arguments);
    const size_t length = (size_t)vsnprintf(small, sizeof small, format, arguments);
    if (length >= sizeof small) {
        line = SM_NEW(buffer->arena, char, length + 1);
        vsnprintf(line, length + 1, format, again);
    }
    va_end(again);
    line[length] = '\n';
    sm_strbuf_append(buffer, line, length + 1);
}

static const char *new_name(sm_code *code)
{
    char name[16];
    const int length = snprintf(name, sizeof name, "%%v%d", code->names++);
    return sm_copy_text(code->arena, name, (size_t)length);
}

const char *sm_code_assign(sm_code *code, const char *format, ...)
{
    const char *name = new_name(code);
    sm_strbuf_append(&code->body, "  ", 2);
    sm_strbuf_append(&code->body, name, strlen(name));
    sm_strbuf_append(&code->body, " = ", 3);
    va_list arguments;
    va_start(arguments, format);
    append_line(&code->body, format, arguments);
    va_end(arguments);
    code->size++;
    return name;
}

void sm_code_line(sm_code *code, const char *format, ...)
{
    sm_strbuf_append(&code->body, "  ", 2);
    va_list arguments;
    va_start(arguments, format);
    append_line(&code->body, format, arguments);
    va_end(arguments);
    code->size++;
}

void sm_code_global(sm_code *code, const char *format, ...)
{
    sm_strbuf line = {.arena = code->arena};
    va_list arguments;
    va_start(arguments, format);
    append_line(&line, format, arguments);
    va_end(arguments);
    void **known = sm_map_slot(&code->known_globals, line.data, line.size);
    if (!*known)
        sm_strbuf_append(&code->globals, line.data, line.size);
    *known = code;
}

void sm_code_import(sm_code *code, const char *name, uintptr_t address)
{
    void **known = sm_map_slot(&code->known_imports, name, strlen(name));
    if (!*known)
        SM_PUSH(code->arena, code->imports,
                (sm_code_symbol){sm_copy_text(code->arena, name, strlen(name)), address});
    *known = code;
}

const char *sm_code_type(sm_code *code, sm_type type, int lanes)
{
    const sm_type part = sm_type_component(type);
    const bool is_long = sm_type_bits(part) == 64;
    const char *real = is_long ? "double" : "float", *integer = is_long ? "i64" : "i32";
    const char *name = part == SM_PRED ? "i1" : sm_type_is_integer(part) ? integer : real;
    return lanes == 1 ? name : sm_format(code->arena, "<%d x %s>", lanes, name);
}

static void append_buffer(sm_strbuf *to, const sm_strbuf *from)
{
    sm_strbuf_append(to, from->data, from->size);
}

sm_code_module sm_code_finish(sm_arena *arena, const sm_code *code)
{
    assert(code->scopes.count == 0);
    sm_strbuf text = {.arena = code->arena};
    append_buffer(&text, &code->globals);
    sm_strbuf_print(&text, "define void @" SM_CODE_ENTRY "(");
    for (int i = 0; i < code->pointer_count; i++)
        sm_strbuf_print(&text, "%sptr %%p%d", i ? ", " : "", i);
    for (int i = 0; i < code->integer_count; i++)
        sm_strbuf_print(&text, "%si64 %%n%d", i + code->pointer_count ? ", " : "", i);
    sm_strbuf_print(&text, ") nounwind");
    if (sm_code_uses_sve(code->isa)) {
        /* Knowing the length, LLVM keeps vectors of a fixed size in SVE's registers. */
        const int bytes = sm_code_vector_bytes(code->isa);
        sm_strbuf_print(&text, " vscale_range(%d,%d)", bytes / 16,
                        (bytes == sve_bytes() ? bytes : 2 * bytes) / 16);
    }
    sm_strbuf_print(&text, " {\nentry:\n");
    append_buffer(&text, &code->allocations);
    append_buffer(&text, &code->body);
    sm_strbuf_print(&text, "  ret void\n}\n");

    sm_code_module module = {.isa = code->isa,
                             .text = {sm_copy_text(arena, text.data, text.size), text.size}};
    for (int i = 0; i < code->imports.count; i++) {
        const sm_code_symbol *symbol = &code->imports.at[i];
        SM_PUSH(arena, module.imports,
                (sm_code_symbol){sm_format(arena, "%s", symbol->name), symbol->address});
    }
    return module;
}

/* Addresses */

static const char *as_index(sm_code *code, sm_code_value x)
{
    assert(x.lanes == 1 && !sm_type_is_inexact(x.type));
    if (sm_type_bits(x.type) == 64)
        return x.text;
    return sm_code_assign(code, "%s %s %s to i64",
                          sm_type_kind(x.type) == SM_KIND_SIGNED ? "sext" : "zext",
                          sm_code_type(code, x.type, 1), x.text);
}

sm_code_pointer sm_code_offset(sm_code *code, sm_code_pointer base, sm_code_value index,
                               int64_t step, int64_t bytes)
{
    if (index.text && step) {
        const char *count = as_index(code, index);
        if (step < 0)
            count = sm_code_assign(code, "sub i64 0, %s", count);
        base.text = sm_code_assign(code, "getelementptr [%" PRId64 " x i8], ptr %s, i64 %s",
                                   step < 0 ? -step : step, base.text, count);
    }
    if (bytes)
        base.text =
            sm_code_assign(code, "getelementptr i8, ptr %s, i64 %" PRId64, base.text, bytes);
    return base;
}

sm_code_pointer sm_code_load_pointer(sm_code *code, sm_code_pointer base, int64_t bytes)
{
    const sm_code_pointer at = sm_code_offset(code, base, (sm_code_value){0}, 0, bytes);
    return (sm_code_pointer){sm_code_assign(code, "load ptr, ptr %s, align 8", at.text)};
}

void sm_code_store_pointer(sm_code *code, sm_code_pointer base, int64_t bytes,
                           sm_code_pointer value)
{
    const sm_code_pointer at = sm_code_offset(code, base, (sm_code_value){0}, 0, bytes);
    sm_code_line(code, "store ptr %s, ptr %s, align 8", value.text, at.text);
}

sm_code_pointer sm_code_stack(sm_code *code, int64_t bytes)
{
    const char *name = new_name(code);
    sm_strbuf_print(&code->allocations, "  %s = alloca [%" PRId64 " x i8], align 64\n", name,
                    bytes);
    return (sm_code_pointer){name};
}

sm_code_pointer sm_code_table(sm_code *code, const void *bytes, int64_t size)
{
    const char *name = sm_format(code->arena, "@table%d", code->names++);
    sm_strbuf_print(&code->globals, "%s = private constant [%" PRId64 " x i8] c\"", name, size);
    for (const unsigned char *at = bytes, *end = at + size; at < end; at++) {
        const char escape[] = {'\\', "0123456789ABCDEF"[*at >> 4], "0123456789ABCDEF"[*at & 15]};
        sm_strbuf_append(&code->globals, escape, sizeof escape);
    }
    sm_strbuf_print(&code->globals, "\", align 64\n");
    return (sm_code_pointer){name};
}

/* Variables */

static const char *allocate(sm_code *code, const char *type)
{
    const char *name = new_name(code);
    sm_strbuf_print(&code->allocations, "  %s = alloca %s\n", name, type);
    return name;
}

sm_code_variable sm_code_declare(sm_code *code, sm_code_value initial)
{
    const char *type = sm_code_type(code, initial.type, initial.lanes);
    sm_code_variable variable = {initial.type, initial.lanes, allocate(code, type), NULL};
    if (initial.imaginary)
        variable.imaginary = allocate(code, type);
    sm_code_set(code, variable, initial);
    return variable;
}

sm_code_value sm_code_get(sm_code *code, sm_code_variable variable)
{
    const char *type = sm_code_type(code, variable.type, variable.lanes);
    sm_code_value value = {.type = variable.type, .lanes = variable.lanes};
    value.text = sm_code_assign(code, "load %s, ptr %s", type, variable.text);
    if (variable.imaginary)
        value.imaginary = sm_code_assign(code, "load %s, ptr %s", type, variable.imaginary);
    return value;
}

void sm_code_set(sm_code *code, sm_code_variable variable, sm_code_value value)
{
    assert(value.type == variable.type);
    const char *type = sm_code_type(code, variable.type, variable.lanes);
    value = sm_code_splat(code, value, variable.lanes);
    sm_code_line(code, "store %s %s, ptr %s", type, value.text, variable.text);
    if (variable.imaginary)
        sm_code_line(code, "store %s %s, ptr %s", type, value.imaginary, variable.imaginary);
}

/* Control flow */

static void label(sm_code *code, const char *name, int id)
{
    sm_strbuf_print(&code->body, "%s%d:\n", name, id);
}

static void jump(sm_code *code, const char *name, int id)
{
    sm_code_line(code, "br label %%%s%d", name, id);
}

static void fall_into(sm_code *code, const char *name, int id)
{
    jump(code, name, id);
    label(code, name, id);
}

static int open_scope(sm_code *code, scope_kind kind, const char *stop, int64_t step)
{
    SM_PUSH(code->arena, code->scopes, (scope){kind, code->names, stop, step});
    return code->names++;
}

static void loop_while_below(sm_code *code, int id, const char *index, const char *stop)
{
    const char *more = sm_code_assign(code, "icmp slt i64 %s, %s", index, stop);
    sm_code_line(code, "br i1 %s, label %%loop%d, label %%end%d", more, id, id);
}

sm_code_value sm_code_for(sm_code *code, sm_code_value start, sm_code_value stop, int64_t step)
{
    const char *first = as_index(code, start), *limit = as_index(code, stop);
    const int id = open_scope(code, COUNTED_LOOP, limit, step);
    fall_into(code, "enter", id);
    loop_while_below(code, id, first, limit);
    label(code, "loop", id);
    sm_code_line(code, "%%i%d = phi i64 [%s, %%enter%d], [%%next%d, %%again%d]", id, first, id, id,
                 id);
    return (sm_code_value){.type = SM_S64, .lanes = 1, .text = sm_format(code->arena, "%%i%d", id)};
}

void sm_code_loop(sm_code *code)
{
    fall_into(code, "loop", open_scope(code, OPEN_LOOP, NULL, 0));
}

void sm_code_break_if(sm_code *code, sm_code_value condition)
{
    assert(condition.type == SM_PRED && condition.lanes == 1);
    const scope *loop = &code->scopes.at[code->scopes.count - 1];
    while (loop->kind != COUNTED_LOOP && loop->kind != OPEN_LOOP)
        loop--;
    const int id = code->names++;
    sm_code_line(code, "br i1 %s, label %%end%d, label %%stay%d", condition.text, loop->id, id);
    label(code, "stay", id);
}

void sm_code_return_if(sm_code *code, sm_code_value condition)
{
    assert(condition.type == SM_PRED && condition.lanes == 1);
    const int id = code->names++;
    sm_code_line(code, "br i1 %s, label %%leave%d, label %%stay%d", condition.text, id, id);
    label(code, "leave", id);
    sm_code_line(code, "ret void");
    label(code, "stay", id);
}

void sm_code_if(sm_code *code, sm_code_value condition)
{
    assert(condition.type == SM_PRED && condition.lanes == 1);
    const int id = open_scope(code, THEN_BRANCH, NULL, 0);
    sm_code_line(code, "br i1 %s, label %%then%d, label %%else%d", condition.text, id, id);
    label(code, "then", id);
}

void sm_code_else(sm_code *code)
{
    scope *branch = &code->scopes.at[code->scopes.count - 1];
    assert(branch->kind == THEN_BRANCH);
    branch->kind = ELSE_BRANCH;
    jump(code, "end", branch->id);
    label(code, "else", branch->id);
}

void sm_code_end(sm_code *code)
{
    if (code->scopes.at[code->scopes.count - 1].kind == THEN_BRANCH)
        sm_code_else(code);
    const scope closed = code->scopes.at[--code->scopes.count];
    const int id = closed.id;
    if (closed.kind == COUNTED_LOOP) {
        fall_into(code, "again", id);
        sm_code_line(code, "%%next%d = add nsw i64 %%i%d, %" PRId64, id, id, closed.step);
        loop_while_below(code, id, sm_format(code->arena, "%%next%d", id), closed.stop);
    } else {
        jump(code, closed.kind == OPEN_LOOP ? "loop" : "end", id);
    }
    label(code, "end", id);
}

void sm_code_call(sm_code *code, sm_code_pointer function, const sm_code_pointer *pointers,
                  int pointer_count, const sm_code_value *integers, int integer_count)
{
    sm_strbuf arguments = {.arena = code->arena};
    for (int i = 0; i < pointer_count; i++)
        sm_strbuf_print(&arguments, ", ptr %s", pointers[i].text);
    for (int i = 0; i < integer_count; i++)
        sm_strbuf_print(&arguments, ", i64 %s", as_index(code, integers[i]));
    sm_code_line(code, "call void %s(%s)", function.text, arguments.size ? arguments.data + 2 : "");
}
