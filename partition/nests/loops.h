/* Finds the loops of a group of nodes, and whether one nest of loops can compute them all. */
#ifndef SM_PARTITION_NESTS_LOOPS_H
#define SM_PARTITION_NESTS_LOOPS_H

#include "partition/nests/factors.h"

enum { SM_MAX_NEST_LOOPS = 12, SM_MAX_NEST_MEMBERS = 256 };

typedef enum {
    SM_MEMBER_INNER,    /* only the nest uses it */
    SM_MEMBER_REPEATED, /* the node also stays outside, for its other users */
    SM_MEMBER_STORED    /* it gives results of the nest */
} sm_member_role;

typedef struct {
    sm_node *node;
    sm_member_role role;
    sm_nest_factors factors;
    int loop[SM_MAX_NEST_FACTORS]; /* for each factor: its loop, or SM_UNROLLED */
} sm_member;

/* The nodes of a nest, with each one's users before it. */
typedef struct {
    sm_member *members;
    int count;
    int *numbers;  /* by node id: 1 + its position in `members`, or 0 */
    bool any_size; /* ignores the limits that only protect speed */
} sm_nest_group;

/* The member that computes an operand of a member, or NULL if the operand is read from memory. */
sm_member *sm_member_behind(const sm_nest_group *group, const sm_node *user, int operand);

/* Whether the group suits a nest. Its loops must form a tree, so that no member is computed again
 * for a loop that it does not depend on. */
bool sm_has_loops(sm_arena *arena, const sm_nest_group *group);

/* The same, and sets each member's loops. */
bool sm_assign_loops(sm_arena *arena, const sm_nest_group *group);

#endif
