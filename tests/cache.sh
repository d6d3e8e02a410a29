# shellcheck shell=bash
# Sourced by scripts that keep downloaded tools outside the checkout, where all clones share them.

# cached NAME MAKER ARGUMENT...
# Prints a folder that `MAKER FOLDER ARGUMENT...` has filled, calling it only if the arguments are new.
cached() {
    local name=$1 maker=$2 cache=${XDG_CACHE_HOME:-$HOME/.cache}/shardmill folder
    shift 2
    folder=$cache/$name-$(echo "$@" | sha256sum | cut -c1-12)
    mkdir -p "$cache"
    (
        flock 9
        if [[ ! -e $folder/.complete ]]; then
            echo "making $folder"
            rm -rf "$folder"
            mkdir "$folder"
            "$maker" "$folder" "$@"
            touch "$folder/.complete"
        fi
    ) 9>"$folder.lock" >&2
    echo "$folder"
}
