# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Paths and helpers for the scripts that run on the host.

TOP=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034
VM=$TOP/selftests/vm
# Not in the tree, all of which "dkms add" copies.
CACHE=${FORKSAFE_CACHE:-/var/cache/forksafe}
export PATH=$PATH:/usr/sbin:/sbin

say() { printf '==> %s\n' "$*" >&2; }

die() {
	printf 'error: %s\n' "$*" >&2
	exit 1
}

# Package installs, chroots and mounts need root; the rest follows along.
become_root() {
	[ "$(id -u)" = 0 ] && return
	sudo -n true 2>/dev/null ||
		die "this installs packages and builds chroots: run it as root, or with sudo"
	exec sudo -n env FORKSAFE_CACHE="$CACHE" "$0" "$@"
}

# step TITLE LOG COMMAND...: run a long command quietly, with signs of life.
step() {
	local title=$1 log=$2 start=$SECONDS next=15 pid
	shift 2
	say "$title"
	mkdir -p "$(dirname "$log")"
	"$@" >"$log" 2>&1 </dev/null &
	pid=$!
	while kill -0 "$pid" 2>/dev/null; do
		sleep 0.2
		((SECONDS - start >= next)) || continue
		next=$((next + 15))
		printf '    %3d s  %s\n' $((SECONDS - start)) \
			"$(tail -n 1 "$log" | tr -cd '[:print:]' | cut -c 1-68)" >&2
	done
	wait "$pid" && return
	tail -n 40 "$log" >&2
	printf 'error: %s failed; the whole log is %s\n' "$title" "$log" >&2
	return 1
}

# need_packages NAME...: install those of the host's packages that are missing.
need_packages() {
	local name missing=()
	for name; do
		[ "$(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] ||
			missing+=("$name")
	done
	[ ${#missing[@]} = 0 ] && return
	step "Updating the package lists" "$CACHE/log/apt-update" apt-get update
	step "Installing ${missing[*]}" "$CACHE/log/apt-install" \
		env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y --no-install-recommends "${missing[@]}"
}

root_of() { printf '%s\n' "$CACHE/roots/$1"; }

# release_of ROOT: the one kernel that is installed there.
release_of() {
	local images=("$1"/boot/vmlinuz-*)
	printf '%s\n' "${images[0]##*/vmlinuz-}"
}

# in_root ROOT COMMAND...: a chroot with no network, whose mounts end with it.
in_root() {
	local root=$1
	shift
	# shellcheck disable=SC2016
	unshare --mount --net --pid --fork --kill-child sh -ec '
		mount -t proc proc "$0/proc"
		mount --rbind /dev "$0/dev"
		exec chroot "$0" env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
			LC_ALL=C HOME=/root "$@"' "$root" "$@"
}

# add_packages ROOT NAME...: install those that a guest's root lacks, starting no service.
add_packages() {
	local root=$1 name missing=()
	shift
	for name; do
		[ "$(dpkg-query --admindir="$root/var/lib/dpkg" -Wf '${db:Status-Status}' "$name" \
			2>/dev/null)" = installed ] || missing+=("$name")
	done
	[ ${#missing[@]} = 0 ] && return
	rm -f "$root"/etc/{hosts,resolv.conf}
	cp /etc/{hosts,resolv.conf} "$root/etc"
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
	# shellcheck disable=SC2016
	step "Adding ${missing[*]} to the ${root##*/} root" "$CACHE/log/add-${root##*/}" \
		unshare --mount --pid --fork --kill-child sh -ec '
		mount -t proc proc "$0/proc"
		mount --rbind /dev "$0/dev"
		export DEBIAN_FRONTEND=noninteractive LC_ALL=C
		chroot "$0" apt-get update
		chroot "$0" apt-get install -y --no-install-recommends "$@"
		chroot "$0" apt-get clean' "$root" "${missing[@]}"
}

# unpack_kernel_source DIRECTORY [MEMBER...]: from Debian's package, not installed.
unpack_kernel_source() {
	local into=$1 name=linux-source-6.12 debs
	shift
	mkdir -p "$into" "$CACHE/debs"
	debs=("$CACHE/debs/$name"_*.deb)
	if [ ! -e "${debs[0]}" ]; then
		apt-get update
		(cd "$CACHE/debs" && apt-get download "$name")
		debs=("$CACHE/debs/$name"_*.deb)
	fi
	dpkg-deb --fsys-tarfile "${debs[0]}" | tar -xO "./usr/src/$name.tar.xz" |
		xz -dT0 | tar -x -C "$into" --strip-components=1 "${@/#/$name/}"
}

# A guest is SUITE or SUITE+KERNEL.
suite_of() { printf '%s\n' "${1%+*}"; }
kernel_of() { printf '%s\n' "${1#*+}"; }

# copy_tree DIRECTORY: the sources alone, with no history and nothing built.
copy_tree() {
	rm -rf "$1"
	mkdir -p "$1"
	tar -C "$TOP" -c --exclude=./.git --exclude=./build . | tar -C "$1" -x
	make -s -C "$1" clean
}

need_guest_tools() {
	need_packages qemu-system-x86 mmdebstrap debian-archive-keyring kmod cpio xz-utils make
	# mkroot reads the mirror from the lists, which a container image may have dropped.
	[ -n "$(apt-get indextargets 'Origin: Debian')" ] ||
		step "Updating the package lists" "$CACHE/log/apt-update" apt-get update
}

# side_by_side FUNCTION ARGUMENT...: call it on each argument, as many at once as
# there are cores. Fails if any call does.
side_by_side() {
	local function=$1 argument running=0 failed=0
	shift
	for argument; do
		if ((running == $(nproc))); then
			wait -n || failed=1
			running=$((running - 1))
		fi
		"$function" "$argument" &
		running=$((running + 1))
	done
	for (( ; running; running--)); do
		wait -n || failed=1
	done
	return $failed
}

# Two runs would rebuild the roots under each other.
lock_cache() {
	mkdir -p "$CACHE/log"
	exec 9>"$CACHE/lock"
	flock -n 9 || die "another run is using $CACHE"
}

# For the guests that boot after it: a second NUMA node, with memory and no CPU.
use_two_nodes() {
	export FORKSAFE_QEMU_OPTIONS="-object memory-backend-ram,id=near,size=2816M,prealloc=on \
		-object memory-backend-ram,id=far,size=256M \
		-numa node,cpus=0-1,memdev=near -numa node,memdev=far"
}
