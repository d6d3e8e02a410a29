/* Random convolutions, and their definition. */
#include <math.h>

#include "base/scalar.h"
#include "tests/support/products.h"

enum { MAX_SPATIAL = 3, MAX_RANK = 2 + MAX_SPATIAL };
enum { STRIDE, LOW, HIGH, BASE_DILATION, DILATION, REVERSAL, WINDOW_ATTR_COUNT };

static const sm_attr_key window_keys[] = {SM_ATTR_STRIDES,          SM_ATTR_PAD_LOW,
                                          SM_ATTR_PAD_HIGH,         SM_ATTR_BASE_DILATIONS,
                                          SM_ATTR_WINDOW_DILATIONS, SM_ATTR_WINDOW_REVERSAL};
static const sm_attr_key label_keys[] = {SM_ATTR_INPUT_DIMS, SM_ATTR_KERNEL_DIMS,
                                         SM_ATTR_OUTPUT_DIMS};

/* Sizes and spans of the input, kernel and result, in the order of their labels. */
typedef struct {
    int rank;
    int64_t size[3][MAX_RANK];
    sm_span span[3][MAX_RANK];
    int64_t window[WINDOW_ATTR_COUNT][MAX_SPATIAL];
} geometry;

static int64_t often_one(product_case *c, int64_t most)
{
    return product_draw(c, 0, 1) ? 1 : product_draw(c, 1, most);
}

/* A `plain` dimension has three taps, and no stride or dilation. */
static void draw_spatial(product_case *c, geometry *g, int d, int64_t longest, bool plain)
{
    int64_t most = plain ? 1 : 4;
    int64_t stride = often_one(c, most), base = often_one(c, most), dilation = often_one(c, most);
    int64_t size = product_draw(c, 1, longest), dilated = (size - 1) * base + 1;
    int64_t taps = plain ? 3 : product_draw(c, 1, product_draw(c, 0, 5) ? 3 : sm_min(longest, 20));
    int64_t reach = (taps - 1) * dilation + 1, low = product_draw(c, -1, 3);
    int64_t high = sm_max(product_draw(c, -1, 3), reach - low - dilated);
    const int64_t window[] = {stride, low, high, base, dilation, product_draw(c, 0, 3) == 0};
    for (int i = 0; i < WINDOW_ATTR_COUNT; i++)
        g->window[i][d - 2] = window[i];
    g->size[0][d] = size;
    g->size[1][d] = taps;
    g->size[2][d] = (low + dilated + high - reach) / stride + 1;
    g->span[1][d] = product_part(c, taps);
    sm_span positions = g->span[2][d] = product_part(c, g->size[2][d]);
    int64_t first = sm_clamp(sm_ceil_div(positions.start * stride - low, base), 0, size);
    int64_t last = sm_floor_div((positions.stop - 1) * stride - low + reach - 1, base);
    g->span[0][d] = (sm_span){first, sm_clamp(last + 1, first, size)};
}

/* The input's span of a dimension that has a share of `size` for each group in use. */
static sm_span over_groups(sm_span share, int64_t size, sm_span groups)
{
    return (sm_span){groups.start * size + share.start, (groups.stop - 1) * size + share.stop};
}

static void draw_features(product_case *c, geometry *g, int64_t groups, int64_t inputs,
                          int64_t outputs)
{
    int64_t batch = often_one(c, 4);
    bool in_batch = product_draw(c, 0, 2) == 0;
    product_set_attr(c, in_batch ? SM_ATTR_BATCH_GROUPS : SM_ATTR_FEATURE_GROUPS, &groups, 1);
    g->size[0][0] = g->size[2][0] = batch;
    g->size[0][1] = g->size[1][1] = inputs;
    g->size[1][0] = g->size[2][1] = outputs * groups;
    g->span[0][0] = g->span[2][0] = product_part(c, batch);
    g->span[0][1] = g->span[1][1] = product_part(c, inputs);
    sm_span features = g->span[1][0] = g->span[2][1] = product_part(c, outputs * groups);
    sm_span used = {features.start / outputs, sm_ceil_div(features.stop, outputs)};
    int d = in_batch ? 0 : 1;
    g->span[0][d] = over_groups(g->span[0][d], g->size[0][d], used);
    g->size[0][d] *= groups;
}

typedef enum { ANY_ORDER, FEATURES_LAST, SPATIAL_LAST } dimension_order;

static void build(product_case *c, const geometry *g, dimension_order order)
{
    for (int i = 0; i < WINDOW_ATTR_COUNT; i++)
        product_set_attr(c, window_keys[i], g->window[i], g->rank - 2);
    sm_shape shapes[3];
    for (int side = 0; side < 3; side++) {
        int64_t labels[MAX_RANK];
        product_shuffle(c, labels, g->rank);
        sm_box box = {.rank = g->rank};
        shapes[side] = (sm_shape){.type = c->type[side], .rank = g->rank};
        for (int i = 0; i < g->rank; i++) {
            if (order == SPATIAL_LAST)
                labels[i] = i;
            else if (order == FEATURES_LAST)
                labels[i] = side == 1 ? (i < 2 ? g->rank - 1 - i : i - 2)
                                      : (i == 1 ? g->rank - 1 : sm_max(i - 1, 0));
            shapes[side].dim[labels[i]] = g->size[side][i];
            box.span[labels[i]] = g->span[side][i];
        }
        product_set_attr(c, label_keys[side], labels, g->rank);
        if (side < 2)
            c->operands[side] = product_operand(c, c->type[side], &box);
        else
            c->result = product_result(c, &box);
    }
    product_build(c, SM_OP_CONVOLUTION, shapes, 2, &shapes[2]);
}

