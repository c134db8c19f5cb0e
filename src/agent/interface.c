#include "agent/network.h"

#include "base/scheduler.h"
#include "base/system.h"

#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* It completes <net/if.h>, and must come after it. */
#include <linux/if.h>

static bool link_local(const union bbv_address *address)
{
    return address->any.sa_family == AF_INET ? ntohl(address->v4.sin_addr.s_addr) >> 16 == 0xa9fe
                                             : IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

/* Whether a variable that steers an MPI's or a fabric library's traffic lists the interface. */
static bool named_for_mpi(const char *name)
{
    static const char *const VARIABLES[] = {
        "OMPI_MCA_btl_tcp_if_include",         "UCX_NET_DEVICES", "FI_TCP_IFACE",
        "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", "HYDRA_IFACE",     "I_MPI_HYDRA_IFACE"};
    for (size_t i = 0; i < BBV_COUNT(VARIABLES); i++)
        for (const char *list = bbv_variable(VARIABLES[i]); list && *list; list += *list != '\0') {
            size_t length = strcspn(list, ", ");
            if (length == strlen(name) && !strncmp(list, name, length))
                return true;
            list += length;
        }
    return false;
}

static int64_t property(const char *interface, const char *name)
{
    char path[64];
    char text[32];
    snprintf(path, sizeof path, "/sys/class/net/%s/%s", interface, name);
    return bbv_max(strtoll(bbv_read_text(path, text, sizeof text), NULL, 10), 0);
}

/* A container's bridge leads to no other node, whatever speed it claims. */
static bool leads_inward(const char *name)
{
    static const char *const PREFIXES[] = {"docker", "virbr", "podman", "cni",
                                           "lxcbr",  "lxdbr", "br-"};
    for (size_t i = 0; i < BBV_COUNT(PREFIXES); i++)
        if (!strncmp(name, PREFIXES[i], strlen(PREFIXES[i])))
            return true;
    return false;
}

static int64_t merit(const struct bbv_interface *interface)
{
    return (int64_t)named_for_mpi(interface->name) << 42 |
           (int64_t)!leads_inward(interface->name) << 41 | interface->megabits << 1 |
           (interface->address.any.sa_family == AF_INET);
}

int bbv_interface_choose(const char *name, struct bbv_interface *chosen)
{
    struct ifaddrs *all;
    if (getifaddrs(&all))
        return bbv_errno();
    int64_t best = -1;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        int family = each->ifa_addr ? each->ifa_addr->sa_family : AF_UNSPEC;
        if ((family != AF_INET && family != AF_INET6) ||
            !(each->ifa_flags & (IFF_RUNNING | IFF_LOWER_UP)) ||
            (name ? strcmp(each->ifa_name, name) != 0 : each->ifa_flags & IFF_LOOPBACK))
            continue;
        struct bbv_interface candidate = {.megabits = property(each->ifa_name, "speed"),
                                          .address.words = {0}};
        snprintf(candidate.name, sizeof candidate.name, "%s", each->ifa_name);
        memcpy(&candidate.address, each->ifa_addr,
               family == AF_INET ? sizeof candidate.address.v4 : sizeof candidate.address.v6);
        /* A link-local address serves only if it is asked for, and IPv6's needs a scope besides. */
        if ((!link_local(&candidate.address) || (name && family == AF_INET)) &&
            merit(&candidate) > best)
            best = merit(&candidate), *chosen = candidate;
    }
    freeifaddrs(all);
    return best < 0 ? -ENODEV : 0;
}
