/* The work of a FUSION or a NEST on one device, as scalar terms over a few loops. Unrolled
 * dimensions are spelt out, views are reduced to strides, and equal terms are shared. */
#ifndef SM_EXEC_KERNELS_NEST_TERMS_H
#define SM_EXEC_KERNELS_NEST_TERMS_H

#include "base/map.h"
#include "exec/kernels/kernel.h"

typedef uint32_t sm_loop_set; /* a bit for each loop */

/* offset + the sum of stride * index over the loops, whose indices start at 0. */
typedef struct {
    int64_t offset, stride[SM_MAX_RANK];
} sm_affine;

typedef enum {
    SM_TERM_CONSTANT,
    SM_TERM_INDEX, /* the value of `at` */
    SM_TERM_LOAD,  /* ([offset]) the element of `stream` at `at`, plus any offset */
    SM_TERM_OP,    /* (xs...) an elementwise op */
    /* (xs..., [initial values...]) folds the xs over the loops `reduced`, by `monoid` from its
     * identity, or else by `reducer` from the initial values. Its value is the first total. */
    SM_TERM_REDUCE,
    SM_TERM_TOTAL, /* (reduce) its total number `stream` */
    /* (x, [offset]) writes where a load would read. With a monoid it combines x with what is
     * there. */
    SM_TERM_STORE
} sm_term_kind;

typedef struct sm_term sm_term;

struct sm_term {
    sm_term_kind kind;
    sm_type type;
    int id; /* its position in its list, where inputs come before their users */
    sm_term **in;
    int in_count;
    sm_loop_set loops; /* that its value, or a store's place, depends on */

    sm_op op;
    const sm_node *model; /* that has the op's attributes, or NULL */
    int stream;           /* as sm_call_view counts them */
    sm_affine at;
    sm_loop_set reduced;
    sm_monoid monoid;
    const sm_region *reducer;
    sm_loop_set apart; /* of a store: the loops whose indices never share a place */
    sm_term *total;    /* of a store: the reduction whose total it is, if that has no other user */
    /* Of an access that is one of `interleaved` whose lanes together fill a run of memory: its
     * place among them. Such stores follow each other in their list. */
    int interleaved, place;
    _Alignas(8) char constant[SM_MAX_ELEMENT_SIZE];
};

typedef SM_LIST(sm_term *) sm_term_list;

typedef struct {
    sm_arena *arena;
    int loop_count;
    int64_t length[SM_MAX_RANK]; /* a loop of length 1 is in no term's set */
    sm_term_list all, stores;
    sm_map known;
} sm_terms;

sm_term *sm_term_constant(sm_terms *terms, sm_type type, const void *element);
sm_term *sm_term_integer(sm_terms *terms, sm_type type, int64_t value);
sm_term *sm_term_index(sm_terms *terms, sm_type type, const sm_affine *at);

/* `offset` is an s32 or an s64, or NULL. An element of a literal becomes a constant. */
sm_term *sm_term_load(sm_terms *terms, const sm_call *call, int operand, const sm_affine *at,
                      sm_term *offset);
sm_term *sm_term_store(sm_terms *terms, int stream, const sm_affine *at, sm_term *offset,
                       sm_monoid monoid, sm_term *x);

/* An elementwise node, or a scalar constant. */
sm_term *sm_term_node(sm_terms *terms, const sm_node *node, sm_term *const *xs);

/* An op that has no attributes and whose result has the type of its last operand. `z` may be
 * NULL. */
sm_term *sm_term_op(sm_terms *terms, sm_op op, sm_term *x, sm_term *y, sm_term *z);
sm_term *sm_term_product(sm_terms *terms, sm_term *x, sm_term *y);
sm_term *sm_term_equal(sm_terms *terms, sm_term *x, sm_term *y);
sm_term *sm_term_convert(sm_terms *terms, sm_term *x, sm_type type);

/* Spells out a scalar function. */
void sm_term_function(sm_terms *terms, const sm_region *function, sm_term *const *parameters,
                      sm_term **results);

/* Adds a REDUCE that has the fields of `model`, and counts as depending on the loops `kept`. */
sm_term *sm_term_reduce(sm_terms *terms, const sm_term *model, sm_loop_set kept);
sm_term *sm_term_total(sm_terms *terms, sm_term *reduce, int number);

/* The set, less the loops of length 1. */
sm_loop_set sm_terms_moving(const sm_terms *terms, sm_loop_set set);
sm_loop_set sm_affine_loops(const sm_affine *at);
double sm_terms_trips(const sm_terms *terms, sm_loop_set set);

/* How many totals a REDUCE keeps. */
static inline int sm_term_total_count(const sm_term *reduce)
{
    return reduce->reducer ? reduce->in_count / 2 : 1;
}

/* The offset of a load or a store, or NULL. */
static inline sm_term *sm_term_offset(const sm_term *access)
{
    const int position = access->kind == SM_TERM_STORE;
    return access->in_count > position ? access->in[position] : NULL;
}

/* Whether the term is a real product within a dot or a convolution, which need not be rounded
 * before it is added. */
static inline bool sm_term_is_product(const sm_term *term)
{
    return term->kind == SM_TERM_OP && term->monoid == SM_SUM;
}

/* About how many vector instructions the term takes, apart from its memory accesses. */
int sm_term_cost(const sm_term *term);

/* The scalar function that an OP applies. */
const sm_region *sm_term_as_function(sm_arena *arena, const sm_term *op);

#endif
