/* Dots whose sums are cut into parts, against plain sums and on several numbers of threads. */
#include "tests/support/hlo.h"

#include <math.h>

#include "base/scalar.h"
#include "exec/kernels/product/deep_dot.h"
#include "exec/kernels/product/dot.h"

typedef struct {
    sm_type type;
    int batch, rows, outer, inner, columns; /* the depth is outer x inner */
} dot_case;

static char *drawn(sm_arena *arena, const sm_shape *shape, uint64_t seed)
{
    const int size = sm_type_size(shape->type);
    char *data = sm_alloc(arena, (size_t)sm_shape_bytes(shape), 1);
    for (int64_t i = 0; i < sm_shape_elements(shape); i++)
        sm_scalar_set_real(shape->type, data + i * size,
                           (double)fixture_draw(&seed, 2001) / 1000 - 1);
    return data;
}

static const sm_node *node_of(sm_arena *arena, const dot_case *c)
{
    const char *type = sm_type_name(c->type);
    const char *text =
        sm_format(arena,
                  "e { a = %s[%d,%d,%d,%d] parameter(0) b = %s[%d,%d,%d,%d] parameter(1)"
                  " r = %s[%d,%d,%d] dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={0},"
                  " lhs_contracting_dims={2,3}, rhs_contracting_dims={1,2} }",
                  type, c->batch, c->rows, c->outer, c->inner, type, c->batch, c->outer, c->inner,
                  c->columns, type, c->batch, c->rows, c->columns);
    return hlo_graph(arena, text)->body->results.at[0]->node;
}

static bool is_cut(sm_arena *arena, const sm_node *node, const sm_cpu *cpu)
{
    sm_view views[3];
    for (int i = 0; i < 3; i++) {
        const sm_shape *shape = i < 2 ? &node->operands[i]->shape : &node->results[0]->shape;
        const sm_box box = sm_box_whole(shape);
        views[i] = sm_view_dense(shape->type, &box, NULL);
    }
    const sm_call call = {node, views, &views[2], cpu};
    const sm_gemm gemm = sm_dot_gemm(&call, &views[0].box, 0);
    const sm_gemm_engine engine = sm_gemm_engine_create(&call, &gemm);
    sm_gemm_plan plan;
    sm_gemm_make_plan(&engine, &gemm, &plan);
    return sm_deep_dot_create(arena, &call, &plan) != NULL;
}

static void expect_sums(const dot_case *c, const char *a, const char *b, const char *result)
{
    const int64_t size = sm_type_size(c->type), depth = (int64_t)c->outer * c->inner;
    const double rounding = c->type == SM_F64 ? 1e-13 : c->type == SM_F32 ? 1e-5 : 1.0 / 128;
    for (int64_t line = 0; line < (int64_t)c->batch * c->rows; line++)
        for (int64_t j = 0; j < c->columns; j++) {
            double sum = 0;
            for (int64_t k = 0; k < depth; k++)
                sum += sm_scalar_real(c->type, a + (line * depth + k) * size) *
                       sm_scalar_real(c->type,
                                      b + ((line / c->rows * depth + k) * c->columns + j) * size);
            const double got = sm_scalar_real(c->type, result + (line * c->columns + j) * size);
            assert_true(fabs(got - sum) <= rounding * (fabs(sum) + (size > 2 ? 30 : 0.1)));
        }
}

static void parts_add_up_alike_on_any_threads(void **state)
{
    static const dot_case cases[] = {{SM_F32, 1, 1, 1, 1024, 1100},
                                     {SM_BF16, 1, 2, 6, 130, 200},
                                     {SM_F64, 3, 1, 8, 97, 150},
                                     {SM_F32, 1, 13, 2, 2100, 17}};
    for (const dot_case *c = cases; c < cases + SM_COUNT(cases); c++) {
        const sm_node *node = node_of(*state, c);
        const void *operands[] = {drawn(*state, &node->operands[0]->shape, 1),
                                  drawn(*state, &node->operands[1]->shape, 2)};
        void *results[2];
        for (int i = 0; i < SM_COUNT(results); i++) {
            sm_cpu cpu = sm_cpu_plain(sm_isa_best());
            assert_done(sm_pool_create(*state, 1 + 4 * i, NULL, &cpu.pool, &fixture_error));
            assert_true(is_cut(*state, node, &cpu));
            results[i] = drawn(*state, &node->results[0]->shape, 3);
            assert_done(
                sm_kernel_run_whole(*state, &cpu, node, operands, &results[i], &fixture_error));
        }
        expect_sums(c, operands[0], operands[1], results[0]);
        assert_memory_equal(results[0], results[1],
                            (size_t)sm_shape_bytes(&node->results[0]->shape));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {arena_test(parts_add_up_alike_on_any_threads)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
