# The benchmarks, which docs/benchmarks.md describes. The Makefile includes this.

PYTHON ?= /usr/bin/python3
RACE_PYTHON ?= python3
RESULTS := $(BUILD)/bench
BENCHMARKS := $(addprefix bench-,kernels collectives overlap race scaling simulated)

.PHONY: bench $(BENCHMARKS) bench-runtime bench-plugin bench-race-figure run-race openblas simgrid matplotlib

# One at a time even under -j, since each wants the cores to itself.
bench: $(BUILD)/shardmill | matplotlib
	@$(MAKE) --jobs=1 --keep-going $(BENCHMARKS) bench-split bench-runtime

# $(call plotted,NAME,COMMAND): the command is given the JSON file to write. Whatever it has written
# is drawn, even if it fails.
plotted = @mkdir -p $(RESULTS); results=$(RESULTS)/$1; $2 --json $$results.json; status=$$?; \
	[ ! -e $$results.json ] || [ $$results.svg -nt $$results.json ] || \
	$(PYTHON) bench/plot.py $$results.json && exit $$status

$(BENCHMARKS): | matplotlib

bench-kernels: $(BUILD)/bench/kernels
	$(call plotted,kernels,$(PYTHON) bench/record.py kernels $< $(ONLY))

bench-collectives: $(BUILD)/bench/collectives
	$(call plotted,collectives,$(PYTHON) bench/record.py collectives $<)

bench-overlap: $(BUILD)/shardmill
	$(call plotted,overlap,$(PYTHON) bench/record.py overlap $<)

bench-race: $(BUILD)/shardmill
	@if $(RACE_PYTHON) -c 'import jax' 2>/dev/null; then $(MAKE) run-race; else \
		echo "race: not run, since $(RACE_PYTHON) has no JAX; set RACE_PYTHON to one that has"; fi

run-race: $(BUILD)/shardmill | matplotlib
	$(call plotted,race,$(RACE_PYTHON) bench/race.py --shardmill $< $(ONLY) $(ARGS))

# The manual's plot always shows the whole race with its default settings.
bench-race-figure:
	@$(MAKE) run-race ONLY= ARGS=
	cp $(RESULTS)/race.svg docs/images/race.svg

bench-plugin: python-package
	@mkdir -p $(RESULTS); PYTHONPATH=$(BUILD)/python $(RACE_PYTHON) bench/plugin.py \
		--shardmill $(BUILD)/shardmill --json $(RESULTS)/plugin.json $(ONLY) $(ARGS)

bench-runtime: $(BUILD)/bench/runtime
	@$<

.PHONY: bench-split
bench-split: $(BUILD)/shardmill
	@$(PYTHON) bench/split_ops.py --shardmill $< $(ONLY) $(ARGS)

bench-scaling: $(BUILD)/shardmill
	$(call plotted,scaling,$(PYTHON) bench/scaling.py --shardmill $< $(ARGS))

bench-simulated: $(BUILD)/smpi/shardmill
	$(call plotted,simulated,$(PYTHON) bench/scaling.py --shardmill $< --simulate --repeat 3 $(ARGS))

needs = { echo "$1 is missing; ./setup.sh bench installs what the benchmarks need" >&2; exit 1; }

openblas:
	@$(PKG_CONFIG) --exists openblas || $(call needs,OpenBLAS)

simgrid:
	@command -v smpicc >/dev/null || $(call needs,SimGrid)

matplotlib:
	@$(PYTHON) -c 'import matplotlib' 2>/dev/null || $(call needs,matplotlib for $(PYTHON))

# The programs in C

KERNEL_BENCH_OBJECTS := $(BUILD)/bench/kernels.o $(BUILD)/bench/peak.o

$(KERNEL_BENCH_OBJECTS): | openblas

$(BUILD)/bench/kernels: $(KERNEL_BENCH_OBJECTS) $(BUILD)/libshardmill.a
	$(call step,LINK) $(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) $(call pkg_config,--libs openblas) -o $@

$(BUILD)/bench/collectives $(BUILD)/bench/runtime: %: %.o $(BUILD)/libshardmill.a
	$(call step,LINK) $(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

# The command under SimGrid. Only the files that call MPI are compiled again, and main(), which the
# simulator must be able to look up. All the rest are the very objects of the real command.

SMPI_OBJECTS := $(patsubst %.c,$(BUILD)/smpi/%.o,$(call find,collectives,*.c) src/cli/main.c bench/smpi.c)
SMPI_PACKAGES := $(filter-out $(MPI),$(PACKAGES))

# SMPI_HELPERS_H keeps out SimGrid's macros for malloc() and the like, which the rest do not have.
$(SMPI_OBJECTS): $(BUILD)/smpi/%.o: %.c $(BUILD)/flags.txt | $(GENERATED) simgrid
	$(call step,SMPICC,$<) smpicc $(LANGUAGE) -DSMPI_HELPERS_H -I. -Isrc $(CPPFLAGS) $(CFLAGS) \
		$(call pkg_config,--cflags $(SMPI_PACKAGES)) -MD -MP -c $< -o $@

# -Bsymbolic makes the functions of smpi.c win over SimGrid's and the C library's.
$(BUILD)/smpi/shardmill: $(SMPI_OBJECTS) $(filter-out %/main.o,$(CLI_OBJECTS)) $(BUILD)/libshardmill.a
	$(call step,LINK) smpicc $(CFLAGS) $(LDFLAGS) -Wl,-Bsymbolic,--strip-debug $^ \
		$(call pkg_config,--libs $(SMPI_PACKAGES)) -pthread -o $@

-include $(wildcard $(BUILD)/bench/*.d) $(SMPI_OBJECTS:.o=.d)
