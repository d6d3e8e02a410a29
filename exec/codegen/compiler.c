/* Collects a program's functions, and finds each in this process, in the cache, or by compiling. */
#include "exec/codegen/compiler.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/map.h"
#include "exec/codegen/jit/cache.h"
#include "exec/codegen/jit/linker.h"

/* What a function must save in one run of its program. Compiling takes some milliseconds, so it
 * pays within a few hundred steps even with an empty cache. */
static const double least_saving_ns = 15e3;

/* A program that takes less than this to interpret is not worth loading LLVM for. */
static const double least_program_ns = 300e3;

/* How long to wait for a function that another process is compiling, which may have been
 * stopped. */
static const int64_t patience_ns = 5000000000;

/* Each thread that compiles takes tens of MiB. */
enum { MOST_THREADS = 3 };

/* For a loop that ends when its data says so. An outermost one may well be the whole program. */
enum { GUESSED_TRIPS = 2000, GUESSED_INNER_TRIPS = 16 };

typedef struct {
    sm_compiled *compiled;
    sm_code_module module;
    const sm_node *node;
    sm_code_key key;
    sm_linked **linked;
} pending_function;

struct sm_compiler {
    sm_arena *arena, *batch; /* the second holds what is pending */
    sm_compile_mode mode;
    sm_map by_text, exempt;
    SM_LIST(pending_function) pending;
};

/* What pays */

double sm_expected_trips(const sm_node *loop)
{
    if (sm_attr_present(loop, SM_ATTR_TRIP_COUNT))
        return (double)sm_attr_int(loop, SM_ATTR_TRIP_COUNT);
    for (const sm_node *outer = loop->parent->owner; outer; outer = outer->parent->owner)
        if (outer->op == SM_OP_WHILE)
            return GUESSED_INNER_TRIPS;
    return GUESSED_TRIPS;
}

/* About 40 ns for each kernel, and a quarter of one for each element that an op reads or writes.
 * The interpreter of nests is far slower. */
static double interpreted_ns(const sm_region *region)
{
    double total = 0;
    for (int i = 0; i < region->nodes.count; i++) {
        const sm_node *node = region->nodes.at[i];
        double elements = 0, inside = 0;
        for (int j = 0; j < node->operand_count + node->result_count; j++) {
            const sm_shape *shape = j < node->operand_count
                                        ? &node->operands[j]->shape
                                        : &node->results[j - node->operand_count]->shape;
            if (sm_shape_is_static(shape) && (double)sm_shape_elements(shape) > elements)
                elements = (double)sm_shape_elements(shape);
        }
        const double each = node->op == SM_OP_NEST ? 5 : 0.25;
        for (int j = 0; j < node->region_count; j++)
            inside += sm_op_is_control(node->op) ? interpreted_ns(node->regions[j])
                                                 : each * elements * node->regions[j]->nodes.count;
        if (node->op == SM_OP_WHILE)
            inside *= sm_expected_trips(node);
        total += 40 + 0.25 * elements + inside;
    }
    return total;
}

sm_compile_mode sm_compile_mode_for(const sm_cpu *cpu, const sm_graph *program)
{
    const bool is_short =
        cpu->compile == SM_COMPILE_AUTO && interpreted_ns(program->body) < least_program_ns;
    return is_short || cpu->isa == SM_ISA_PORTABLE ? SM_COMPILE_NEVER : cpu->compile;
}

bool sm_compiler_pays(const sm_compiler *compiler, const sm_node *node, double nanoseconds)
{
    if (!compiler || sm_map_get(&compiler->exempt, (const void *)&node, sizeof(sm_node *)))
        return false;
    for (const sm_region *region = node->parent; region && region->owner;
         region = region->owner->parent)
        if (region->owner->op == SM_OP_WHILE)
            nanoseconds *= sm_expected_trips(region->owner);
    return compiler->mode == SM_COMPILE_ALWAYS || nanoseconds >= least_saving_ns;
}

void sm_compiler_exempt(sm_compiler *compiler, const sm_node *node)
{
    *sm_map_slot(&compiler->exempt, (const void *)&node, sizeof(sm_node *)) = compiler;
}

/* Collecting */

static void start_batch(sm_compiler *compiler)
{
    *compiler = (sm_compiler){
        .arena = compiler->arena, .batch = sm_arena_child(compiler->arena), .mode = compiler->mode};
    compiler->by_text.arena = compiler->exempt.arena = compiler->batch;
}

sm_compiler *sm_compiler_create(sm_arena *arena, sm_compile_mode mode)
{
    if (mode == SM_COMPILE_NEVER)
        return NULL;
    sm_compiler *compiler = SM_NEW(arena, sm_compiler, 1);
    *compiler = (sm_compiler){.arena = arena, .mode = mode};
    start_batch(compiler);
    return compiler;
}

static void release(void *place)
{
    sm_linked *linked = *(sm_linked **)place;
    if (linked)
        sm_linked_release(linked);
}

const sm_compiled *sm_compiler_add(sm_compiler *compiler, sm_code *code, const sm_node *node)
{
    const sm_code_module written = sm_code_finish(sm_code_arena(code), code);
    void **known = sm_map_slot(&compiler->by_text, written.text.data, written.text.size);
    if (*known)
        return *known;
    const pending_function function = {.compiled = SM_NEW(compiler->arena, sm_compiled, 1),
                                       .module = sm_code_finish(compiler->batch, code),
                                       .node = node,
                                       .linked = SM_NEW(compiler->arena, sm_linked *, 1)};
    sm_arena_defer(compiler->arena, release, (void *)function.linked);
    SM_PUSH(compiler->batch, compiler->pending, function);
    *known = function.compiled;
    return function.compiled;
}

