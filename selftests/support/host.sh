# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# For tests of fsctl that need no module. It sources what they need, puts fsctl on the
# path, and leaves the caller in an empty directory, $work, which all users can enter.

# shellcheck source=selftests/vm/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../vm/common.sh"
# shellcheck source=selftests/vm/build.sh
. "$VM/build.sh"
# shellcheck source=selftests/install/checks.sh
. "$TOP/selftests/install/checks.sh"

build_fsctl() {
	local tree=$CACHE/build/host-fsctl
	sync_sources "$tree" "$(command -v gcc)" Makefile dkms.conf ctl lib uapi
	build_in "$tree" make -s -C "$tree" -j"$(nproc)" CFLAGS=-O1 build/bin/fsctl
	install -Dt "$work/bin" "$tree/build/bin/fsctl"
}

# with_double COMMAND...: fsctl sees a stand-in for the module, which has 64 records of job 1.
with_double() { LD_PRELOAD=$work/bin/double.so "$@"; }

# exits CODE COMMAND...: its output is left in the files "out" and "err".
exits() {
	local code=0
	"${@:2}" >out 2>err || code=$?
	head -n 30 err
	[ $code = "$1" ] || die "it exited with $code, not $1: ${*:2}"
}

become_root "$@"
need_packages gcc make pkg-config rsync libjson-c-dev libsmartcols-dev libnl-3-dev libkmod-dev \
	zlib1g-dev
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
locked host-fsctl build_fsctl
gcc -D_GNU_SOURCE -I"$TOP" -shared -fPIC -o "$work/bin/double.so" "$TOP/selftests/abi/device_double.c"
PATH=$work/bin:$PATH
cd "$work" || exit
