/* Addresses are chosen from the hosts' interfaces, since a host's name often resolves to loopback
 * or not at all. */
#include "collectives/world/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "collectives/world/wiring.h"

static uint32_t number_of(const struct sockaddr *address)
{
    struct sockaddr_in inet;
    memcpy(&inet, address, sizeof inet);
    return ntohl(inet.sin_addr.s_addr);
}

static sm_interfaces list_interfaces(void)
{
    sm_interfaces found = {{0}, {0}};
    struct ifaddrs *list;
    if (getifaddrs(&list) != 0)
        return found;
    int count = 0;
    for (const struct ifaddrs *i = list; i && count < SM_MAX_INTERFACES; i = i->ifa_next) {
        if (!i->ifa_addr || i->ifa_addr->sa_family != AF_INET || !i->ifa_netmask ||
            (i->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
            continue;
        found.addresses[count] = number_of(i->ifa_addr);
        found.masks[count++] = number_of(i->ifa_netmask);
    }
    freeifaddrs(list);
    return found;
}

/* How many of the other hosts have an address that equals `address` under `mask`. */
static int count_matches(const sm_interfaces *hosts, int count, uint32_t address, uint32_t mask)
{
    int matches = 0;
    for (int h = 1; h < count; h++) {
        bool match = false;
        for (int i = 0; i < SM_MAX_INTERFACES && hosts[h].addresses[i]; i++)
            match |= ((hosts[h].addresses[i] ^ address) & mask) == 0;
        matches += match;
    }
    return matches;
}

uint32_t sm_address_choose(const sm_interfaces *hosts, int count)
{
    uint32_t routed = 0;
    for (int i = 0; i < SM_MAX_INTERFACES && hosts->addresses[i]; i++) {
        const uint32_t address = hosts->addresses[i];
        if (count_matches(hosts, count, address, UINT32_MAX)) /* such as a container bridge's */
            continue;
        if (count_matches(hosts, count, address, hosts->masks[i]) == count - 1)
            return address;
        routed = routed ? routed : address;
    }
    return routed;
}

static sm_status find_port(uint32_t address, sm_address *out, sm_error *err)
{
    if (!address)
        return sm_fail(err, SM_FAILED, SM_NOWHERE, "rank 0's host has no IPv4 address of its own");
    struct sockaddr_in inet = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(address)};
    socklen_t size = sizeof inet;
    char host[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, &inet.sin_addr, host, sizeof host);
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    sm_status status = SM_OK;
    if (fd < 0 || bind(fd, (struct sockaddr *)&inet, size) != 0 ||
        getsockname(fd, (struct sockaddr *)&inet, &size) != 0)
        status = sm_fail(err, SM_FAILED, SM_NOWHERE, "rank 0 finds no free port on %s: %s", host,
                         strerror(errno));
    if (fd >= 0)
        close(fd);
    snprintf(out->text, sizeof out->text, "%s:%d", host, ntohs(inet.sin_port));
    return status;
}

typedef struct {
    sm_arena *arena;
    int ranks;
    sm_interfaces *all;
} gathering;

static sm_status make_room(void *context, sm_error *err)
{
    (void)err;
    gathering *g = context;
    g->all = SM_NEW(g->arena, sm_interfaces, g->ranks);
    return SM_OK;
}

/* Leaves out the other ranks of rank 0's host, and gives how many entries remain. */
static int drop_neighbours(sm_interfaces *all, int ranks)
{
    int kept = 1;
    for (int rank = 1; rank < ranks; rank++)
        if (memcmp(&all[rank], all, sizeof *all) != 0)
            all[kept++] = all[rank];
    return kept;
}

sm_status sm_address_of_first_rank(sm_arena *arena, sm_world *world, sm_address *out, sm_error *err)
{
    gathering g = {arena, world->size, NULL};
    SM_TRY(sm_world_allocate(world, arena, make_room, &g, err));
    const sm_interfaces mine = list_interfaces();
    sm_world_gather(world, &mine, g.all, sizeof mine);
    const int count = drop_neighbours(g.all, world->size);
    const uint32_t address = count == 1 ? INADDR_LOOPBACK : sm_address_choose(g.all, count);
    SM_TRY(sm_world_agree(world, world->rank ? SM_OK : find_port(address, out, err), err));
    sm_world_broadcast(world, 0, out, sizeof *out);
    return SM_OK;
}
