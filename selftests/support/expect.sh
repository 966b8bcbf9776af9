# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Checks for scripts that run in a guest. Each prints one "ok" or "not ok" line.

failures=0

# try COMMAND...: run it, and keep its exit code and all of its output for the checks.
try() {
	tried=$*
	output=$("$@" 2>&1)
	code=$?
}

# expect TITLE CODE [PATTERN...]: the last command exited so, and a line of its output
# matches each extended pattern. "!PATTERN" wants no such line, and "N*PATTERN" N of them.
expect() {
	local title=$1 wanted=$2 pattern lines problems=()
	shift 2
	[ "$code" = "$wanted" ] || [[ $wanted = failure && $code != 0 ]] ||
		problems+=("it exited with $code, not $wanted")
	for pattern; do
		[[ $pattern != '!'* ]] || pattern="0*${pattern#!}"
		if [[ $pattern =~ ^([0-9]+)\*(.*) ]]; then
			lines=$(grep -acE -- "${BASH_REMATCH[2]}" <<<"$output")
			[ "$lines" = "${BASH_REMATCH[1]}" ]
		else
			grep -aqE -- "$pattern" <<<"$output"
		fi || problems+=("its output does not fit: $pattern")
	done
	if [ ${#problems[@]} = 0 ]; then
		echo "ok - $title"
		return
	fi
	printf '%s\n' "$tried" "${problems[@]}" "$output" | sed 's/^/# /'
	echo "not ok - $title"
	failures=$((failures + 1))
}

all_passed() { [ $failures = 0 ]; }
