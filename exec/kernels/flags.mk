# A file's name says which instructions it may use; dispatch at run time keeps it off other CPUs.
isa_flags = $(if $(filter %_avx2.c,$1),-mavx2 -mfma -mf16c) \
	$(if $(filter %_avx512.c,$1),-mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
