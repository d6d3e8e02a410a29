/* Reads the tree of ops, and finds the value that each operand names. */
#include "formats/bytecode/module.h"

#include "base/limits.h"

enum {
    HAS_ATTRIBUTES = 1,
    HAS_RESULTS = 2,
    HAS_OPERANDS = 4,
    HAS_SUCCESSORS = 8,
    HAS_REGIONS = 16,
    HAS_USE_ORDERS = 32,
    HAS_PROPERTIES = 64
};

/* An operand is an index into the values of the regions around it, outermost first. A region has
 * room there for all its own values from its start, so a nested region's come after them. */
typedef SM_LIST(sm_bytecode_value *) value_table;

typedef struct {
    value_table *table;
    int next, end; /* of this region's values in the table */
    int depth;
} region_scope;

static void read_region(sm_bytecode_cursor *c, value_table *table, int depth,
                        sm_bytecode_region *region);

static void define_values(sm_bytecode_cursor *c, region_scope *scope, sm_bytecode_value *values,
                          int count)
{
    if (count > scope->end - scope->next)
        sm_bytecode_fail_damaged(c, "a region has more values than it declares");
    for (int i = 0; i < count && scope->next < scope->end; i++)
        scope->table->at[scope->next++] = &values[i];
}

/* The order of each value's uses matters only to MLIR's own passes. */
static void skip_use_orders(sm_bytecode_cursor *c, int value_count)
{
    for (int orders = value_count > 1 ? sm_bytecode_count(c) : 1; orders > 0; orders--) {
        if (value_count > 1)
            sm_bytecode_unsigned(c);
        for (int i = sm_bytecode_check_count(c, sm_bytecode_flagged(c, &(bool){0})); i > 0; i--)
            sm_bytecode_unsigned(c);
    }
}

static void read_properties(sm_bytecode_cursor *c, sm_bytecode_op *op)
{
    uint64_t index = sm_bytecode_unsigned(c);
    if (sm_bytecode_check_index(c, index, c->module->properties.count))
        op->properties = c->module->properties.at[index];
}

static void read_results(sm_bytecode_cursor *c, sm_bytecode_op *op)
{
    op->result_count = sm_bytecode_count(c);
    op->results = SM_NEW(c->module->arena, sm_bytecode_value, op->result_count);
    for (int i = 0; i < op->result_count; i++)
        op->results[i].type = sm_bytecode_type(c);
}

static void read_operands(sm_bytecode_cursor *c, const value_table *table, sm_bytecode_op *op)
{
    op->operand_count = sm_bytecode_count(c);
    op->operands = SM_NEW(c->module->arena, sm_bytecode_value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++) {
        uint64_t index = sm_bytecode_unsigned(c);
        op->operands[i] = index < (uint64_t)table->count ? table->at[index] : NULL;
        if (!op->operands[i])
            sm_bytecode_fail_damaged(c, "a value is used before it is defined");
    }
}

/* Regions that use no outer value lie in a section of their own, and have their own table. */
static void read_regions(sm_bytecode_cursor *c, const region_scope *scope, sm_bytecode_op *op)
{
    bool is_isolated;
    op->region_count = sm_bytecode_check_count(c, sm_bytecode_flagged(c, &is_isolated));
    op->regions = SM_NEW(c->module->arena, sm_bytecode_region, op->region_count);
    sm_bytecode_cursor section = is_isolated ? sm_bytecode_section(c, &(int){0}) : *c;
    value_table own = {0};
    for (int i = 0; i < op->region_count; i++)
        read_region(is_isolated ? &section : c, is_isolated ? &own : scope->table, scope->depth + 1,
                    &op->regions[i]);
}

static void read_op(sm_bytecode_cursor *c, region_scope *scope, sm_bytecode_op *op)
{
    uint64_t name = sm_bytecode_unsigned(c);
    if (!sm_bytecode_check_index(c, name, c->module->op_names.count))
        return;
    op->name = &c->module->op_names.at[name];
    int parts = sm_bytecode_byte(c);
    op->location = sm_bytecode_attribute(c);
    if (parts & HAS_ATTRIBUTES)
        op->attributes = sm_bytecode_attribute(c);
    if (parts & HAS_PROPERTIES)
        read_properties(c, op);
    if (parts & HAS_RESULTS)
        read_results(c, op);
    if (parts & HAS_OPERANDS)
        read_operands(c, scope->table, op);
    if (parts & HAS_SUCCESSORS)
        sm_bytecode_fail_damaged(c, "an op jumps to another block");
    if (parts & HAS_USE_ORDERS)
        skip_use_orders(c, op->result_count);
    if (parts & HAS_REGIONS)
        read_regions(c, scope, op);
    define_values(c, scope, op->results, op->result_count);
}

static void read_arguments(sm_bytecode_cursor *c, region_scope *scope, sm_bytecode_region *region)
{
    region->argument_count = sm_bytecode_count(c);
    region->arguments = SM_NEW(c->module->arena, sm_bytecode_value, region->argument_count);
    for (int i = 0; i < region->argument_count; i++) {
        bool has_location;
        region->arguments[i].type = sm_bytecode_type_at(c, sm_bytecode_flagged(c, &has_location));
        region->arguments[i].location = has_location ? sm_bytecode_attribute(c) : NULL;
    }
    define_values(c, scope, region->arguments, region->argument_count);
    if (sm_bytecode_byte(c))
        skip_use_orders(c, region->argument_count);
}

static void read_block(sm_bytecode_cursor *c, region_scope *scope, sm_bytecode_region *region)
{
    bool has_arguments;
    int op_count = sm_bytecode_check_count(c, sm_bytecode_flagged(c, &has_arguments));
    if (has_arguments)
        read_arguments(c, scope, region);
    SM_LIST(sm_bytecode_op) ops = {0};
    for (int i = 0; i < op_count && c->module->status == SM_OK; i++) {
        SM_PUSH(c->module->arena, ops, (sm_bytecode_op){0});
        read_op(c, scope, &ops.at[i]);
    }
    region->ops = ops.at;
    region->op_count = ops.count;
}

static void read_region(sm_bytecode_cursor *c, value_table *table, int depth,
                        sm_bytecode_region *region)
{
    uint64_t block_count = sm_bytecode_unsigned(c);
    if (block_count > 1)
        sm_bytecode_fail(c, SM_UNSUPPORTED, "a region can have only one block");
    if (depth > SM_MAX_NESTING)
        sm_bytecode_fail(c, SM_UNSUPPORTED, "regions nest more than %d deep", SM_MAX_NESTING);
    if (!block_count || c->module->status != SM_OK)
        return;
    int first = table->count;
    for (int count = sm_bytecode_count(c); count > 0; count--)
        SM_PUSH(c->module->arena, *table, NULL);
    region_scope scope = {table, first, table->count, depth};
    read_block(c, &scope, region);
    if (scope.next != scope.end)
        sm_bytecode_fail_damaged(c, "a region has fewer values than it declares");
    table->count = first;
}

void sm_bytecode_read_ops(sm_bytecode_cursor *c)
{
    read_block(c, &(region_scope){.table = &(value_table){0}}, &c->module->top);
}
