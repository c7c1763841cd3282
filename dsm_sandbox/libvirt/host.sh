#!/bin/sh
# usage: host.sh HOME COMMAND...
# Makes new mount, UTS and PID namespaces a machine of their own, and runs its first process.
set -eu
home=$1
shift
hostname "${home##*/}"
mount -t tmpfs -o mode=755 run /run
mount -t tmpfs none /sys/fs/cgroup # libvirt then leaves the machine's cgroups alone.

# A /dev without kvm, which libvirt would probe, and with terminals of its own.
mkdir /run/dev /run/sshd
mount -t tmpfs dev /run/dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /run/dev
mkdir /run/dev/pts /run/dev/shm
mount -t devpts -o newinstance pts /run/dev/pts
ln -s pts/ptmx /proc/self/fd /run/dev
mount --move /run/dev /dev

mount --bind "$home/hosts" /etc/hosts
# Nova needs its state at one path on every host.
for path in /etc/libvirt /etc/ssh /var/lib/libvirt /var/cache/libvirt /var/log/libvirt /run/nova; do
    mkdir -p "$home$path" "$path"
    mount --bind "$home$path" "$path"
done
mkdir -p /run/nova/instances
exec "$@"
