# A file's name says which instructions it may use; dispatch at run time keeps it off other CPUs.
FLAGS_avx2 := -mavx2 -mfma -mf16c
FLAGS_avx512 := -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c
FLAGS_avx512vnni := $(FLAGS_avx512) -mavx512vnni
FLAGS_avx512bf16 := $(FLAGS_avx512) -mavx512bf16
FLAGS_amx := -mamx-tile -mamx-bf16 -mamx-int8
FLAGS_neondot := -march=armv8.2-a+dotprod
FLAGS_sve := -march=armv8.2-a+sve
# Without +fp16, gcc 12 emits instructions for bf16 that its assembler rejects.
FLAGS_neonmmla := -march=armv8.2-a+fp16+bf16+i8mm
FLAGS_svemmla := -march=armv8.2-a+sve+bf16+i8mm

isa_flags = $(FLAGS_$(lastword $(subst _, ,$(basename $1))))
