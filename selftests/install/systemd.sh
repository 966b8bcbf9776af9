# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A real systemd in a guest. After boot_systemd, "${enter[@]}" COMMAND runs beside it.

eventually() {
	local deadline=$((SECONDS + 300))
	until "$@" &>/dev/null; do
		if ((SECONDS > deadline)); then
			"$@"
			return
		fi
		sleep 2
	done
}

# The guest's own init is a script, so systemd gets namespaces in which it is the first process.
boot_systemd() {
	local child
	tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
	echo +memory >/sys/fs/cgroup/cgroup.subtree_control
	mkdir /sys/fs/cgroup/node
	(
		echo $BASHPID >/sys/fs/cgroup/node/cgroup.procs
		exec unshare --pid --fork --cgroup --mount-proc sh -c '
			umount /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup &&
			container=other exec /lib/systemd/systemd --unit=basic.target'
	) &>/dev/null &
	eventually grep -q . "/proc/$!/task/$!/children"
	read -r child <"/proc/$!/task/$!/children"
	# As on a real node, the root of its cgroups must be free to enable controllers.
	echo $! >/sys/fs/cgroup/cgroup.procs
	enter=(nsenter --target "$child" --mount --pid --cgroup)
	eventually "${enter[@]}" systemctl is-active --quiet basic.target
}
