#!/usr/bin/env bash
# Usage: machine.sh SCRATCH [SHARED-FOLDER...]
#
# The first process of a throwaway machine: see machine.py, which gives it namespaces of its own.
# Builds a root in memory, says that it is ready, and stays until stdin is closed.
set -euo pipefail

(($$ == 1)) || { echo "${0##*/}: not in a namespace of its own" >&2 && exit 2; }
scratch=$1
root=$scratch/root
umask 022

mount -t tmpfs tmpfs "$scratch"
mkdir "$root"
mount -t tmpfs -o mode=755 tmpfs "$root"
cd "$root"
mkdir -p dev/pts dev/shm home old proc root run sys/fs/cgroup tmp
chmod 1777 tmp dev/shm

for name in bin etc lib lib64 sbin usr var; do
    if [[ -L /$name ]]; then
        cp -P "/$name" .
    elif [[ -d /$name ]]; then
        mkdir "$name" "$scratch/$name"{,.work}
        mount -t overlay overlay "$name" \
            -o "lowerdir=/$name,upperdir=$scratch/$name,workdir=$scratch/$name.work"
    fi
done
mount -t tmpfs -o mode=755 tmpfs var/log
# Unless this is a mount, systemd hides it from a hardened service.
mount -t tmpfs -o mode=755 tmpfs run

for name in full null random tty urandom zero; do
    touch "dev/$name"
    mount --bind "/dev/$name" "dev/$name"
done
mount -t devpts -o newinstance devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd

mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys

# CPU samples need these two parts of /sys.
for folder in /sys/devices/system/cpu /sys/kernel/btf "${@:2}"; do
    [[ -d $folder ]] || continue
    mkdir -p "./$folder"
    mount --bind -o ro "$folder" "./$folder"
done

pivot_root . old
umount --lazy /old
mount --make-rshared /

# Only the copies go: the real machine may have nettraced installed.
rm -rf /etc/nettraced /var/lib/nettraced{,-ship} /etc/machine-id
systemd-id128 new >/etc/machine-id

echo ready
# While it waits, the shell also reaps orphans.
read -r _ || true
