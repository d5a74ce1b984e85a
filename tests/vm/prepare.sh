#!/usr/bin/env bash
# Usage: tests/vm/prepare.sh RELEASE base | image
#        tests/vm/prepare.sh RELEASE package [COMMIT]
#
# Prints the path of the smallest Debian root, of a folder with a guest's disk, kernel and initrd, or
# of the Debian package of the working tree or of a commit. Makes it first unless
# $NETTRACED_CACHE/vm has it. Needs root.
set -euo pipefail
source "$(dirname "$0")/../../scripts/common.sh"

declare -A suites=([12]=bookworm [13]=trixie)
(($# >= 2)) || usage 2
suite=${suites[$1]-}
[[ -n $suite ]] || die "Debian $1 is not known; choose one of: ${!suites[*]}"
((EUID == 0)) || die "making a Debian root needs root"
folder=$cache/vm/debian-$1
mkdir -p "$folder"

# Takes a lock until the script ends. What is printed meanwhile goes to a log of that name.
begin() {
    local lock
    exec {lock}>"$folder/$1.lock"
    flock "$lock"
    log=$folder/$1.log
}

logged() {
    "$@" </dev/null >>"$log" 2>&1 || die "$(tail -n 30 "$log")"$'\n'"failed; see $log"
}

# Runs a command in a root. Its mounts and processes end with it.
inside() {
    # shellcheck disable=SC2016
    logged unshare --mount --pid --fork sh -ec 'mount -t proc proc "$0/proc"; exec chroot "$0" "$@"' \
        "$1" env -i PATH=/usr/lib/ccache:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LC_ALL=C.UTF-8 \
        DEBIAN_FRONTEND=noninteractive "${@:2}"
}

apt_get() {
    cp /etc/hosts /etc/resolv.conf "$1/etc/"
    inside "$1" apt-get -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "${@:2}"
}

base() (
    begin base
    if [[ ! -d $folder/base ]]; then
        say "fetching Debian $suite"
        rm -rf "$folder/base.new"
        logged unshare --mount debootstrap --variant=minbase "$suite" "$folder/base.new" \
            ${NETTRACED_DEBIAN_MIRROR:+"$NETTRACED_DEBIAN_MIRROR"}
        mv "$folder/base.new" "$folder/base"
    fi
    echo "$folder/base"
)

# Makes a root as a copy of the smallest Debian, unless it exists.
copy_base() {
    [[ ! -d $1 ]] || return 0
    base >/dev/null
    rm -rf "$1.new"
    cp -a "$folder/base" "$1.new"
    mv "$1.new" "$1"
}

# Under emulation every program that starts costs seconds, so the guest starts few.
configure_guest() {
    local name
    echo guest >"$1/etc/hostname"
    printf '%s\n' '127.0.0.1 localhost' '127.0.1.1 guest' >"$1/etc/hosts"
    sed -i 's/^root:[^:]*:/root::/' "$1/etc/shadow"
    rm -rf "$1"/etc/systemd/system/*.wants
    cp "$root/tests/vm/host-shell.service" "$1/etc/systemd/system/"
    inside "$1" systemctl enable host-shell.service
    inside "$1" systemctl mask getty.target systemd-udev-trigger.service modprobe@.service
    mkdir -p "$1"/etc/systemd/{system-generators,system.conf.d}
    for name in "$1"/lib/systemd/system-generators/*; do
        ln -sf /dev/null "$1/etc/systemd/system-generators/${name##*/}"
    done
    printf '%s\n' '[Manager]' DefaultTimeoutStartSec=10min >"$1/etc/systemd/system.conf.d/slow.conf"
}

# Debian's own initrd runs udev, which takes longer than the rest of the boot.
make_initrd() {
    local version module
    version=$(readlink "$1/vmlinuz")
    rm -rf "$1/initrd"
    mkdir -p "$1"/initrd/{dev,root}
    cp "$1/bin/busybox" "$1/initrd/"
    {
        echo '#!/busybox sh'
        chroot "$1" modprobe --set-version "${version#*vmlinuz-}" --show-depends --all \
            virtio_pci virtio_blk virtio_console virtio_rng ext4 |
            awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
            xz -dcf "$1$module" >"$1/initrd/$(basename "$module" .xz)"
            echo "/busybox insmod /$(basename "$module" .xz)"
        done
        echo '/busybox mount -t devtmpfs dev /dev && /busybox mount -t ext4 /dev/vda /root'
        echo 'exec /busybox switch_root /root /sbin/init'
    } >"$1/initrd/init"
    chmod +x "$1/initrd/init"
    inside "$1" sh -c 'cd /initrd && find . | busybox cpio -o -H newc >/initrd.cpio'
    mv "$1/initrd.cpio" "$2"
}

image() {
    local guest=$folder/guest packages dotnet hash output
    mapfile -t packages < <(sed -E '/^(#|$)/d' "$root/tests/vm/packages")
    dotnet=$(find_dotnet) || die "no .NET SDK was found; run scripts/install-deps dotnet"
    hash=$({
        echo "${packages[@]}" "$("$dotnet" --list-runtimes)"
        declare -f configure_guest make_initrd
        cat "$root/tests/vm/host-shell.service"
    } | sha256sum)
    output=$folder/image-${hash:0:12}
    [[ -d $output ]] || begin guest
    if [[ ! -d $output ]]; then
        say "making a disk with Debian $suite"
        copy_base "$guest"
        apt_get "$guest" update
        apt_get "$guest" install "${packages[@]}"
        apt_get "$guest" clean
        configure_guest "$guest"
        rm -rf "$guest/opt/dotnet" "$output.new"
        mkdir -p "$guest/opt/dotnet" "$output.new"
        cp -RL "${dotnet%/*}"/{dotnet,host,shared} "$guest/opt/dotnet/"
        cp -L "$guest/vmlinuz" "$output.new/"
        make_initrd "$guest" "$output.new/initrd"
        logged mke2fs -t ext4 -E lazy_itable_init=0 -N 200000 -d "$guest" "$output.new/disk" 16G
        mv "$output.new" "$output"
    fi
    echo "$output"
}

# Writes an archive of a commit, or else of the working tree. Tests do not change the package.
sources() {
    if [[ -n $1 ]]; then
        git -C "$root" archive "$1"
    else
        git -C "$root" ls-files -z --cached --others --exclude-standard -- . ':!tests/vm' |
            tar -C "$root" -c --null -T - --ignore-failed-read --mtime=@0 --owner=0 --group=0
    fi
}

# It is built on the release that it is for, unoptimized since that is several times quicker.
package() {
    local commit=${1-} builder=$folder/builder hash output
    hash=$(sources "$commit" | sha256sum)
    output=$folder/nettraced-${commit:-tree}-${hash:0:12}.deb
    [[ -f $output ]] || begin builder
    if [[ ! -f $output ]]; then
        say "building the package of ${commit:-the working tree} for Debian $suite"
        copy_base "$builder"
        rm -rf "$builder/build"
        mkdir -p "$builder/build/nettraced"
        sources "$commit" | tar -C "$builder/build/nettraced" -x --touch
        if ! chroot "$builder" dpkg-checkbuilddeps /build/nettraced/debian/control &>/dev/null; then
            apt_get "$builder" update
            apt_get "$builder" install ccache
            apt_get "$builder" build-dep /build/nettraced
        fi
        inside "$builder" env -C /build/nettraced DEB_CFLAGS_APPEND=-g0 DPKG_DEB_COMPRESSOR_LEVEL=0 \
            DEB_BUILD_OPTIONS="noopt nocheck noautodbgsym parallel=$(nproc)" \
            dpkg-buildpackage --no-sign -b
        mv "$builder"/build/nettraced_*.deb "$output"
    fi
    touch "$output"
    echo "$output"
}

case $2 in
base | image | package) "${@:2}" ;;
*) usage 2 ;;
esac
