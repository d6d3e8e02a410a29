/* How long an exchange takes on the links that its devices cross. */
#ifndef SM_PARTITION_COST_LINKS_H
#define SM_PARTITION_COST_LINKS_H

#include "partition/cost/machine.h"
#include "sharding/exchange.h"

typedef struct {
    double latency_seconds, transfer_seconds;
    double network_share; /* of their sum */
} sm_link_cost;

/* The cost of one run of an EXCHANGE or SETTLE. Devices fill one domain after another, and lie on a
 * torus in row-major order. */
sm_link_cost sm_exchange_link_cost(sm_arena *scratch, const sm_plan *plan, const sm_node *node,
                                   const sm_machine *machine);

/* The cost of one run of a routed op, as an all-to-all of its usual bytes. */
sm_link_cost sm_routed_link_cost(sm_arena *scratch, const sm_plan *plan, const sm_node *node,
                                 const sm_machine *machine);

/* The cost of an exchange among `members` of `devices` devices, with the transfer time of one
 * byte that each sends. */
sm_link_cost sm_group_link_cost(sm_arena *scratch, const sm_machine *machine, int devices,
                                sm_ints members, sm_pattern pattern);

#endif
