# shellcheck shell=bash disable=SC2154
# Tests of the manual. Sourced by run.sh, whose variables and functions these tests use.

# Runs a command as the manual shows it, with or without mpirun.
run_as_shown() {
    local words ranks=0
    mapfile -t words < <(xargs printf '%s\n' <<<"$1")
    if [[ ${words[*]:0:3} == 'mpirun --oversubscribe -n' ]]; then
        ranks=${words[3]} words=("${words[@]:4}")
    fi
    [[ ${words[0]} == shardmill ]] || { echo "cannot run: $1" >&2 && return 1; }
    launch "$ranks" "${words[@]:1}"
}

# Runs the commands in the console blocks of the page $1, which must have at least $2 of them. The
# lines after a command must be among those that it prints, in order. "..." stands for any text, and
# a run of blanks counts as one.
page_is_true() {
    local line pattern printed commands=0
    # shellcheck disable=SC2162 # without -r, a backslash continues a command on the next line
    while read line; do
        if [[ $line == '$ '* ]]; then
            printed=$(run_as_shown "${line#'$ '}" | tr -s ' \t' ' ')
            commands=$((commands + 1))
            continue
        fi
        while [[ -n $line ]]; do
            pattern=${line%%...*}
            [[ $printed == *"$pattern"* ]] || { echo "not printed: $pattern; only: $printed" && false; }
            printed=${printed#*"$pattern"} line=${line#"$pattern"} line=${line#...}
        done
    done < <(sed -En '/^\x60{3}console/,/^\x60{3}$/{/^\x60{3}/d;p}' "$root/docs/$1" | tr -s ' \t' ' ')
    ((commands >= $2))
}

test_manual_tutorial_is_true() {
    cp examples/tutorial/*.{mlir,npz} examples/tutorial/fix.json "$work"
    grep -qxF "$(<examples/tutorial/fix.json)" docs/tutorial.md
    cd "$work" || return
    page_is_true tutorial.md 6
    same 'all-reduce all-reduce all-reduce all-reduce' "$(jq -r '.collectives[].kind' after.json | xargs)"
    [[ -s trained.safetensors ]]
}

test_manual_planning_is_true() {
    cp "$mlp"/*.{hlo,json} "$work"
    cd "$work" || return
    page_is_true planning.md 5
}

test_manual_handover_is_true() {
    cp "$mlp"/*.{hlo,npz} "$work"
    cd "$work" || return
    page_is_true handover.md 2
}

test_manual_usage_is_true() {
    page_is_true usage.md 1
}

test_manual_links_lead_somewhere() {
    /usr/bin/python3 -B tests/links.py ./*.md docs examples
}
