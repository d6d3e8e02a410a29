/* Where rank 0 can offer a TCP service to the other ranks. */
#ifndef SM_COLLECTIVES_WORLD_ADDRESS_H
#define SM_COLLECTIVES_WORLD_ADDRESS_H

#include "collectives/world/world.h"

enum { SM_MAX_INTERFACES = 16 };

/* A host's IPv4 addresses other than loopback, in host byte order. The rest of the list is 0. */
typedef struct {
    uint32_t addresses[SM_MAX_INTERFACES], masks[SM_MAX_INTERFACES];
} sm_interfaces;

/* Chooses among the addresses of hosts[0]: the first whose subnet holds an address of every other
 * host, or else the first that no other host has too. Gives 0 if there is none. */
uint32_t sm_address_choose(const sm_interfaces *hosts, int count);

typedef struct {
    char text[32]; /* 10.0.0.1:40000 */
} sm_address;

/* Gives all ranks an address of rank 0, with a port that was free just now. If the ranks share one
 * host it is a loopback address, which no other host can reach. Collective. */
sm_status sm_address_of_first_rank(sm_arena *arena, sm_world *world, sm_address *out,
                                   sm_error *err);

#endif
