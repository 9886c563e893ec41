#!/usr/bin/env bash
# Runs the fuzzers that are built in BUILD_DIRECTORY, one per processor at a time.
# usage: fuzz.sh BUILD_DIRECTORY [SECONDS [TARGET ...]]
set -euo pipefail
shopt -s nullglob
build_directory=$1 seconds=${2:-900} targets=("${@:3}")
all_targets=(builder onnx graphdef savedmodel json pdmodel weights npy)
((${#targets[@]})) || targets=("${all_targets[@]}")

list_fixtures() {
    case $1 in
    json) echo tests/frontend/{paddle/*,paddle/ops/*,saved}/*.json ;;
    weights) echo tests/frontend/paddle/{branches,residual}/*.json tests/frontend/saved/*.json tests/frontend/onnx/windows/*.onnx ;;
    pdmodel) echo tests/frontend/legacy/*/*.pdmodel ;;
    onnx) echo tests/frontend/{onnx/*,refused}/*.onnx ;;
    graphdef) echo tests/frontend/tensorflow/*/*.pb ;;
    savedmodel) echo tests/frontend/saved_model/{*,refused/*}/saved_model.pb ;;
    npy) echo tests/frontend/*/*/[xy].npy ;;
    builder) ;;
    *) echo "fuzz: unknown TARGET $1; expected one of: ${all_targets[*]}" >&2 && return 2 ;;
    esac
}

# A seed is a fixture followed by its weights, as tests/fuzzers/model.c and saved_model.c expect.
write_seed() {
    cat "$1"
    for variables in "${1%/*}"/variables/*.index "${1%/*}"/variables/*.data-*; do
        printf -- --variables-- | cat - "$variables"
    done
    for weights in "${1%.*}".[pw]{diparams,eights} "${1%/*}"/*.bin; do
        printf -- --weights-- | cat - "$weights"
    done
}

run_fuzzer() {
    local target=$1 program=model corpus=$build_directory/corpus/$1 fixtures
    fixtures=$(list_fixtures "$target")
    mkdir -p "$corpus" "$build_directory/findings"
    for fixture in $fixtures; do
        write_seed "$fixture" >"$corpus/${fixture//\//_}"
    done
    [[ $target != builder && $target != npy ]] || program=$target
    [[ $target != savedmodel ]] || program=saved_model
    [[ $target != weights ]] || export KILN_FUZZ_WEIGHTS=1
    # The entropic schedule would take most of the time, on inputs that reach this much code.
    if "$build_directory/tests/fuzzers/fuzz-$program" "$corpus" -max_total_time="$seconds" -timeout=20 -entropic=0 -print_final_stats=1 \
        -artifact_prefix="$build_directory/findings/$target-" >"$build_directory/$target.log" 2>&1; then
        echo "$target: nothing found in $(awk '/executed_units/ {print $2}' "$build_directory/$target.log") inputs"
    else
        echo "$target: FOUND A BUG, see $build_directory/$target.log"
    fi
}

export ASAN_OPTIONS=malloc_context_size=2:quarantine_size_mb=16 UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
for target in "${targets[@]}"; do
    list_fixtures "$target" >/dev/null
done
for target in "${targets[@]}"; do
    (($(jobs -rp | wc -l) < $(nproc))) || wait -n
    run_fuzzer "$target" &
done | tee "$build_directory/summary"
! grep -q FOUND "$build_directory/summary"
