# shellcheck shell=bash
# The build with ASan, UBSan and libFuzzer's coverage, which scripts/fuzz and `scripts/test sanitizers` share.

sanitized=build/sanitized

# Takes the targets.
build_sanitized() {
  need_listed_packages build
  need_listed_packages fuzz
  need_packages catch2
  # Clang 14 cannot assemble a coroutine that has the check "function". "vptr" probes memory through a pipe, which the
  # gateway's filter refuses.
  local checks="-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=function,vptr -fno-sanitize-recover=all"
  cmake -S . -B $sanitized -G Ninja --log-level=WARNING -DREMAND_FUZZ=ON -DREMAND_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitized \
    -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS="-O1 -gline-tables-only $checks" >/dev/null
  cmake --build $sanitized --parallel "$(nproc)" --target "$@"
}
