# SPDX-License-Identifier: MIT
# Turns uapi/forksafe.h into C whose assembly names each field's place and each
# constant's value. It is never run, so it needs no C library for the target.
function note(text, a, b) {
	printf "asm(\"#= %s\" :: \"i\"((long)(%s)), \"i\"((long)(%s)));\n", text, a, b
}

BEGIN { print "#include \"uapi/forksafe.h\"\nvoid describe(void) {" }
END { print "}" }

/^struct forksafe_[a-z_]* \{/ { name = $2; next }
/^};/ { name = "" }

name && /;/ {
	sub(/(\[.*)?;.*/, "")
	field = $NF
	note(name "." field " is " $(NF - 1) " at %c0, size %c1",
	     "__builtin_offsetof(struct " name ", " field ")",
	     "sizeof(((struct " name " *)0)->" field ")")
}

/^\tFORKSAFE_/ { sub(/,/, ""); note($1 " = %c0", $1, 0) }
/^#define FORKSAFE_/ && $3 !~ /^"/ { note($2 " = %c0", $2, 0) }
/^#define FORKSAFE_/ && $3 ~ /^"/ { gsub(/"/, ""); note($2 " = " $3, 0, 0) }
