#!/bin/sh
# usage: digest.sh PROCESSOR_FAMILY GCC_VERSION COMPILER_SOURCE_COUNT SOURCE...
# Prints a header that identifies the build. Cache keys use a digest of PROCESSOR_FAMILY, GCC_VERSION
# and the first sources, which are the compiler's. Bundles, which move between machines, use a digest
# of all the sources, since the others decide how weights are packed.
set -eu
family=$1 gcc=$2 count=$3
shift 3
compiler=$(printf '%s\0' "$@" | head -z -n "$count" | xargs -0 cat | sha256sum)
printf '#define KILN_PROCESSOR_FAMILY "%s"\n' "$family"
printf '#define KILN_SOURCE_DIGEST "%s"\n' "$(cat "$@" | sha256sum | cut -c 1-12)"
printf '#define KILN_COMPILER_DIGEST "%s"\n' "$(echo "$family $gcc $compiler" | sha256sum | cut -c 1-23)"
