/* Exchanges as XLA's collectives carry them. All devices run one program there, so each tile is
 * padded to the longest spans of its placement, and each device sends as much as any other. */
#ifndef SM_SHARDING_PADDED_H
#define SM_SHARDING_PADDED_H

#include "sharding/exchange.h"

typedef enum {
    SM_PADDED_CROP,       /* each device has its box already */
    SM_PADDED_ALL_GATHER, /* the members of a group want the same block */
    SM_PADDED_ALL_TO_ALL,
    SM_PADDED_ALL_REDUCE, /* the members of a group want the same block */
    SM_PADDED_REDUCE_SCATTER,
    SM_PADDED_BROADCAST, /* an all-reduce of one box, to which each element's holder adds it */
    SM_PADDED_PERMUTES,  /* the rounds of sm_pack_routes */
    SM_PADDED_TWO_STEPS
} sm_padded_kind;

/* In the four collectives that work on blocks, a device cuts its tile into a grid of equal blocks,
 * and sends each member of its group the one that the member wants. It sums the blocks that it
 * gets, or joins them as a grid in the order of the members. Grids are numbered row-major. */
typedef struct {
    sm_padded_kind kind;
    double elements; /* that each device sends by the ring model; a lower bound for very many
                        permutes */
    int collectives;

    sm_ints members; /* the groups' devices, end to end */
    int group_size;
    int cut[SM_MAX_RANK], joined[SM_MAX_RANK]; /* the sizes of the two grids */
    const sm_axis *wanted;                     /* the block that each device wants */
    const sm_axis *source;                     /* BROADCAST: those that add have coordinate 1 */
    const sm_placement *via;                   /* TWO_STEPS */
} sm_padded_exchange;

/* Chooses the collectives for an exchange, by their bytes and their number. */
const sm_padded_exchange *sm_padded_exchange_of(sm_devices *devices, const sm_placement *from,
                                                const sm_placement *to);

/* Routes of which no two share a sender or a receiver. */
typedef struct {
    int64_t size[SM_MAX_RANK];  /* that their pieces are padded to */
    const sm_route **receiving; /* by device; NULL for one that gets nothing */
    bool *is_sending;           /* by device */
} sm_permute_round;

typedef SM_LIST(sm_permute_round) sm_permute_rounds;

/* Packs the routes of an exchange into rounds. The first holds those that stay on their device.
 * Gives no rounds if it would take more than `most`. */
sm_permute_rounds sm_pack_routes(sm_arena *arena, sm_devices *devices, const sm_placement *from,
                                 const sm_placement *to, int most);

#endif
