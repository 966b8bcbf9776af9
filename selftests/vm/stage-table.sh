# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034
# For run-stages: reads selftests/stages, whose head describes the format, and finds the keys.

MAX_SECONDS=$((25 * 60))
TABLE=$TOP/selftests/stages

stages=()
declare -A usual limit cores needs inputs command_of members key source_key

refuse() {
	printf 'error: %s\n' "$*" >&2
	exit 2
}

# expand_sets WORD...: fills "expanded", with each @SET's members in its place.
expand_sets() {
	local word words
	expanded=()
	for word; do
		words=("$word")
		if [[ $word == @* ]]; then
			[ -n "${members[${word#@}]:-}" ] || refuse "${where:+$where: }there is no set $word"
			read -ra words <<<"${members[${word#@}]}"
		fi
		expanded+=("${words[@]}")
	done
}

# Fills "expanded" from a column.
expand_column() {
	local words=()
	[ "$1" = - ] || IFS=, read -ra words <<<"$1"
	expand_sets "${words[@]}"
}

# stages_matching PATTERN: among those read so far, so that needs cannot form a circle.
stages_matching() {
	local name
	for name in "${stages[@]}"; do
		# shellcheck disable=SC2053 # it is a pattern
		[[ $name != $1 ]] || echo "$name"
	done
}

# read_time ARRAY NAME TIME
read_time() {
	[[ $3 =~ ^([1-9][0-9]{0,5})([sm])$ ]] || refuse "$where: $3 is no time, as 90s or 5m is"
	local seconds=${BASH_REMATCH[1]}
	[ "${BASH_REMATCH[2]}" = s ] || seconds=$((seconds * 60))
	((seconds <= MAX_SECONDS)) || refuse "$where: no stage may take over 25 minutes"
	printf -v "$1[$2]" %d "$seconds"
}

# read_stage NAME USUAL LIMIT CORES NEEDS INPUTS COMMAND...
read_stage() {
	local name=$1 pattern found

	[ $# -ge 7 ] || refuse "$where: a stage has seven columns"
	[[ $name =~ ^[a-z0-9][a-z0-9+-]*$ ]] || refuse "$where: $name is no name for a stage"
	[ -z "${limit[$name]:-}" ] || refuse "$where: there is already a stage $name"
	read_time usual "$name" "$2"
	read_time limit "$name" "$3"
	[[ $4 == [12] ]] || refuse "$where: a stage takes 1 core or 2"
	cores[$name]=$4
	needs[$name]=
	expand_column "$5"
	for pattern in "${expanded[@]}"; do
		found=$(stages_matching "$pattern")
		[ -n "$found" ] || refuse "$where: no stage above is named $pattern"
		needs[$name]+=" $found"
	done
	expand_column "$6"
	inputs[$name]=${expanded[*]}
	command_of[$name]=${*:7}
	stages+=("$name")
}

read_table() {
	local words where

	[ -r "$TABLE" ] || refuse "cannot read $TABLE"
	# Joins continued lines, and puts the number of its first before each.
	while read -ra words; do
		where=$TABLE:${words[0]}
		case ${words[1]:-#} in
		'#'*) ;;
		@?*)
			expand_sets "${words[@]:2}"
			members[${words[1]#@}]=${expanded[*]}
			;;
		*) read_stage "${words[@]:1}" ;;
		esac
	done < <(awk '{ sub(/\r$/, ""); sub(/^\357\273\277/, "") } !continued { printf "%d ", NR }
		{ continued = sub(/\\$/, ""); printf "%s%s", $0, continued ? " " : "\n" }' "$TABLE")
	[ ${#stages[@]} != 0 ] || refuse "$TABLE has no stage"
}

forget_keys() { key=() source_key=(); }

# Those that change what a test does, and not only where its files are.
print_settings() {
	local name
	for name in "${!FORKSAFE_@}"; do
		case ${name#FORKSAFE_} in
		CACHE | LOGS | MIRROR | NEEDED_LOGS | OVERLAY | ROOTS) ;;
		*) echo "$name=${!name}" ;;
		esac
	done
}

# find_key NAME: sets its source_key from its command, the settings, its inputs in the tree and
# the keys of the stages that it needs. Its key adds its inputs in the cache, which it may write.
find_key() {
	local name=$1 word words paths=() products=() needed=()

	[ -z "${key[$name]:-}" ] || return 0
	for word in ${needs[$name]}; do
		find_key "$word"
		needed+=("${key[$word]}")
	done
	read -ra words <<<"${inputs[$name]}"
	for word in "${words[@]}"; do
		case $word in
		cache:*) products+=("${word#cache:}") ;;
		*) paths+=("$word") ;;
		esac
	done
	source_key[$name]=$({
		printf '%s\n' "${command_of[$name]}" "${needed[@]}"
		print_settings
		[ ${#paths[@]} = 0 ] || list_sources "${paths[@]}" | env -C "$TOP" xargs -rd '\n' \
			sh -c 'sha256sum -- "$@"; find "$@" -perm -u+x' sh
	} 2>&1 | sha256sum | cut -c 1-64)
	key[$name]=$({
		echo "${source_key[$name]}"
		env -C "$CACHE" sha256sum /dev/null "${products[@]}"
	} 2>&1 | sha256sum | cut -c 1-64)
}
