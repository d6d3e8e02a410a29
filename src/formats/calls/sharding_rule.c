/* Reads a sharding rule, and keeps the factors that the partitioner can split. */
#include "formats/calls/sharding_rule.h"

#include <ctype.h>

#include "base/text/scanner.h"

/* Factors are named i to z, and then z_1, z_2 and so on. */
enum { MOST_FACTORS = 3 * SM_MAX_RANK };

typedef struct {
    int64_t size;
    int in_operands, in_results; /* how many of them have it */
    int latest_value;            /* counted from 1 */
    bool is_summed, is_whole;
} factor;

typedef struct {
    sm_scanner s;
    const sm_custom_call *call;
    factor factors[MOST_FACTORS + 1]; /* the last stands for all that are too many to split */
    SM_LIST(int64_t) dims;
    int value_count;
} rule_reader;

/* Returns -1 if no name is next. */
static int read_name(rule_reader *r)
{
    sm_scanner *s = &r->s;
    const char letter = sm_scan_peek(s);
    if (letter < 'i' || letter > 'z')
        return -1;
    int64_t number = 0;
    if (++s->at < s->end && letter == 'z' && *s->at == '_')
        for (s->at++; s->at < s->end && isdigit((unsigned char)*s->at); s->at++)
            number = sm_min(10 * number + (*s->at - '0'), MOST_FACTORS);
    return (int)sm_min(letter - 'i' + number, MOST_FACTORS);
}

/* A dimension may be the product of several factors, which then stay whole. */
static bool read_dimension(rule_reader *r, int64_t size, bool of_result)
{
    const int first = read_name(r);
    if (first < 0)
        return false;
    factor *f = &r->factors[first];
    for (int further; (further = read_name(r)) >= 0;)
        f->is_whole = r->factors[further].is_whole = true;
    f->is_whole |= f->latest_value == r->value_count || (f->latest_value && f->size != size);
    f->latest_value = r->value_count;
    f->size = size;
    ++*(of_result ? &f->in_results : &f->in_operands);
    SM_PUSH(r->s.arena, r->dims, first);
    return true;
}

static bool read_values(rule_reader *r, bool of_results)
{
    const sm_custom_call *call = r->call;
    bool fits = sm_scan_accept(&r->s, "(");
    for (int i = 0; fits && i < (of_results ? call->result_count : call->operands.count); i++) {
        const sm_shape *shape = of_results ? &call->shapes[i] : &call->operands.at[i]->shape;
        r->value_count++;
        fits = (!i || sm_scan_accept(&r->s, ",")) && sm_scan_accept(&r->s, "[");
        for (int d = 0; fits && d < shape->rank; d++)
            fits =
                (!d || sm_scan_accept(&r->s, ",")) && read_dimension(r, shape->dim[d], of_results);
        fits = fits && sm_scan_accept(&r->s, "]");
    }
    return fits && sm_scan_accept(&r->s, ")");
}

/* Reads lists such as reduction={k} and need_replication={j}. A factor in any list but the first
 * stays whole. */
static bool read_kinds(rule_reader *r)
{
    for (sm_bytes kind; (kind = sm_scan_word(&r->s, "")).size;) {
        if (!sm_scan_accept(&r->s, "=") || !sm_scan_accept(&r->s, "{"))
            return false;
        for (int name; (name = read_name(r)) >= 0; sm_scan_accept(&r->s, ",")) {
            factor *f = &r->factors[name];
            *(sm_bytes_equal(kind, "reduction") ? &f->is_summed : &f->is_whole) = true;
        }
        if (!sm_scan_accept(&r->s, "}"))
            return false;
    }
    return true;
}

static bool read_rule(rule_reader *r)
{
    sm_bytes sizes;
    sm_error ignored;
    sm_scan_accept(&r->s, "#sdy.op_sharding_rule");
    return sm_scan_accept(&r->s, "<") && read_values(r, false) && sm_scan_accept(&r->s, "->") &&
           read_values(r, true) &&
           (sm_scan_peek(&r->s) != '{' || sm_scan_balanced(&r->s, &sizes, &ignored) == SM_OK) &&
           read_kinds(r);
}

static bool can_split(const rule_reader *r, const factor *f)
{
    bool sums = true;
    for (int i = 0; i < r->call->result_count; i++)
        sums &= r->call->shapes[i].type != SM_F8E8M0FNU;
    return !f->is_whole && f->in_operands && f < r->factors + MOST_FACTORS &&
           (f->is_summed ? sums && !f->in_results : f->in_results == r->call->result_count);
}

sm_status sm_read_call_rule(const sm_emitter *e, const sm_custom_call *call, sm_attr out[2],
                            sm_error *err)
{
    sm_arena *arena = e->graph->arena;
    rule_reader r = {.s = sm_scan(arena, NULL, call->sharding_rule), .call = call};
    if (!read_rule(&r))
        return sm_fail_at(
            err, SM_BAD_INPUT, e->origin,
            "the sharding rule of %s should name each dimension of its %d operands and "
            "%d results, as in ([i, j])->([i, j]) {i=8, j=4}",
            call->target, call->operands.count, call->result_count);
    for (int k = 0; k < r.dims.count; k++)
        if (!can_split(&r, &r.factors[r.dims.at[k]]))
            r.dims.at[k] = -1;
    SM_LIST(int64_t) summed = {0};
    for (int f = 0; f < MOST_FACTORS; f++)
        if (r.factors[f].is_summed)
            SM_PUSH(arena, summed, f);
    out[0] = (sm_attr){SM_ATTR_DIMENSIONS, {r.dims.at, r.dims.count}};
    out[1] = (sm_attr){SM_ATTR_COLLAPSED_DIMS, {summed.at, summed.count}};
    return SM_OK;
}
