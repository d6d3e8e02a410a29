# make fuzz    fuzzes each parser for FUZZ_SECONDS; ONLY=word picks targets by name

FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang
FUZZ_CFLAGS := -O1 -gline-tables-only -fsanitize=address,undefined,fuzzer-no-link \
	-fno-sanitize-recover=all

.PHONY: fuzz fuzzer

fuzz: fuzzer $(BUILD)/shardmill
	@tests/fuzz/run.sh $(BUILD) $(FUZZ_SECONDS) $(ONLY)

fuzzer:
	@$(MAKE) $(BUILD)/fuzz/libfuzzer BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) CFLAGS='$(FUZZ_CFLAGS)' FUZZING=1

ifdef FUZZING
FUZZ_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/fuzz/*.c) tests/support/fuzz_targets.c)

$(BUILD)/libfuzzer: $(FUZZ_OBJECTS) $(BUILD)/libshardmill.a
	$(call step,LINK) $(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) $^ $(LIBS) -o $@

# Kernels fold small constants, but their branches are not the ones to explore. Optimised, the
# unrolled ones would take minutes to instrument.
$(BUILD)/exec/%.o: private COMPILE += -fno-sanitize=fuzzer-no-link -O0 -w
$(BUILD)/exec/kernels/$(ARCH)/%.o $(BUILD)/exec/kernels/portable/product_%.o: \
	private COMPILE += -fno-sanitize=all -O0 -w
$(BUILD)/tests/fuzz/%.o: private COMPILE += -fno-sanitize=all

-include $(FUZZ_OBJECTS:.o=.d)
endif
