# The benchmarks. The Makefile includes this.

.PHONY: bench openblas

BENCH_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard bench/*.c))

openblas:
	@$(PKG_CONFIG) --exists openblas || { echo "OpenBLAS is missing; run ./setup.sh tools" >&2; exit 1; }

$(BENCH_OBJECTS): | openblas

$(BUILD)/bench/kernels: $(BENCH_OBJECTS) $(BUILD)/libshardmill.a
	$(call step,LINK) $(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) $(call pkg_config,--libs openblas) -o $@

bench: $(BUILD)/bench/kernels
	@$< $<.json $(ONLY) && echo "wrote $<.json"

-include $(BENCH_OBJECTS:.o=.d)
