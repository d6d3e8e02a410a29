/* The device groups of a collective. */
#include "formats/groups.h"

#include <inttypes.h>

sm_status sm_groups_add(sm_arena *arena, sm_groups *groups, sm_ints group, sm_error *err)
{
    if (groups->size && group.count != groups->size)
        return sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE,
                       "groups must be of one size, but these have %" PRId64 " and %d members",
                       groups->size, group.count);
    groups->size = group.count;
    for (int i = 0; i < group.count; i++)
        SM_PUSH(arena, groups->ids, group.at[i]);
    return SM_OK;
}

static sm_status count_devices(int64_t *count, int64_t size, sm_error *err)
{
    if (size < 1 || !sm_checked_mul(*count, size, count) || *count > SM_MAX_DEVICES)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "sizes must be positive, and make at most %d devices", SM_MAX_DEVICES);
    return SM_OK;
}

/* One digit of a device's position. */
typedef struct {
    int64_t size, stride;
} digit;

/* Adds a minor digit: each of the first `*count` positions becomes `d.size` of them. */
static void add_digit(int64_t *positions, int *count, digit d)
{
    if (d.size == 1)
        return;
    for (int i = *count - 1; i >= 0; i--)
        for (int64_t j = d.size - 1; j >= 0; j--)
            positions[i * d.size + j] = positions[i] + j * d.stride;
    *count *= (int)d.size;
}

sm_status sm_groups_iota_ids(sm_arena *arena, sm_ints sizes, sm_ints permutation, sm_ints *out,
                             sm_error *err)
{
    digit *digits = SM_NEW(arena, digit, sizes.count);
    int64_t total = 1;
    for (int d = sizes.count - 1; d >= 0; d--) {
        digits[d] = (digit){sizes.at[d], total};
        SM_TRY(count_devices(&total, sizes.at[d], err));
    }
    int64_t *ids = SM_NEW(arena, int64_t, total);
    int count = 1;
    for (int i = 0; i < sizes.count; i++) {
        int64_t d = permutation.count == sizes.count ? permutation.at[i] : i;
        if ((permutation.count && permutation.count != sizes.count) || d < 0 || d >= sizes.count ||
            !digits[d].size)
            return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                           "the transposition is no permutation of %d dimensions", sizes.count);
        add_digit(ids, &count, digits[d]);
        digits[d].size = 0;
    }
    *out = (sm_ints){ids, count};
    return SM_OK;
}

sm_status sm_groups_from_iota(sm_arena *arena, int64_t count, int64_t size, sm_ints sizes,
                              sm_ints permutation, sm_groups *out, sm_error *err)
{
    sm_ints ids;
    int64_t total;
    SM_TRY(sm_groups_iota_ids(arena, sizes, permutation, &ids, err));
    if (size < 1 || !sm_checked_mul(count, size, &total) || total != ids.count)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "%d devices do not make %" PRId64 " groups of %" PRId64, ids.count, count,
                       size);
    *out = (sm_groups){{(int64_t *)ids.at, ids.count, ids.count}, size};
    return SM_OK;
}

/* The positions in a mesh of `total` devices, relative to the first, of one group's members. */
static bool member_offsets(const sm_mesh *mesh, sm_axis_refs axes, int64_t total, int64_t *offsets,
                           int *count)
{
    *count = 1;
    for (int i = 0; i < axes.count; i++) {
        sm_axis_ref ref = axes.at[i];
        int64_t whole = mesh->axes[ref.axis].size, through;
        if (ref.pre_size < 1 || ref.size < 1 || !sm_checked_mul(ref.pre_size, ref.size, &through) ||
            whole % through || *count * ref.size > total)
            return false;
        int64_t stride = whole / through;
        for (int a = ref.axis + 1; a < mesh->axis_count; a++)
            stride *= mesh->axes[a].size;
        add_digit(offsets, count, (digit){ref.size, stride});
    }
    return true;
}

/* A group starts at the lowest position that no earlier group has taken. */
static bool cover_mesh(sm_arena *arena, const sm_mesh *mesh, int64_t total, sm_ints offsets,
                       sm_groups *out)
{
    bool *taken = SM_NEW(arena, bool, total);
    *out = (sm_groups){.size = offsets.count};
    for (int64_t first = 0; first < total; first++) {
        if (taken[first])
            continue;
        for (int i = 0; i < offsets.count; i++) {
            int64_t position = first + offsets.at[i];
            if (position >= total || taken[position])
                return false;
            taken[position] = true;
            SM_PUSH(arena, out->ids,
                    mesh->device_ids.count ? mesh->device_ids.at[position] : position);
        }
    }
    return true;
}

sm_status sm_groups_along_axes(sm_arena *arena, const sm_mesh *mesh, sm_axis_refs axes,
                               sm_groups *out, sm_error *err)
{
    int64_t total = 1;
    for (int a = 0; a < mesh->axis_count; a++)
        SM_TRY(count_devices(&total, mesh->axes[a].size, err));
    if (mesh->device_ids.count && mesh->device_ids.count != total)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "the mesh has %" PRId64 " devices, but lists %d", total,
                       mesh->device_ids.count);
    int64_t *offsets = SM_NEW(arena, int64_t, total);
    int size;
    if (!member_offsets(mesh, axes, total, offsets, &size) ||
        !cover_mesh(arena, mesh, total, (sm_ints){offsets, size}, out))
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "the axes overlap or do not fit the mesh");
    return SM_OK;
}

sm_group_mode sm_groups_mode(sm_op op, bool has_channel, bool use_global_device_ids)
{
    if (use_global_device_ids)
        return SM_FLATTENED_IDS;
    if (!has_channel)
        return SM_CROSS_REPLICA;
    bool may_use_global_ids =
        op == SM_OP_ALL_REDUCE || op == SM_OP_ALL_GATHER || op == SM_OP_REDUCE_SCATTER;
    return may_use_global_ids ? SM_CROSS_REPLICA_AND_PARTITION : SM_CROSS_PARTITION;
}
