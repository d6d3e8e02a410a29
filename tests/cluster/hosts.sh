# shellcheck shell=bash
# Makes several hosts on this machine: network namespaces named node1, node2 and so on, each with a
# link to one switch. Nothing touches the machine's own network. It takes root.

cluster_name=shardmill-$$
cluster_agent=$(realpath "$(dirname "${BASH_SOURCE[0]}")/agent.sh")
cluster_parts=()
# With the store that mpi-env.sh chooses, Open MPI 4.1 can mistake which ranks share a host.
unset PMIX_MCA_gds

# Exits with the status that means "skipped" if no namespace can be made.
make_cluster() {
    local count=$1 switch=$cluster_name-switch i host
    if ! ip netns add "$switch"; then
        echo 'cannot make network namespaces, which takes root and iproute2' >&2
        exit 77
    fi
    cluster_parts=(switch)
    ip -n "$switch" link add bridge0 up type bridge
    for ((i = 1; i <= count; i++)); do
        host=$cluster_name-node$i
        ip netns add "$host"
        cluster_parts+=("node$i")
        ip -n "$switch" link add "node$i" type veth peer name eth0 netns "$host"
        ip -n "$switch" link set "node$i" master bridge0 up
        ip -n "$host" address add "10.77.0.$i/24" dev eth0
        ip -n "$host" link set eth0 up
        ip -n "$host" link set lo up
    done
}

cluster_processes() {
    local part
    for part in "${cluster_parts[@]}"; do
        ip netns pids "$cluster_name-$part"
    done
}

remove_cluster() {
    local part
    cluster_processes | xargs -r kill -KILL 2>/dev/null || true
    for part in "${cluster_parts[@]}"; do
        ip netns delete "$cluster_name-$part"
    done
    cluster_parts=()
}

# set_link HOST up|down
set_link() {
    ip -n "$cluster_name-switch" link set "$1" "$2"
}

# Limits what host $1 sends to $2 Mbit/s. As on a wire, an idle link saves up hardly any credit.
shape_link() {
    tc -n "$cluster_name-$1" qdisc replace dev eth0 root tbf rate "$2mbit" burst 72kb latency 50ms
}

packets_sent_by() {
    ip netns exec "$cluster_name-$1" cat /sys/class/net/eth0/statistics/tx_packets
}

# Runs mpirun on host $1. Every host sees all of this machine's cores, so no rank is bound.
mpirun_on() {
    local host=$1
    shift
    CLUSTER_NAME=$cluster_name "$cluster_agent" "$host" exec "$(printf '%q ' mpirun \
        --allow-run-as-root --mca plm_rsh_agent "$cluster_agent" --mca pml ob1 \
        --mca btl self,vader,tcp --bind-to none "$@")" </dev/null
}
