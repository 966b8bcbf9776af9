# SPDX-License-Identifier: MIT
VERSION := $(shell sed -n "s/^PACKAGE_VERSION=//p" dkms.conf)

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man

KVER ?= $(shell uname -r)
KDIR ?= /lib/modules/$(KVER)/build
KBUILD = $(MAKE) -C $(KDIR) M=$(CURDIR)/kmod FORKSAFE_VERSION=$(VERSION)

PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
SONAME := libforksafe.so.0
TOOL_CPPFLAGS = -I. -D_GNU_SOURCE -DFORKSAFE_VERSION='"$(VERSION)"' \
		-DLIBDIR='"$(LIBDIR)"' -DLIBRARY_SONAME='"$(SONAME)"'
TOOL_CFLAGS = -std=gnu11 -fPIC -fvisibility=hidden -Wall -Wextra -Wshadow \
	      -Wmissing-prototypes -Wformat=2 $(if $(WERROR),-Werror)

LIB_OBJECTS := $(patsubst %.c,build/obj/%.o,$(wildcard lib/*.c))
CTL_OBJECTS := $(patsubst %.c,build/obj/%.o,$(wildcard ctl/*.c ctl/*/*.c) lib/policy.c)
CTL_PACKAGES := json-c smartcols libnl-3.0 libkmod
MAN_PAGES := $(patsubst docs/%.scd,build/man/%,$(wildcard docs/*.scd))

.PHONY: all modules tools selftests install install-modules install-tools \
	demo check check-all bench clean FORCE
.DELETE_ON_ERROR:

all: modules tools

modules:
	+MAKE=$(MAKE) sh kmod/compat/probe $(KDIR)
	+$(KBUILD) modules

tools: build/bin/fsctl build/lib/libforksafe.so $(MAN_PAGES)

# Changes when the flags do, as when PREFIX is first given at install time.
build/flags: FORCE
	@mkdir -p $(@D)
	@echo $(CC) $(TOOL_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) >$@.new
	@cmp -s $@.new $@ || mv $@.new $@
	@rm -f $@.new

$(CTL_OBJECTS): TOOL_CFLAGS += $(shell $(PKG_CONFIG) --cflags $(CTL_PACKAGES))

build/obj/%.o: %.c build/flags
	@mkdir -p $(@D)
	$(CC) $(TOOL_CPPFLAGS) $(CPPFLAGS) $(TOOL_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# Before 2.34, glibc keeps dlsym() in libdl. Fork handlers cannot be unloaded.
build/lib/$(SONAME): $(LIB_OBJECTS) lib/libforksafe.map
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $(LIB_OBJECTS) -Wl,-soname,$(SONAME) \
		-Wl,--version-script=lib/libforksafe.map,-z,defs,-z,now,-z,nodelete \
		-Wl,--as-needed -ldl

build/lib/libforksafe.so: build/lib/$(SONAME)
	ln -sf $(SONAME) $@

build/bin/fsctl: $(CTL_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed \
		$(shell $(PKG_CONFIG) --libs $(CTL_PACKAGES))

build/man/%: docs/%.scd
	@mkdir -p $(@D)
	scdoc <$< >$@

install: install-modules install-tools

install-modules: modules
	+$(KBUILD) $(if $(DESTDIR),INSTALL_MOD_PATH=$(DESTDIR)) modules_install
	$(if $(DESTDIR),,depmod -a $$(cat $(KDIR)/include/config/kernel.release))

install-tools: tools
	install -Dm755 -t $(DESTDIR)$(BINDIR) build/bin/fsctl
	install -Dm644 -t $(DESTDIR)$(LIBDIR) build/lib/$(SONAME)
	ln -sf $(SONAME) $(DESTDIR)$(LIBDIR)/libforksafe.so
	install -Dm644 -t $(DESTDIR)$(INCLUDEDIR) lib/forksafe.h
	install -Dm644 -t $(DESTDIR)$(INCLUDEDIR)/linux uapi/forksafe.h
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig
	sed -e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' \
		lib/forksafe.pc.in >$(DESTDIR)$(LIBDIR)/pkgconfig/forksafe.pc
	for page in $(MAN_PAGES); do \
		install -Dm644 -t $(DESTDIR)$(MANDIR)/man$${page##*.} $$page || exit; \
	done
	$(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || ldconfig)

selftests: tools
	+$(MAKE) -C selftests

demo check bench:
	@selftests/vm/$@

check-all:
	@selftests/vm/check --all

clean:
	rm -rf build kmod/compat/config.h kmod/compat/probe.log kmod/compat/.probe
	find kmod \( -name '*.o' -o -name '.*.cmd' -o -name '.*.d' -o -name 'forksafe.ko' -o \
		-name 'forksafe.mod*' -o -name Module.symvers -o -name modules.order \) -delete

-include $(wildcard build/obj/*/*.d build/obj/*/*/*.d)
