#!/bin/busybox sh
# All that a guest runs. It obeys lines on its console: CPU_PERCENT MEMORY_MB CACHE_MB DIRTY TOKEN.
/bin/busybox --install -s /bin
mkdir -p /dev /proc /held
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t tmpfs -o size=100% held /held
for module in /modules/*; do insmod "$module"; done
for button in /dev/input/event*; do
    (head -c 1 "$button" && poweroff -f) >/dev/null &
done
# Linux drops a disk's page cache when nothing holds it open.
exec </dev/ttyS0 >/dev/ttyS0 2>&1 3</dev/vda
stty -echo
head -c 1048576 /dev/urandom >/megabyte # A migration would skip pages of zeros.

megabytes() { yes /megabyte | head -n "$1" | xargs -r cat; }

clock() { read -r now _ </proc/uptime && now=$((${now%.*} * 100 + 1${now#*.})); }

spin() { # For this percentage of the time.
    while clock; do
        end=$((now + $1))
        while [ $now -lt $end ]; do clock; done
        # Uneven, or guests that booted together would all want a CPU at once.
        usleep $(((100 - $1) * (7500 + RANDOM % 5000)))
    done
}

load() {
    kill $workers 2>/dev/null
    workers=
    rm -f /held/memory
    spare=$(awk '/MemAvailable/ {print int($2 / 1024) - 16}' /proc/meminfo)
    held=$(($2 < spare ? $2 : spare))
    megabytes $held >/held/memory
    megabytes "$3" | dd of=/dev/vda bs=1M seek=1 conv=fsync status=none
    for _ in $(seq $(($1 ? $(nproc) : 0))); do
        spin $(($1 / $(nproc))) &
        workers="$workers $!"
    done
    if [ "$4" = 1 ]; then
        while :; do megabytes $held 1<>/held/memory; done &
        workers="$workers $!"
    fi
}

# The last line is kept on the disk, so that a load survives a reboot.
line=$(head -c 64 /dev/vda | tr -d '\0')
while :; do
    set -- $line
    if [ $# = 5 ] && [ "$5" != "$done" ]; then
        echo "$line" | dd of=/dev/vda conv=sync,fsync status=none
        load "$@"
        done=$5
    fi
    echo "done $done"
    read -r line
done
