BUILD ?= build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

PACKAGES := ompi-c libprotobuf-c hwloc jansson sleef libzip zlib
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2
INCLUDES := -I. -Isrc -isystem $(BUILD)/gen \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
# Contraction is off so that a fused multiply-add appears only where a kernel asks for one.
ALL_CFLAGS := -std=c11 -D_GNU_SOURCE -pthread -ffp-contract=off -fno-math-errno \
	$(WARNINGS) $(INCLUDES) $(CFLAGS)
LDLIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -lm -pthread

ARCH := $(if $(filter aarch64%,$(shell $(CC) -dumpmachine)),arm64,x86)
FOLDERS := src/base sharding src/ir src/formats partition collectives exec src/report
SOURCES := $(shell find $(FOLDERS) -name '*.c' -not -path '*/arm64/*' -not -path '*/x86/*') \
	$(wildcard exec/kernels/$(ARCH)/*.c)
PROTOS := $(shell find $(FOLDERS) -name '*.proto')
GENERATED := $(PROTOS:%.proto=$(BUILD)/gen/%.pb-c.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(GENERATED:.c=.o)
CLI_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard src/cli/*.c))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

.PHONY: all test clean
.SECONDARY:
all: $(BUILD)/shardmill

$(BUILD)/shardmill: $(CLI_OBJECTS) $(BUILD)/libshardmill.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(BUILD)/libshardmill.a: $(OBJECTS)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/tests/libsupport.a: $(TEST_SUPPORT)
	mkdir -p $(@D) && rm -f $@ && $(AR) rcs $@ $^

# A file's name says which instructions it may use; dispatch at run time keeps it off other CPUs.
$(BUILD)/%_avx2.o: ISA_FLAGS := -mavx2 -mfma -mf16c
$(BUILD)/%_avx512.o: ISA_FLAGS := -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(ISA_FLAGS) -MD -MP -c $< -o $@

$(BUILD)/gen/%.pb-c.c: %.proto
	@mkdir -p $(@D)
	protoc-c -I. --c_out=$(BUILD)/gen $<

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c | $(GENERATED)
	$(CC) $(INCLUDES) $(CFLAGS) -MD -MP -c $< -o $@

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(BUILD)/tests/libsupport.a $(BUILD)/libshardmill.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) $(shell $(PKG_CONFIG) --libs cmocka) -o $@

test: $(UNIT_TESTS)
	set -e; for test in $^; do $$test; done

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
