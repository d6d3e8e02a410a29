# make test-arm64-kernels   each ARM64 product kernel against the portable one, and generated
#                           code with SVE, under QEMU
# make test-arm64-loops     their inner loops against the pipes of Neoverse cores, by llvm-mca

# The x86 kernels again, under other names and on the scalar model of their instructions.

MODELLED_NAMES := sm_micro_f32_avx512 sm_micro_f64_avx512 sm_unit_pack_avx512 sm_unit_s8_vnni \
	sm_unit_bf16_avx512 sm_unit_s8_amx sm_unit_bf16_amx sm_code_kernels_avx512
MODELLED_OBJECTS := $(patsubst exec/kernels/x86/%.c,$(BUILD)/tests/kernels/%.o, \
	$(wildcard exec/kernels/x86/product_*_avx512.c exec/kernels/x86/unit_*.c))

# Their vectors are wider than the processor's, but none is passed to another file.
$(MODELLED_OBJECTS): $(BUILD)/tests/kernels/%.o: exec/kernels/x86/%.c $(BUILD)/flags.txt | $(GENERATED)
	$(call step,MODEL,$<) $(COMPILE) -Itests/kernels/model -Wno-psabi -DUNSPECIALISED \
		$(foreach name,$(MODELLED_NAMES),-D$(name)=model_$(name)) -MD -MP -c $< -o $@

$(BUILD)/tests/unit/kernels/test_product_kernels: $(MODELLED_OBJECTS)
$(BUILD)/tests/unit/kernels/test_product_kernels: private LIBS := $(BUILD)/libshardmill.a $(LIBS) \
	-Wl,--wrap=sm_micro_of,--wrap=sm_unit_of

-include $(MODELLED_OBJECTS:.o=.d)

# ARM64

.PHONY: test-arm64-kernels test-arm64-loops

# The last unit in the log shows that the emulated processor had all the instructions.
test-arm64-kernels:
	@set -e; log=$(BUILD)/arm64/logs/test_product_kernels.log; \
	for bits in 128 256 512; do \
		echo "SVE of $$bits bits, emulated"; \
		SM_TEST_FILTER='native*' SM_TEST_SCALE=0.2 $(MAKE) test-arm64 \
			ONLY=test_product_kernels QEMU_CPU=max,sve$$bits=on; \
		grep 'equals portable' $$log; grep -q '^sve-mmla bf16 equals' $$log; \
	done
	@echo 'Generated code with SVE of 256 bits, emulated'
	@SHARDMILL_COMPILE=always SM_RANDOM_COUNT=40 $(MAKE) test-arm64 \
		ONLY=unit/partition/test_random_programs QEMU_CPU=max,sve256=on

ARM64_LOOPS := $(patsubst exec/kernels/arm64/%.c,$(BUILD)/loops/%.s, \
	$(filter-out %/unit_pack_neon.c %/product_codes_neon.c,$(wildcard $(addprefix exec/kernels/arm64/,product_*.c unit_*.c))))

$(ARM64_LOOPS): $(BUILD)/loops/%.s: exec/kernels/arm64/%.c
	$(call step,CC,$<) aarch64-linux-gnu-gcc $(LANGUAGE) $(LINKAGE) -I. -Isrc -O2 \
		$(call isa_flags,$<) -MD -MP -S $< -o $@

test-arm64-loops: $(ARM64_LOOPS)
	@tests/kernels/loops.sh $^

-include $(ARM64_LOOPS:.s=.d)
