# make                  builds build/shardmill, and the libraries in build/lib
# make install          into PREFIX (default: /usr/local) under DESTDIR; make uninstall undoes it
# make python-package   stages the Python package, for PYTHONPATH=build/python
# make dist             a source tarball of the last commit, in build
# make test             unit, multi-rank and end-to-end tests; ONLY=word picks programs by name
# make test-sanitize    the same under AddressSanitizer and UndefinedBehaviorSanitizer
# make test-arm64       the same, cross-built for ARM64 and run under QEMU
# make test-arm64-kernels   each ARM64 product kernel against the portable one, at three SVE lengths
# make test-arm64-loops     their inner loops against the pipes of Neoverse cores, by llvm-mca
# make test-cluster     models and faults on four hosts that are network namespaces; needs root
# make test-mpich       the multi-rank tests under MPICH, after ./setup.sh systems
# make test-debian13    the README's commands in a minimal Debian 13; needs root. Also test-debian12
# make test-jax         the JAX plugin and the Python package; it installs JAX in build/jax
# make test-wheel       installs the package from a wheel and from a git URL, and trains with it
# make test-install     installs this build in a temporary folder, and uses it
# make test-package     the same from the tarball and from a git URL, with the sources gone
# make conformance      the acceptance checks in ../shared
# make bench            all benchmarks, as JSON and SVG in build/bench; see docs/benchmarks.md
# make fuzz             fuzzes each parser for FUZZ_SECONDS, after ./setup.sh fuzz
# make lint             all linters; `make tidy/FILE.c` runs clang-tidy on one file
# make format           rewrites the C files in the project's layout
#
# CC, CFLAGS, CPPFLAGS, LDFLAGS and BUILD are yours to set. WERROR=1 makes warnings errors, and
# V=1 shows whole commands. MPI is the pkg-config name of the MPI to use, such as mpich.

BUILD ?= build
CFLAGS ?= -O2 -g
MPI ?= ompi-c
PKG_CONFIG ?= pkg-config
PROTOC ?= protoc-c
QEMU_CPU ?= neoverse-n1
MAKEFLAGS += --no-builtin-rules --no-print-directory

PACKAGES := $(MPI) libprotobuf-c hwloc jansson sleef libzip zlib lapack blas
pkg_config = $(shell $(PKG_CONFIG) $1 2>/dev/null)
INCLUDES := -I. -Isrc -isystem $(BUILD)/gen \
	$(patsubst -I%,-isystem %,$(call pkg_config,--cflags $(PACKAGES)))
LIBS := $(call pkg_config,--libs $(PACKAGES)) -lm -pthread
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2 \
	$(if $(filter 1,$(WERROR)),-Werror)
# Contraction is off so that a fused multiply-add appears only where a kernel asks for one.
LANGUAGE := -std=c11 -D_GNU_SOURCE -pthread -ffp-contract=off -fno-math-errno
# One set of objects serves the command and the libraries. Hidden names keep calls direct.
LINKAGE := -fPIC -fvisibility=hidden
# The passes of gcc 14.2 that pair loads and stores on ARM64 give wrong results in a product kernel.
NO_PAIRING := $(shell flags='-mno-early-ldp-fusion -mno-late-ldp-fusion'; \
	$(CC) $$flags -E -x c /dev/null >/dev/null 2>&1 && echo $$flags)
COMPILE := $(CC) $(LANGUAGE) $(LINKAGE)$(NO_PAIRING:%= %) $(WARNINGS) $(INCLUDES) $(CPPFLAGS) $(CFLAGS)

include exec/kernels/flags.mk

