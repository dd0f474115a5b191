#!/usr/bin/env bash
# Gives a sandbox the mounts and links of a node. It runs in the sandbox's folder and namespaces.
set -euo pipefail
readonly ADDRESS=$1 CLAIMED_CPUS=$2

hostname rig

# The sandbox's cgroups, as if they were the machine's.
cgroup_filesystem=$(stat --file-system --format=%T /sys/fs/cgroup)
mount -t sysfs sysfs /sys
if [[ $cgroup_filesystem == cgroup2fs ]]; then
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  # Every controller is handed down at once, because systemd may take back any that is not.
  read -ra available </sys/fs/cgroup/cgroup.controllers
  echo "${available[@]/#/+}" >/sys/fs/cgroup/cgroup.subtree_control
else
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    [[ -z $controllers ]] && continue
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done </proc/self/cgroup
fi

# Where the kubelet finds no topology, it counts the CPUs' folders. A container has a sysfs of its own.
if [[ -n $CLAIMED_CPUS ]]; then
  online=$(</sys/devices/system/cpu/online)
  mount -t tmpfs tmpfs /sys/devices/system
  seq --format=/sys/devices/system/cpu/cpu%g 0 $((CLAIMED_CPUS - 1)) | xargs mkdir --parents
  echo "$online" >/sys/devices/system/cpu/online
fi

mkdir var-lib var-log
mount -t tmpfs tmpfs /run
mount --bind var-lib /var/lib
mount --bind var-log /var/log

# cover PATH CONTENTS
cover() {
  local copy=/run/${1//\//.}
  echo "$2" >"$copy"
  mount --bind "$copy" "$1"
}
cover /etc/resolv.conf "nameserver $ADDRESS"
cover /etc/hosts "127.0.0.1 localhost"$'\n'"$ADDRESS rig"

# The kubelet insists on these, and no namespace keeps them from the rest of the machine.
cover /proc/sys/vm/overcommit_memory 1
cover /proc/sys/vm/panic_on_oom 0
cover /proc/sys/kernel/panic 10
cover /proc/sys/kernel/panic_on_oops 1
cover /proc/sys/kernel/keys/root_maxkeys 1000000
cover /proc/sys/kernel/keys/root_maxbytes 25000000

# For the kubelet's volumes. unshare has already cut these mounts off from the machine's.
mount --make-rshared /

# A bridge otherwise takes the address of its newest port, and Pods keep the old one in their ARP tables.
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add "$ADDRESS/24" dev cni0
ip link set cni0 up
# There is no default route, so cluster IPs need one of their own to reach kube-proxy's rules.
ip route add 10.96.0.0/16 dev cni0
sysctl --quiet net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
