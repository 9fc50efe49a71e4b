# `make install` and `make uninstall`.
PREFIX ?= /usr/local
# A relative PREFIX is taken from here, since moonfuse.pc needs an absolute one.
override PREFIX := $(shell realpath --canonicalize-missing --no-symlinks -- "$(or $(PREFIX:~/%=$(HOME)/%),/)")
ROOT = $(DESTDIR)$(PREFIX)
REAL_NAME := libmoonfuse.so.$(VERSION)
HEADERS := $(wildcard src/moonfuse/*.h)
INSTALLED := bin/moonfuse include/moonfuse.h $(HEADERS:src/%=include/%) share/man/man1/moonfuse.1 lib/pkgconfig/moonfuse.pc \
  lib/libmoonfuse.a lib/libmoonfuse.so lib/$(SONAME) lib/$(REAL_NAME) lib/libmoonfuse_ort.so lib/libmoonfuse_provider.so \
  share/doc/moonfuse/NOTICES.txt lib/lua/5.4/moonfuse.so $(addprefix share/moonfuse/types/,moonfuse.lua rules.lua ops.lua)

# pkg-config splits at spaces that are not escaped.
SPACE := $() $()
define PKG_CONFIG_FILE
prefix=$(subst $(SPACE),\ ,$(PREFIX))
libdir=$${prefix}/lib
includedir=$${prefix}/include

Name: moonfuse
Description: Rewrites ONNX graphs with Lua rules, runs them, and computes attention
Version: $(VERSION)
Cflags: -I$${includedir}
Libs: -L$${libdir} -lmoonfuse
Libs.private: $(SYSTEM_LIBS)
endef

# The system's own folders are searched through a cache.
REFRESH_LOADER = $(if $(filter /usr /usr/local,$(ROOT)),ldconfig || true)

$(BUILD)/moonfuse.1: mk/manual.lua $(BUILD)/moonfuse docs/moonfuse.1.in
	$(LUA) $^ >$@

.PHONY: install uninstall
install: all $(BUILD)/moonfuse.1 $(BUILD)/NOTICES.txt types $(BUILD)/private/installed/libmoonfuse.a
	$(file >$(BUILD)/moonfuse.pc,$(PKG_CONFIG_FILE))
	install -D -m 755 -t "$(ROOT)/bin" $(BUILD)/moonfuse
	install -D -m 644 -t "$(ROOT)/include" src/moonfuse.h
	install -D -m 644 -t "$(ROOT)/include/moonfuse" $(HEADERS)
	install -D -m 644 -t "$(ROOT)/share/man/man1" $(BUILD)/moonfuse.1
	install -D -m 644 -t "$(ROOT)/lib/pkgconfig" $(BUILD)/moonfuse.pc
	install -D -m 644 -t "$(ROOT)/lib/lua/5.4" $(BUILD)/lua/moonfuse.so
	install -D -m 644 -t "$(ROOT)/share/moonfuse/types" $(BUILD)/types/*.lua
	install -m 644 -t "$(ROOT)/lib" $(BUILD)/private/installed/libmoonfuse.a $(ORT_LIBRARIES)
	install -D -m 644 -t "$(ROOT)/share/doc/moonfuse" $(BUILD)/NOTICES.txt
	install -m 644 $(BUILD)/$(SONAME) "$(ROOT)/lib/$(REAL_NAME)"
	ln -sf $(REAL_NAME) "$(ROOT)/lib/$(SONAME)"
	ln -sf $(SONAME) "$(ROOT)/lib/libmoonfuse.so"
	$(REFRESH_LOADER)
	@echo "Installed moonfuse $(VERSION) in $(ROOT)"

uninstall:
	rm -f $(INSTALLED:%="$(ROOT)/%")
	$(REFRESH_LOADER)
