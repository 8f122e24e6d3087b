#!/usr/bin/env bash
# Runs clang-format and clang-tidy on the plugin. `setup_system.sh lint` installs them.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/.venv/bin:$PATH
source=compiler_rl/advisors/plugin/source

clang-format-22 --dry-run --Werror "$source"/*.h "$source"/*.cpp

# All files as one, as `compiler-rl setup` compiles them: the time goes into LLVM's headers.
unit=$(mktemp --suffix .cpp)
trap 'rm -f "$unit"' EXIT
printf '#include "%s" // NOLINT\n' "$PWD/$source"/*.cpp >"$unit"
mapfile -t flags <"$source/compile_flags.txt"
headers=$(dirname "$(realpath "$(command -v clang-tidy-22)")")/../include
clang-tidy-22 --quiet --config-file=.clang-tidy "$unit" -- "${flags[@]}" -isystem "$headers" -Wall