find = $(sort $(shell find $(wildcard $1) -name '$2'))
FOLDERS := src sharding partition collectives exec
MACHINE := $(shell $(CC) -dumpmachine)
ARCH := $(if $(filter aarch64%,$(MACHINE)),arm64)$(if $(filter x86_64%,$(MACHINE)),x86)
CLI_SOURCES := $(call find,src/cli,*.c)
SOURCES := $(wildcard exec/kernels/$(ARCH)/*.c) \
	$(filter-out $(CLI_SOURCES) exec/kernels/arm64/% exec/kernels/x86/%,$(call find,$(FOLDERS),*.c))
GENERATED := $(patsubst %.proto,$(BUILD)/gen/%.pb-c.c,$(call find,$(FOLDERS),*.proto)) \
	$(BUILD)/gen/machines.c $(BUILD)/gen/page.c
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(GENERATED:.c=.o)
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/%.o)
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(call find,tests/support,*.c))
# Sources to link into every program, for test-sanitize.
HOOK_OBJECTS := $(HOOKS:%.c=$(BUILD)/%.o)
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(call find,tests/unit tests/mpi,test_*.c))

# Starts a recipe: makes the target's folder, and prints a short line in place of the command.
step = @mkdir -p $(@D); $(if $(filter 1,$(V)),set -x,printf '%-6s %s\n' $1 $(or $2,$@));
missing = { echo "$1 is missing; ./setup.sh installs what the build needs" >&2; exit 1; }
# Rewrites the target only if its text changes, so that what depends on it is rebuilt only then.
record = mkdir -p $(@D); echo '$1' | cmp -s - $@ || echo '$1' >$@

.PHONY: all clean FORCE
.SECONDARY: $(GENERATED)
.DELETE_ON_ERROR:

# Building

all: $(BUILD)/shardmill libraries

$(BUILD)/shardmill: $(CLI_OBJECTS) $(HOOK_OBJECTS) $(BUILD)/libshardmill.a
	$(call step,LINK) $(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/libshardmill.a: $(OBJECTS) $(BUILD)/objects.txt
	$(call step,AR) rm -f $@ && $(AR) rcs $@ $(OBJECTS)

$(BUILD)/%.o: %.c $(BUILD)/flags.txt | $(GENERATED)
	$(call step,CC,$<) $(COMPILE) $(call isa_flags,$<) -MD -MP -c $< -o $@

$(BUILD)/gen/%.pb-c.c: %.proto | $(BUILD)/flags.txt
	$(call step,PROTO,$<) $(PROTOC) -I. --c_out=$(BUILD)/gen $<

as_c_strings = sed 's/\r$$//; s/[\\"?]/\\&/g; s/.*/"&\\n"/'

# Each machine's name and text as C strings, so that the command needs no files beside it.
$(BUILD)/gen/machines.c: $(call find,configs/machines,*.json) configs/machines
	$(call step,EMBED) { echo 'const char *const sm_built_in_machines[] = {'; \
		for file in $(filter %.json,$^); do echo "\"$$(basename $$file .json)\","; \
			$(as_c_strings) $$file; echo ,; done; echo '0};'; } >$@

$(BUILD)/gen/page.c: src/report/plan/page.html
	$(call step,EMBED) { echo 'const char sm_report_page[] ='; $(as_c_strings) $<; echo ';'; } >$@

$(GENERATED:.c=.o): %.o: %.c $(BUILD)/flags.txt | $(GENERATED)
	$(call step,CC,$<) $(COMPILE) -w -MD -MP -c $< -o $@

$(BUILD)/objects.txt: FORCE
	@$(call record,$(OBJECTS) $(TEST_SUPPORT))

$(BUILD)/flags.txt: FORCE
	@for tool in $(firstword $(CC)) $(firstword $(PKG_CONFIG)) $(PROTOC); do \
		command -v $$tool >/dev/null || $(call missing,the program $$tool); done
	@for package in $(PACKAGES); do \
		$(PKG_CONFIG) --exists $$package || $(call missing,the library $$package); done
	@$(call record,$(COMPILE) $(LDFLAGS))

clean:
	rm -rf $(BUILD)

-include $(patsubst %.o,%.d,$(OBJECTS) $(CLI_OBJECTS) $(TEST_SUPPORT)) $(TEST_PROGRAMS:=.d)

# Testing

.PHONY: test test-sanitize test-arm64 conformance cmocka

cmocka:
	@$(PKG_CONFIG) --exists cmocka || $(call missing,the library cmocka)

$(TEST_SUPPORT) $(TEST_PROGRAMS:=.o): | cmocka

$(BUILD)/tests/libsupport.a: $(TEST_SUPPORT) $(BUILD)/objects.txt
	$(call step,AR) rm -f $@ && $(AR) rcs $@ $(TEST_SUPPORT)

$(TEST_PROGRAMS): %: %.o $(HOOK_OBJECTS) $(BUILD)/tests/libsupport.a $(BUILD)/libshardmill.a
	$(call step,LINK) $(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) $(call pkg_config,--libs cmocka) -o $@

CHOSEN_TESTS := $(foreach program,$(BUILD)/shardmill $(TEST_PROGRAMS), \
	$(if $(findstring $(or $(ONLY),/),$(program)),$(program)))

$(BUILD)/median.so: configs/plugin/median.c src/api/shardmill_plugin.h
	$(call step,CC,$<) $(COMPILE) -Isrc/api -shared -fvisibility=default $< -o $@

$(BUILD)/shardmill-scarce: $(BUILD)/tests/cli/scarce_memory.o $(CLI_OBJECTS) $(HOOK_OBJECTS) \
		$(BUILD)/libshardmill.a
	$(call step,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=calloc $^ $(LIBS) -o $@

test: $(CHOSEN_TESTS) | $(BUILD)/median.so $(BUILD)/shardmill-scarce
	@tests/run.sh $(BUILD)/logs $^

test-sanitize:
	@$(MAKE) test BUILD=$(BUILD)/sanitize HOOKS=tests/mpi-leaks.c \
		CFLAGS='-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all'

test-arm64:
	@set -e; root=$$(tests/arm64-sysroot.sh); \
	export PKG_CONFIG_SYSROOT_DIR=$$root PKG_CONFIG_PATH= \
		PKG_CONFIG_LIBDIR=$$root/usr/lib/aarch64-linux-gnu/pkgconfig:$$root/usr/share/pkgconfig \
		EMULATOR="qemu-aarch64 -L $$root -cpu $(QEMU_CPU)"; \
	$(MAKE) test BUILD=$(BUILD)/arm64 CC="aarch64-linux-gnu-gcc --sysroot=$$root" \
		AR=aarch64-linux-gnu-ar

conformance: $(BUILD)/shardmill
	@tests/conformance.sh $<

include $(call find,bench packaging tests,rules.mk)

# Linting

C_FILES = $(call find,$(FOLDERS) tests bench configs examples,*.[ch]) \
	$(call find,$(FOLDERS) tests bench,*.inc)
SHELL_FILES = setup.sh .ci/run packaging/completion/shardmill \
	$(call find,tests bench configs examples packaging,*.sh)
PYTHON_SOURCES = $(call find,$(FOLDERS) bench configs docs examples packaging,*.py)
TIDY_NATIVE := $(addprefix tidy/,$(filter-out exec/kernels/arm64/%,$(SOURCES)) \
	$(CLI_SOURCES) $(call find,tests bench examples,*.c))
TIDY_ARM64 := $(addprefix tidy/,$(wildcard exec/kernels/arm64/*.c))
TIDY = clang-tidy --quiet $* -- $(LANGUAGE) $(INCLUDES) $(call isa_flags,$*) -fno-caret-diagnostics

.PHONY: lint lint-format lint-layers lint-headers lint-shell lint-python format $(TIDY_NATIVE) $(TIDY_ARM64)

lint: lint-format lint-layers lint-headers lint-shell lint-python $(TIDY_NATIVE) $(TIDY_ARM64)

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

format:
	@clang-format -i $(C_FILES)

lint-layers:
	@python3 tests/layers.py

# One name means one thing, so all headers must compile as one file. Templates and the parts of one
# processor's kernels are not headers in this sense: they need their includer's definitions.
lint-headers: | $(GENERATED)
	@printf '#include "%s"\n' $(filter-out exec/kernels/x86/% exec/kernels/arm64/% %_template.h, \
		$(call find,$(FOLDERS),*.h)) | $(COMPILE) -Werror -fsyntax-only -x c -

lint-shell:
	@shellcheck --external-sources $(SHELL_FILES)

lint-python:
	@set -e; venv=$$(tests/python-venv.sh); \
	$$venv/bin/ruff check --quiet .; \
	$$venv/bin/ruff format --quiet --diff .; \
	MYPYPATH=python $$venv/bin/mypy --no-error-summary --explicit-package-bases \
		$(call find,python,*.py); \
	for file in $(PYTHON_SOURCES); do \
		MYPYPATH=python $$venv/bin/mypy --no-error-summary $$file; done

tidy/examples/%: INCLUDES += -Isrc/api

$(TIDY_NATIVE): tidy/%: | $(GENERATED)
	@echo 'TIDY   $*'; $(TIDY)

# The host's own include folders would shadow those of the ARM64 libraries.
$(TIDY_ARM64): INCLUDES := -I. -Isrc -isystem $(BUILD)/gen
$(TIDY_ARM64): tidy/%: | $(GENERATED)
	@set -e; echo 'TIDY   $*'; root=$$(tests/arm64-sysroot.sh); \
	$(TIDY) --target=aarch64-linux-gnu --sysroot=$$root
