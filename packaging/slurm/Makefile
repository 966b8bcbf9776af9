# SPDX-License-Identifier: MIT
# Slurm loads only plugins that were built for its own release, so each site builds this one.
# It needs the headers of Slurm, and an installed forksafe with its own.
PREFIX ?= /usr/local
PLUGINDIR ?= $(PREFIX)/lib/slurm
FSCTL ?= $(or $(shell command -v fsctl),$(error fsctl is not in PATH: install it, or set FSCTL))
CFLAGS ?= -O2 -g

.PHONY: install clean
.DELETE_ON_ERROR:

spank_forksafe.so: spank_forksafe.c preload.h
	$(CC) -DFSCTL='"$(FSCTL)"' -D_GNU_SOURCE $(CPPFLAGS) -std=gnu11 \
		-Wall -Wextra -Wno-unused-parameter \
		-Werror=implicit-function-declaration $(if $(WERROR),-Werror) $(CFLAGS) \
		$(LDFLAGS) -shared -fPIC -o $@ $<

install: spank_forksafe.so
	install -Dm644 -t $(DESTDIR)$(PLUGINDIR) $<

clean:
	rm -f spank_forksafe.so
