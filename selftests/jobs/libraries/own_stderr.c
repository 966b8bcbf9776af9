// SPDX-License-Identifier: MIT
/* libibverbs.a is compiled to find stderr in its own object, and so a shared one needs it. */
#include <stdio.h>

extern FILE _IO_2_1_stderr_;
FILE *stderr = &_IO_2_1_stderr_;
