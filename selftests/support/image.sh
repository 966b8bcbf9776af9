# SPDX-License-Identifier: MIT
# shellcheck shell=bash

# make_image DIRECTORY PROGRAM...: a root with those programs in /bin, and nothing of forksafe.
make_image() {
	local image=$1 program
	shift
	mkdir -p "$image"/{bin,dev,etc,home,mnt,proc,sys,tmp,var/tmp}
	touch "$image"/etc/{group,hosts,passwd,resolv.conf}
	for program; do
		cp "$(type -P "$program")" "$image/bin"
	done
	add_libraries "$image" "$image"/bin/*
}

# add_libraries DIRECTORY FILE...: those that the files need.
add_libraries() {
	ldd "${@:2}" | grep -oP '\s\K/\S+' | sort -u | xargs cp -L --parents -t "$1"
}
