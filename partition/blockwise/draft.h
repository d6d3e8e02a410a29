/* A BLOCKWISE node while the users of scores are added to it. */
#ifndef SM_PARTITION_BLOCKWISE_DRAFT_H
#define SM_PARTITION_BLOCKWISE_DRAFT_H

#include "partition/blockwise/scores.h"

/* The block value that stands for a value of the graph. */
typedef struct {
    sm_labelled source;
    int value;
} sm_block_image;

typedef struct {
    sm_blocker *blocker;
    const sm_scores *scores;
    int number;       /* sm_score_facts.follows has it for the values that depend on the draft */
    sm_blockwise *op; /* its tensors are only the operands so far, and it has no steps */
    SM_LIST(sm_block_image) images;
    SM_LIST(const sm_score_user *) users; /* one for each result */
} sm_block_draft;

sm_block_draft sm_block_draft_start(sm_blocker *b, const sm_scores *scores);

/* Makes the user's result one of the draft's. Gives false, and changes nothing, if it needs a value
 * that can be computed only after the draft. */
bool sm_block_draft_add(sm_block_draft *draft, const sm_score_user *user);

/* The type in which a draft gives a result. */
sm_type sm_block_result_type(const sm_block_draft *draft, int result);

/* Fills in the op's steps and buffers. The fusions go in `holder`, which is in no graph. */
void sm_arrange_block_steps(sm_arena *temporary, const sm_emitter *holder, sm_blockwise *op);

#endif
