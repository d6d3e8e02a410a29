# shellcheck shell=bash disable=SC2154
# Tests of 4-bit tensors, which devices hold two to a byte and files one to a byte.

# Writes a program that adds x to its state, both of s4. The state has $1 tiles of columns.
write_adder() {
    cat >"$work/adder.hlo" <<END
HloModule adder
ENTRY main {
  state = s4[3,12] parameter(0), sharding={devices=[1,$1]<=[$1]}
  x = s4[3,12] parameter(1), sharding={devices=[$1,1]<=[$1]}
  next = s4[3,12] add(state, x)
  corner = s4[1,2] slice(next), slice={[2:3], [10:12]}
  ROOT all = (s4[3,12], s4[1,2]) tuple(next, corner)
}
END
}

# Writes the numbers 0 to 35, times $1, as s4 to the file $2, with the root $3. The annotation cuts a
# row into single elements, so that nothing is packed here.
write_multiples() {
    cat >"$scratch/multiples.hlo" <<END
HloModule multiples
ENTRY main {
  count = s32[36] iota(), iota_dimension=0
  rows = s32[3,12] reshape(count)
  factor = s32[] constant($1)
  factors = s32[3,12] broadcast(factor), dimensions={}
  wide = s32[3,12] multiply(rows, factors)
  narrow = s4[3,12] convert(wide), sharding={devices=[1,12]<=[12]}
  corner = s4[1,2] slice(narrow), slice={[2:3], [10:12]}
  ROOT all = $3
}
END
    launch 0 run "$scratch/multiples.hlo" --outputs "$2"
}

test_packed_state_is_carried_saved_and_resumed() {
    write_multiples 1 "$work/x.npy" 's4[3,12] copy(narrow), sharding={devices=[1,12]<=[12]}'
    local job=(run "$work/adder.hlo" --carry "0=0" --inputs "1=$work/x.npy" --checkpoint "$work/c" --resume)
    write_adder 3
    launch 2 "${job[@]}" --inputs "0=$work/x.npy" --steps 2
    write_adder 4 # whose tiles of 3 columns cannot be packed
    launch 0 "${job[@]}" --steps 3
    write_adder 2
    write_multiples 6 "$work/expected.npz" '(s4[3,12], s4[1,2]) tuple(narrow, corner)'
    launch 2 "${job[@]}" --steps 5 --log 1 --expect "$work/expected.npz" | tee "$scratch/log5"
    grep -q $'^5\t-4\t2$' "$scratch/log5" # 6 * 34 and 6 * 35, wrapped around
}

test_packed_outputs_are_verified_and_summarised() {
    write_multiples 1 "$work/x.npy" 's4[3,12] copy(narrow)'
    write_adder 3
    launch 2 run "$work/adder.hlo" --inputs "0=$work/x.npy" --inputs "1=$work/x.npy" --verify |
        tee "$scratch/summary"
    grep -qE 's4\[1,2\] +\[?4,? 6' "$scratch/summary" # 2 * 34 and 2 * 35, wrapped around
}

# The input's three bytes lie as the output's three elements do.
test_packed_and_unpacked_ports_keep_their_own_shapes() {
    echo 'HloModule m ENTRY main { x = s4[6] parameter(0), sharding={devices=[3]<=[3]}
        ROOT y = s4[3] slice(x), slice={[3:6]}, sharding={devices=[3]<=[3]} }' >"$work/half.hlo"
    tensor "$work/x.npz" 's4[6]' '{1, 2, 3, 4, 5, 6}'
    tensor "$work/y.npz" 's4[3]' '{4, 5, 6}'
    launch 0 run "$work/half.hlo" --inputs "$work/x.npz" --expect "$work/y.npz"
}
