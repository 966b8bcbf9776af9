# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The guests' roots. Once mkroot has built one, nothing writes to it: each run works in
# an overlay of its own, which is mounted in a namespace that ends with the run.

ROOTS=${FORKSAFE_ROOTS:-$CACHE/roots}

root_of() { printf '%s\n' "$ROOTS/$1"; }

# A guest is SUITE or SUITE+KERNEL.
suite_of() { printf '%s\n' "${1%+*}"; }
kernel_of() { printf '%s\n' "${1#*+}"; }

# release_of ROOT: the one kernel that is installed there.
release_of() {
	local images=("$1"/boot/vmlinuz-*)
	printf '%s\n' "${images[0]##*/vmlinuz-}"
}

# use_overlays "$@": start this script again in a mount namespace, unless its caller has.
# What it installs stays for the next run with the same FORKSAFE_OVERLAY.
use_overlays() {
	local overlays=$CACHE/overlays/${FORKSAFE_OVERLAY:-default}

	[ -z "${FORKSAFE_ROOTS:-}" ] || return 0
	become_root "$@"
	mkdir -p "$overlays" "$LOGS"
	exec 8>"$overlays.lock"
	wait_for_lock 8 "$overlays; set FORKSAFE_OVERLAY to use another"
	FORKSAFE_ROOTS=$overlays exec unshare --mount "$0" "$@"
}

# mount_overlay LOWER ROOT: the changes go to ROOT.changes.
mount_overlay() {
	mkdir -p "$2" "$2".changes/{upper,work}
	mount -t overlay -o "lowerdir=$1,upperdir=$2.changes/upper,workdir=$2.changes/work" \
		overlay "$2" && return
	die "cannot mount an overlay: the kernel needs overlayfs, and $CACHE a local file" \
		"system such as ext4. FORKSAFE_CACHE names another place"
}

# build_root NAME: unless it is current.
build_root() {
	local builder=("$VM/mkroot" "$1")

	case $1 in
	arm64 | qemu) build_root trixie && builder=("$VM/mkroot-$1") || return ;;
	bullseye | bookworm | trixie | forky) ;;
	*) die "$1 is no guest: use bullseye, bookworm, trixie or forky" ;;
	esac
	FORKSAFE_ROOTS='' locked "root-$1" "${builder[@]}"
}

# use_root NAME: from now on, "root_of NAME" is this run's overlay of that root.
use_root() {
	local base=$CACHE/roots/$1 root=$ROOTS/$1

	[ -n "${FORKSAFE_ROOTS:-}" ] || die "call use_overlays before use_root"
	! mountpoint -q "$root" || return 0
	build_root "$1" || exit
	# The changes make no sense on a root that was built after them.
	[ "$root.changes" -nt "$base.stamp" ] || rm -rf "$root.changes"
	mount_overlay "$base" "$root"
}

need_overlay() { mountpoint -q "$1" || die "$1 is no overlay: call use_overlays and use_root"; }

# in_root ROOT COMMAND...: a chroot with no network, whose mounts end with it.
in_root() {
	local root=$1
	shift
	need_overlay "$root"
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
	need_overlay "$root"
	for name; do
		[ "$(dpkg-query --admindir="$root/var/lib/dpkg" -Wf '${db:Status-Status}' "$name" \
			2>/dev/null)" = installed ] || missing+=("$name")
	done
	[ ${#missing[@]} = 0 ] && return
	rm -f "$root"/etc/{hosts,resolv.conf}
	cp /etc/{hosts,resolv.conf} "$root/etc"
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
	# shellcheck disable=SC2016
	step "Adding ${missing[*]} to the ${root##*/} root" "$LOGS/add-${root##*/}" \
		unshare --mount --pid --fork --kill-child sh -ec '
		mount -t proc proc "$0/proc"
		mount --rbind /dev "$0/dev"
		export DEBIAN_FRONTEND=noninteractive LC_ALL=C
		chroot "$0" apt-get update
		chroot "$0" apt-get install -y --no-install-recommends "$@"
		chroot "$0" apt-get clean' "$root" "${missing[@]}"
}
