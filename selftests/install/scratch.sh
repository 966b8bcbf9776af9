# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Throwaway roots, for the tests that install and remove.

# shellcheck source=selftests/vm/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../vm/common.sh"
# shellcheck source=selftests/install/checks.sh
. "$TOP/selftests/install/checks.sh"

use_overlays "$@"
# shellcheck disable=SC2034
version=$(sed -n 's/^PACKAGE_VERSION=//p' "$TOP/dkms.conf")
# Its guest is "$scratch+SUITE".
scratch=scratch-${0##*/}
root=$(root_of "$scratch")
tree=/srv/tree

inside() { in_root "$root" "$@"; }

# depmod reads every module, which under emulation takes minutes.
keep_only_guest_modules() {
	local modules=$root/lib/modules/$release name wanted
	# Not every kernel has each of these.
	wanted=$(for name in crc32_generic dummy rdma_rxe ib_uverbs rdma_ucm; do
		inside modprobe -S "$release" -q --show-depends $name || true
	done | sed -n 's|^insmod [^ ]*/kernel/\([^ ]*\).*|\1|p' | sort -u)
	mkdir "$modules/kept"
	env -C "$modules/kernel" xargs cp --parents -t ../kept <<<"$wanted"
	rm -r "$modules/kernel"
	mv "$modules/kept" "$modules/kernel"
	inside depmod "$release"
}

# new_root SUITE: $root becomes an overlay of that suite's, with no forksafe but the sources in $tree.
new_root() {
	use_root "$1"
	! mountpoint -q "$root" || umount "$root"
	rm -rf "$root.changes"
	mount_overlay "$(root_of "$1")" "$root"
	release=$(release_of "$root")
	make -s -C "$TOP" uninstall-tools DESTDIR="$root"
	rm -rf "$root"/{usr/src,var/lib/dkms}/forksafe* "$root/lib/modules/$release/updates"
	# Those of the guests that boot this root with another kernel.
	find "$root/lib/modules/" -mindepth 1 -maxdepth 1 ! -name "$release" -exec rm -r {} +
	inside ldconfig
	keep_only_guest_modules
	copy_tree "$root$tree"
}

# Fails if anything of forksafe's is in the root, apart from the test's own files.
nothing_is_left() {
	local left
	left=$(cd "$root" && find etc usr var lib/ \( -name '*forksafe*' -o -name '*fsctl*' \) \
		! -path 'var/cache/*' -print -prune
	grep -l forksafe lib/modules/*/modules.dep etc/ld.so.cache) || true
	printf '%s\n' "$left"
	[ -z "$left" ]
}

# has_module RELEASE VERSION
has_module() {
	prints "^$2\$" inside modinfo -k "$1" -F version forksafe
	inside modinfo -k "$1" -F vermagic forksafe | grep -F "$1 "
}
