#!/bin/sh
# cluster.sh COUNT makes the hosts host0, host1, ... on one bridge, and waits. It must have namespaces of its own.
# cluster.sh HOST COMMAND... is their ssh. It puts the host's own folder, disks/HOST, in place of disks, and goes there.
set -eu

if [ $# -gt 1 ]; then
  while [ "${1#-}" != "$1" ]; do shift; done
  host=$1 disks=$CLUSTER/disks
  shift
  export TMPDIR=/dev/shm # the host's own, so that what a killed launcher leaves goes with it
  exec nsenter --target 1 --mount ip netns exec "$host" unshare --uts --ipc sh -c "
    hostname $host && mount --bind $disks/$host $disks && mount -t tmpfs none /dev/shm && cd $disks && $*"
fi

mount -t tmpfs none /run
echo "127.0.0.1 localhost" >/run/hosts
ip link add switch up type bridge
for i in $(seq 0 $(($1 - 1))); do
  ip netns add "host$i"
  ip link add "to$i" up master switch type veth peer name eth0 netns "host$i"
  ip -n "host$i" address add "192.0.2.$((i + 1))/24" dev eth0
  ip -n "host$i" link set eth0 up
  ip -n "host$i" link set lo up
  echo "192.0.2.$((i + 1)) host$i" >>/run/hosts
done
mount --bind /run/hosts /etc/hosts
echo ready
exec sleep 1000
