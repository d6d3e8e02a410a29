/* Replica groups, turned from ids in one of four modes into lists of devices. */
#include "partition/prepare/groups.h"

#include <inttypes.h>

/* How the ids of a group mode map to devices. The groups repeat `rounds` times, and in round r, id
 * i stands for the devices i * id_step + r * round_step + (0, ..., width - 1). */
typedef struct {
    const char *what;
    int ids, id_step, rounds, round_step, width;
} numbering;

static numbering numbering_of(const sm_prepared_program *program, sm_group_mode mode)
{
    int partitions = program->partitions, replicas = program->devices->count / partitions;
    const numbering modes[] = {
        [SM_CROSS_REPLICA] = {"replica", replicas, partitions, partitions, 1, 1},
        [SM_CROSS_PARTITION] = {"partition", partitions, 1, replicas, partitions, 1},
        [SM_CROSS_REPLICA_AND_PARTITION] = {"replica", replicas, partitions, 1, 0, partitions},
        [SM_FLATTENED_IDS] = {"device", replicas * partitions, 1, 1, 0, 1},
    };
    return modes[mode];
}

static sm_status check_ids(sm_arena *arena, const sm_node *node, sm_ints ids, const numbering *n,
                           sm_error *err)
{
    bool pairs = node->op == SM_OP_COLLECTIVE_PERMUTE;
    bool *seen = SM_NEW(arena, bool, n->ids);
    for (int i = 0; i < ids.count; i++) {
        if (ids.at[i] < 0 || ids.at[i] >= n->ids)
            return sm_fail_at(err, SM_BAD_INPUT, node->origin,
                              "it names %s %" PRId64 ", but the program runs on %d", n->what,
                              ids.at[i], n->ids);
        if (pairs && i % 2 == 0)
            continue;
        if (seen[ids.at[i]])
            return sm_fail_at(err, SM_BAD_INPUT, node->origin, "it names %s %" PRId64 " twice",
                              n->what, ids.at[i]);
        seen[ids.at[i]] = true;
    }
    if (!pairs && node->op != SM_OP_COLLECTIVE_BROADCAST && ids.count != n->ids)
        return sm_fail_at(err, SM_BAD_INPUT, node->origin,
                          "its groups hold %d %ss, but the program runs on %d", ids.count, n->what,
                          n->ids);
    return SM_OK;
}

/* The groups' devices end to end. */
static sm_ints list_devices(sm_arena *arena, sm_ints ids, const numbering *n)
{
    SM_LIST(int64_t) devices = {0};
    for (int round = 0; round < n->rounds; round++)
        for (int i = 0; i < ids.count; i++)
            for (int j = 0; j < n->width; j++)
                SM_PUSH(arena, devices,
                        ids.at[i] * n->id_step + (int64_t)round * n->round_step + j);
    return (sm_ints){devices.at, devices.count};
}

static void find_sources(const sm_prepared_program *program, const sm_axis *manual, sm_ints members,
                         bool first_keeps, sm_groups *out)
{
    int64_t *source = SM_NEW(program->arena, int64_t, program->devices->count);
    for (int d = 0; d < program->devices->count; d++)
        source[d] = -1;
    for (int i = 0; i < members.count; i++)
        if (first_keeps || i % out->size)
            source[members.at[i]] = sm_axis_coord(manual, (int)members.at[i - i % out->size]);
    out->source = source;
    out->instances = manual;
}

static void find_positions(const sm_prepared_program *program, sm_arena *temporary,
                           const sm_axis *manual, sm_ints members, sm_groups *out)
{
    int32_t *position = SM_NEW(temporary, int32_t, members.count);
    int32_t *brought = SM_NEW(temporary, int32_t, out->size);
    int64_t *kind = SM_NEW(temporary, int64_t, members.count);
    sm_map kinds = {.arena = temporary};
    for (int first = 0; first < members.count; first += out->size) {
        for (int i = 0; i < out->size; i++)
            brought[i] = sm_axis_coord(manual, (int)members.at[first + i]);
        void **slot = sm_map_slot(&kinds, brought, (size_t)out->size * sizeof *brought);
        for (int i = 0; i < out->size; i++) {
            position[members.at[first + i]] = i;
            kind[members.at[first + i]] = (intptr_t)slot;
        }
    }
    out->position = sm_axis_from(program->devices, position);
    out->instances = sm_axis_from_keys(program->devices, kind);
}

static sm_ints all_ids(sm_arena *arena, int count)
{
    int64_t *ids = SM_NEW(arena, int64_t, count);
    for (int i = 0; i < count; i++)
        ids[i] = i;
    return (sm_ints){ids, count};
}

static sm_status find_groups(const sm_prepared_program *program, sm_arena *temporary,
                             const sm_node *node, sm_groups *out, sm_error *err)
{
    numbering n = numbering_of(program, (sm_group_mode)sm_attr_int(node, SM_ATTR_GROUP_MODE));
    bool pairs = node->op == SM_OP_COLLECTIVE_PERMUTE;
    sm_ints ids = sm_attr_list(node, SM_ATTR_GROUPS);
    int size = pairs ? 2 : (int)sm_attr_int(node, SM_ATTR_GROUP_SIZE);
    if (!ids.count && !pairs) {
        ids = all_ids(temporary, n.ids);
        size = n.ids;
    }
    SM_TRY(check_ids(temporary, node, ids, &n, err));
    *out = (sm_groups){.size = size * n.width};
    sm_ints members = list_devices(temporary, ids, &n);
    const sm_axis *manual = program->manual[node->operands[0]->id];
    for (int i = 1; i < node->operand_count; i++)
        manual = sm_axis_join(program->devices, manual, program->manual[node->operands[i]->id]);
    if (node->op == SM_OP_RAGGED_ALL_TO_ALL)
        out->members = (sm_ints){SM_COPY(program->arena, members.at, members.count), members.count};
    if (pairs || node->op == SM_OP_COLLECTIVE_BROADCAST)
        find_sources(program, manual, members, !pairs, out);
    else
        find_positions(program, temporary, manual, members, out);
    return SM_OK;
}

sm_status sm_groups_of(const sm_prepared_program *program, const sm_node *node, sm_groups *out,
                       sm_error *err)
{
    sm_arena *temporary = sm_arena_child(program->arena);
    sm_status status = find_groups(program, temporary, node, out, err);
    sm_arena_destroy(temporary);
    return status;
}

const sm_axis *sm_id_axis(const sm_prepared_program *program, sm_op op)
{
    sm_devices *devices = program->devices;
    for (int d = 0; d < devices->count; d++)
        devices->scratch[d] =
            op == SM_OP_REPLICA_ID ? d / program->partitions : d % program->partitions;
    return sm_axis_from(devices, devices->scratch);
}
