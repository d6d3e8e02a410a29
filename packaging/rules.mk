# The libraries that users link, installing, and the source tarball. The Makefile includes this.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)

VERSION := $(shell sed -n 's/.*SM_VERSION "\(.*\)"/\1/p' src/base/version.h)
# shardmill.h only ever grows, so this stays.
SONAME := libshardmill.so.0
SHARED_FILE := libshardmill.so.$(VERSION)
LIBRARIES := $(BUILD)/lib/$(SHARED_FILE) $(BUILD)/lib/libshardmill.a
HEADERS := src/api/shardmill.h src/api/shardmill_plugin.h
# The manual and the files that it links to. They keep their places, so that the links work.
MANUAL := LICENSE $(wildcard *.md) $(HEADERS) $(wildcard docs/*.* docs/*/*.* examples/*.* \
	examples/c/*.c examples/tutorial/*.* configs/examples/*/*.* configs/machines/*.json configs/plugin/*.*)
MANUAL_FOLDERS := $(sort $(dir $(MANUAL)))
in_folder = $(foreach file,$(MANUAL),$(if $(filter $1,$(dir $(file))),$(file)))

define newline


endef

.PHONY: libraries python-package install uninstall dist test-install test-package

# The PJRT plugin is a library of its own.
LIBRARY_OBJECTS := $(filter-out $(BUILD)/src/pjrt/% $(BUILD)/gen/src/pjrt/%,$(OBJECTS))
PJRT_PLUGIN := $(BUILD)/lib/libshardmill_pjrt.so

libraries: $(LIBRARIES) $(PJRT_PLUGIN)

$(BUILD)/lib/$(SHARED_FILE): $(OBJECTS) $(BUILD)/objects.txt
	$(call step,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--no-undefined \
		$(LIBRARY_OBJECTS) $(LIBS) -o $@

# Hidden names would still clash with the user's in a static link. In one object they can be local.
$(BUILD)/lib/libshardmill.a: $(OBJECTS) $(BUILD)/objects.txt
	$(call step,AR) $(CC) -r -nostdlib $(LIBRARY_OBJECTS) -o $(@D)/shardmill.o && \
		$(OBJCOPY) --localize-hidden $(@D)/shardmill.o && \
		rm -f $@ && $(AR) rcs $@ $(@D)/shardmill.o && rm $(@D)/shardmill.o

# It exports only GetPjrtApi. Its threads and its handler for exit outlive any dlclose.
$(PJRT_PLUGIN): $(BUILD)/src/pjrt/table.o $(BUILD)/libshardmill.a
	$(call step,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -shared \
		-Wl,--no-undefined,--exclude-libs,ALL,-z,nodelete $^ $(LIBS) -o $@

# The Python package as it is installed, for PYTHONPATH=build/python.
PYTHON_PACKAGE := $(addprefix $(BUILD)/,$(call find,python,*.py) $(call find,python,py.typed)) \
	$(BUILD)/python/shardmill/libshardmill_pjrt.so $(BUILD)/python/shardmill/bin/shardmill
# A running process may have the old file mapped, so it is replaced and not overwritten.
stage = $(call step,COPY) cp --remove-destination $< $@

python-package: $(PYTHON_PACKAGE)

$(BUILD)/python/%: python/%
	$(stage)

$(BUILD)/python/shardmill/libshardmill_pjrt.so: $(PJRT_PLUGIN)
	$(stage)

$(BUILD)/python/shardmill/bin/shardmill: $(BUILD)/shardmill
	$(stage)

$(BUILD)/shardmill.1: packaging/manual.sh $(BUILD)/shardmill
	$(call step,MAN) $< $(EMULATOR) $(BUILD)/shardmill >$@

# Gives $1 each mode, folder and list of files.
define each_installed
	$(call $1,755,$(BINDIR),$(BUILD)/shardmill)
	$(call $1,644,$(LIBDIR),$(LIBRARIES))
	$(call $1,644,$(INCLUDEDIR),$(HEADERS))
	$(call $1,644,$(DATADIR)/man/man1,$(BUILD)/shardmill.1)
	$(call $1,644,$(DATADIR)/bash-completion/completions,packaging/completion/shardmill)
	$(call $1,644,$(DATADIR)/shardmill/machines,$(wildcard configs/machines/*.json))
	$(call $1,644,$(DATADIR)/shardmill,$(wildcard docs/*.schema.json))
	$(foreach folder,$(MANUAL_FOLDERS), \
		$(call $1,644,$(DATADIR)/doc/shardmill/$(folder),$(call in_folder,$(folder)))$(newline))
endef
# The shell leaves the ~ in PREFIX=~/.local alone unless it is bash.
absolute = $(if $(filter ~ ~/%,$(firstword $1)),$(subst ~,$(HOME),$1),$(if \
	$(filter /%,$(firstword $1)),$1,$(CURDIR)/$1))
staged = "$(DESTDIR)$(call absolute,$1)"
put = install -D -m $1 -t $(call staged,$2) $3
remove = rm -f $(addprefix $(call staged,$2)/,$(notdir $3))

install: $(BUILD)/shardmill $(LIBRARIES) $(BUILD)/shardmill.1
	$(call each_installed,put)
	ln -sf $(SHARED_FILE) $(call staged,$(LIBDIR))/$(SONAME)
	ln -sf $(SONAME) $(call staged,$(LIBDIR))/libshardmill.so
	packaging/pkg-config.sh $(VERSION) "$(call absolute,$(PREFIX))" "$(call absolute,$(LIBDIR))" \
		"$(call absolute,$(INCLUDEDIR))" "$(LIBS)" $(MPI) | \
		install -D -m 644 /dev/stdin $(call staged,$(LIBDIR))/pkgconfig/shardmill.pc

uninstall:
	$(call each_installed,remove)
	rm -f $(addprefix $(call staged,$(LIBDIR))/,$(SONAME) libshardmill.so pkgconfig/shardmill.pc)
	for folder in shardmill doc/shardmill; do \
		folder=$(call staged,$(DATADIR))/$$folder; \
		[ ! -d "$$folder" ] || find "$$folder" -type d -empty -delete; done

dist: $(BUILD)/shardmill-$(VERSION).tar.gz

# Sources that came without their history, as from a tarball, are packed as they stand.
pack_commit = git archive --prefix=shardmill-$(VERSION)/ --output=$@ HEAD
pack_files = tar --create --gzip --file=$@ --owner=0 --group=0 --sort=name \
	--exclude=./build --exclude=./$(BUILD) --exclude=__pycache__ --exclude='.*_cache' \
	--transform='s,^\.,shardmill-$(VERSION),S' .

$(BUILD)/shardmill-$(VERSION).tar.gz: FORCE
	$(call step,DIST) $(if $(wildcard .git),$(pack_commit),$(pack_files))

test-install: $(BUILD)/shardmill $(LIBRARIES) $(BUILD)/shardmill.1
	+@tests/package.sh install $(BUILD)

test-package:
	+@tests/package.sh sources
