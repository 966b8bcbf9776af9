# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# For the tests of installing, on the host and in their guests.

failed=0

# check TITLE COMMAND...: any step of COMMAND that fails, fails it. Its output is shown only then.
check() {
	local title=$1 log code options=$-
	shift
	log=$(mktemp)
	set +e
	(
		set -eo pipefail
		"$@"
	) >"$log" 2>&1
	code=$?
	[[ $options != *e* ]] || set -e
	if [ $code = 0 ]; then
		echo "ok - $title"
	else
		tail -n 60 "$log" | sed 's/^/# /'
		echo "not ok - $title"
		failed=1
	fi
	rm "$log"
}

finish() { exit "$failed"; }

# prints PATTERN COMMAND...: whatever its exit code.
prints() {
	local output
	output=$("${@:2}" 2>&1) || true
	printf '%s\n' "$output"
	grep -qE -- "$1" <<<"$output"
}

# fails_with PATTERN COMMAND...
fails_with() {
	local output
	if output=$("${@:2}" 2>&1); then
		echo "unexpected success: ${*:2}"
		return 1
	fi
	prints "$1" echo "$output"
}

# Open MPI's settings for two ranks that use CMA on two emulated CPUs.
as_user() {
	setpriv --reuid=1000 --regid=1000 --clear-groups env HOME=/tmp OMPI_MCA_pml=ob1 \
		OMPI_MCA_btl=self,vader OMPI_MCA_mpi_yield_when_idle=1 \
		OMPI_MCA_rmaps_base_oversubscribe=1 \
		PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe "$@"
}

# does_both_jobs DIRECTORY: with the programs of "make jobs" that are there.
does_both_jobs() {
	prints 'copies (7\.[5-9]|8\.)' as_user "$1/verbs_job" workers 32
	prints 'copies (0\.9|1\.[0-2])' as_user fsctl run "$1/verbs_job" workers 32
	prints 'first bad byte' as_user fsctl run "$1/fabric_job" unmapped
}
