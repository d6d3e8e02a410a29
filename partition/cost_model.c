/* A roofline for kernels, and latency plus bandwidth for collectives. */
#include "partition/cost_model.h"

#include <math.h>
#include <string.h>

/* News reaches g devices in log2(g) rounds at best. An all-reduce goes out and comes back, and an
 * exchange with no pattern is one round of direct messages. */
static double rounds(const sm_collective *collective)
{
    static const char *const spreading[] = {"all-gather", "reduce-scatter", "all-to-all",
                                            "broadcast"};
    double depth = ceil(log2(fmax(collective->group_size, 2)));
    if (!strcmp(collective->kind, "all-reduce"))
        return 2 * depth;
    for (int i = 0; i < SM_COUNT(spreading); i++)
        if (!strcmp(collective->kind, spreading[i]))
            return depth;
    return 1;
}

double sm_collective_seconds(const sm_collective *collective, const sm_machine *machine)
{
    double once = rounds(collective) * machine->link_latency_seconds +
                  (double)collective->bytes / machine->link_bytes_per_second;
    return (double)collective->count * once;
}

sm_cost sm_plan_cost(const sm_plan *plan, const sm_machine *machine)
{
    sm_cost cost = {
        .arithmetic_seconds = plan->summary.flops / machine->flops_per_second,
        .memory_seconds = plan->summary.memory_traffic / machine->memory_bytes_per_second,
    };
    for (int i = 0; i < plan->collectives.count; i++)
        cost.communication_seconds += sm_collective_seconds(&plan->collectives.at[i], machine);
    cost.step_seconds =
        fmax(cost.arithmetic_seconds, cost.memory_seconds) + cost.communication_seconds;
    return cost;
}