int sm_compiler_count(const sm_compiler *compiler)
{
    return compiler ? compiler->pending.count : 0;
}

void sm_compiler_print(FILE *stream, const sm_compiler *compiler)
{
    for (int i = 0; i < sm_compiler_count(compiler); i++) {
        const pending_function *function = &compiler->pending.at[i];
        fprintf(stream, "; %s %s, for %s\n%s\n", sm_op_name(function->node->op),
                sm_origin_text(function->node->origin).text, sm_isa_name(function->module.isa),
                function->module.text.data);
    }
}

/* Compiling */

typedef struct {
    const sm_compiler *compiler;
    sm_code_target targets[SM_ISA_COUNT];
    sm_code_cache cache;
    bool waits; /* for functions that other processes have claimed; otherwise they are skipped */
    int64_t deadline;
    atomic_int next;
    atomic_bool failed, compiled_any;
    sm_error error;
} batch;

/* Leaves out->data NULL if another process is at work on the function and the batch does not
 * wait. */
static sm_status obtain_object(batch *b, const pending_function *function, sm_bytes *out,
                               sm_error *err)
{
    sm_cache_claim claim;
    while (!sm_code_cache_read(&b->cache, &function->key, out)) {
        *out = (sm_bytes){0};
        const bool claimed = sm_code_cache_claim(&b->cache, &function->key, &claim);
        if (claimed && sm_code_cache_read(&b->cache, &function->key, out)) {
            sm_code_cache_settle(&claim, NULL);
            return SM_OK;
        }
        if (claimed || (b->waits && sm_nanoseconds() > b->deadline)) {
            atomic_store(&b->compiled_any, true);
            const sm_status status = sm_object_compile(
                &b->targets[function->module.isa], function->module.text, &function->key, out, err);
            if (claimed)
                sm_code_cache_settle(&claim, status == SM_OK ? out : NULL);
            return status;
        }
        if (!b->waits)
            break;
        nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
    }
    return SM_OK;
}

static sm_status obtain(batch *b, const pending_function *function, sm_error *err)
{
    if (!*function->linked)
        *function->linked = sm_linker_find(&function->key);
    if (*function->linked)
        return SM_OK;
    sm_bytes object = {0};
    SM_TRY(obtain_object(b, function, &object, err));
    if (!object.data)
        return SM_OK;
    const sm_status status = sm_linker_add(b->targets[function->module.isa].llvm, &function->key,
                                           &function->module, object, function->linked, err);
    free((void *)object.data);
    return status;
}

static void work(void *context, int64_t task, int thread)
{
    (void)task, (void)thread;
    batch *b = context;
    for (int i; (i = atomic_fetch_add(&b->next, 1)) < b->compiler->pending.count &&
                !atomic_load(&b->failed);) {
        const pending_function *function = &b->compiler->pending.at[i];
        sm_error cause;
        if (obtain(b, function, &cause) != SM_OK && !atomic_exchange(&b->failed, true))
            sm_origin_set_error(&b->error, cause.code, function->node->origin,
                                "LLVM failed on the code for this op (%s); set "
                                "SHARDMILL_COMPILE=never to interpret it",
                                cause.text);
    }
}

static int longer_first(const void *x, const void *y)
{
    const size_t a = ((const pending_function *)x)->module.text.size;
    const size_t b = ((const pending_function *)y)->module.text.size;
    return (a < b) - (a > b);
}

/* Ranks that share a cache each compile what no other has claimed, and then read the rest. */
static sm_status obtain_all(batch *b, sm_pool *pool, sm_error *err)
{
    const int tasks =
        b->compiler->pending.count < MOST_THREADS ? b->compiler->pending.count : MOST_THREADS;
    b->cache = sm_code_cache_open();
    sm_pool_run(pool, tasks, work, b);
    b->waits = true;
    b->deadline = sm_nanoseconds() + patience_ns;
    atomic_store(&b->next, 0);
    work(b, 0, 0);
    sm_code_cache_close(&b->cache);
    if (atomic_load(&b->compiled_any))
        malloc_trim(0);
    if (!atomic_load(&b->failed))
        return SM_OK;
    *err = b->error;
    return err->code;
}

sm_status sm_compiler_finish(sm_compiler *compiler, sm_pool *pool, sm_error *err)
{
    if (sm_compiler_count(compiler) == 0)
        return SM_OK;
    const sm_llvm *llvm;
    SM_TRY(sm_llvm_load(&llvm, err));
    pending_function *functions = compiler->pending.at;
    const int count = compiler->pending.count;
    qsort(functions, (size_t)count, sizeof *functions, longer_first);
    batch b = {.compiler = compiler};
    for (int i = 0; i < count; i++) {
        sm_code_target *target = &b.targets[functions[i].module.isa];
        if (!target->llvm)
            *target = sm_code_target_create(compiler->batch, llvm, functions[i].module.isa);
        functions[i].key = sm_code_key_of(target, functions[i].module.text);
    }
    SM_TRY(obtain_all(&b, pool, err));
    for (int i = 0; i < count; i++)
        functions[i].compiled->entry = sm_linked_entry(*functions[i].linked);
    sm_arena_destroy(compiler->batch);
    start_batch(compiler);
    return SM_OK;
}