void make_convolution(product_case *c)
{
    static const int64_t longest[] = {0, 60, 9, 3};
    int spatial = (int)product_draw(c, 0, MAX_SPATIAL);
    geometry g = {.rank = 2 + spatial};
    int64_t groups = often_one(c, 20), most = groups > 3 ? 3 : 40 / groups;
    int64_t inputs = often_one(c, most), outputs = often_one(c, most);
    draw_features(c, &g, groups, inputs, outputs);
    for (int d = 2; d < g.rank; d++)
        draw_spatial(c, &g, d, longest[spatial], false);
    build(c, &g, product_draw(c, 0, 1) ? FEATURES_LAST : ANY_ORDER);
}

void make_image_convolution(product_case *c)
{
    geometry g = {.rank = 4};
    int64_t inputs = product_draw(c, 16, 22),
            outputs = product_draw(c, 16, often_one(c, 6) * 16 + 3);
    c->row_major = true;
    draw_features(c, &g, 1, inputs, outputs);
    for (int d = 2; d < g.rank; d++)
        draw_spatial(c, &g, d, 9, true);
    build(c, &g, FEATURES_LAST);

    const sm_view *input = &c->operands[0];
    if (input->data && product_draw(c, 0, 3) == 0)
        sm_scalar_set_real(input->type, input->data, INFINITY);
}

/* As for the gradient of a kernel, the window is about as long as the input. */
static void draw_long_window(product_case *c, geometry *g, int d, int64_t longest)
{
    int64_t stride = often_one(c, 2), dilation = often_one(c, 2),
            taps = product_draw(c, 8, longest);
    int64_t positions = product_draw(c, 1, 5), low = product_draw(c, -1, 4);
    int64_t high = product_draw(c, -1, 3), reversed = product_draw(c, 0, 7) == 0;
    const int64_t window[] = {stride, low, high, 1, dilation, reversed};
    for (int i = 0; i < WINDOW_ATTR_COUNT; i++)
        g->window[i][d - 2] = window[i];
    g->size[0][d] = (positions - 1) * stride + (taps - 1) * dilation + 1 - low - high;
    g->size[1][d] = taps;
    g->size[2][d] = positions;
    for (int side = 0; side < 3; side++)
        g->span[side][d] = side ? product_part(c, g->size[side][d]) : (sm_span){0, g->size[0][d]};
}

void make_long_convolution(product_case *c)
{
    geometry g = {.rank = 2 + (int)product_draw(c, 1, 2)};
    int64_t groups = often_one(c, 5);
    draw_features(c, &g, groups, often_one(c, 3), often_one(c, 20 / groups));
    for (int d = 2; d < g.rank; d++)
        draw_long_window(c, &g, d, 24);
    build(c, &g, product_draw(c, 0, 1) ? FEATURES_LAST : ANY_ORDER);
}

/* Some cases are large enough for several strips, and some have an infinity in a corner. */
void make_depthwise_convolution(product_case *c)
{
    geometry g = {.rank = 2 + (int)sm_min(product_draw(c, 1, 4), 2)};
    const int64_t longest = product_draw(c, 0, 5) ? 14 : 70;
    c->row_major = true;
    draw_features(c, &g, product_draw(c, 2, 5), often_one(c, 3), often_one(c, 2));
    for (int d = 2; d < g.rank; d++) {
        if (c->attrs[0].key == SM_ATTR_BATCH_GROUPS)
            draw_long_window(c, &g, d, longest);
        else
            draw_spatial(c, &g, d, longest, false);
    }
    build(c, &g, SPATIAL_LAST);
    const sm_view *operand = &c->operands[product_draw(c, 0, 1)];
    if (operand->data && product_draw(c, 0, 3) == 0)
        sm_scalar_set_real(operand->type, operand->data, INFINITY);
}

product_sum convolution_element(const product_case *c, const int64_t *index)
{
    const sm_node *node = &c->node;
    const int64_t *in = sm_attr_list(node, label_keys[0]).at;
    const int64_t *kernel = sm_attr_list(node, label_keys[1]).at;
    const int64_t *out = sm_attr_list(node, label_keys[2]).at;
    const int64_t *window[WINDOW_ATTR_COUNT];
    for (int i = 0; i < WINDOW_ATTR_COUNT; i++)
        window[i] = sm_attr_list(node, window_keys[i]).at;
    const int64_t *kernel_size = node->operands[1]->shape.dim;
    int64_t feature = index[out[1]], features = kernel_size[kernel[0]];
    int64_t feature_group = feature / (features / sm_attr_int(node, SM_ATTR_FEATURE_GROUPS));
    int64_t batch_group = feature / (features / sm_attr_int(node, SM_ATTR_BATCH_GROUPS));

    sm_box terms = c->operands[1].box;
    terms.span[kernel[0]] = (sm_span){feature, feature + 1};
    product_sum sum = {0};
    int64_t left[SM_MAX_RANK], right[SM_MAX_RANK];
    left[in[0]] = batch_group * node->results[0]->shape.dim[out[0]] + index[out[0]];
    for (bool more = sm_box_first(&terms, right); more; more = sm_box_next(&terms, right)) {
        left[in[1]] = feature_group * kernel_size[kernel[1]] + right[kernel[1]];
        for (int s = 0, d = 2; d < terms.rank; s++, d++) {
            int64_t tap = right[kernel[d]], base = window[BASE_DILATION][s];
            if (window[REVERSAL][s])
                tap = kernel_size[kernel[d]] - 1 - tap;
            int64_t at =
                index[out[d]] * window[STRIDE][s] + tap * window[DILATION][s] - window[LOW][s];
            left[in[d]] = at % base == 0 ? at / base : -1;
        }
        product_add_term(c, &sum, left, right);
    }
    return sum;
}
