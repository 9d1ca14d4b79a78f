#!/usr/bin/env bash
# Usage: test_build.sh sanitize|clang|plain-c [pytest arguments]
# Builds a copy in another way, and runs the tests on it with the packages of $PYTHON.
source "$(dirname "$0")/common.sh"

kind=$1
shift
enter_copy
run=()
case $kind in
sanitize)
    # Bounds checks, and the address and undefined-behaviour sanitisers. Python's own flags make
    # signed overflow wrap, which would hide it.
    flags="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-wrapv"
    export CC=gcc FASTLR_CHECKED_BUILD=1 CFLAGS=$flags LDFLAGS=$flags
    run=(env PYTHONMALLOC=malloc UBSAN_OPTIONS=print_stacktrace=1
        ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
        LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)")
    set -- --capture=sys -m "not huge and not system" "$@"
    ;;
clang) export CC=clang LDSHARED="clang -shared" ;;
plain-c) export CFLAGS=-DFASTLR_PLAIN_C ;;
*) echo "unknown build: $kind" >&2 && exit 2 ;;
esac
"$python" setup.py -q build_ext --inplace >/dev/null
"${run[@]}" "$python" -m pytest -q -n 2 "$@"
