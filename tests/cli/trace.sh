# shellcheck shell=bash disable=SC2154
# Traces. Sourced by run.sh, whose variables and functions these tests use.

# Perfetto rounds times to nanoseconds, and reports slices that then overlap on a track as errors.
test_trace_shows_flights_on_tracks_of_their_own() {
    launch 2 run tests/cli/flights.hlo --trace "$work/trace.json"
    jq '.traceEvents | map(select(.ph == "X")
        | .from = (.ts * 1000 | round) | .to = .from + (.dur * 1000 | round))' \
        "$work/trace.json" >"$work/slices.json"
    jq -e 'group_by(.tid) | all(sort_by(.from, .to) | . as $track
        | all(.pid == $track[0].pid) and all(range(1; length); $track[. - 1].to <= $track[.].from))
        ' "$work/slices.json"
    jq -e '. as $all | map(select(.cat == "flight"))
        | (group_by(.pid) | map(map(.tid) | unique | length) == [2, 2]) and all(. as $flight
            | $all | map(select(.pid == $flight.pid))
            | any(.name == "start " + $flight.name and .from == $flight.from) and
              any(.name == "wait for " + $flight.name and .to == $flight.to))' "$work/slices.json"
}
