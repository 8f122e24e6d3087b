#!/usr/bin/env bash
# Makes .venv with the versions in constraints.txt.
#   tools/setup_python.sh run    compiler-rl alone
#   tools/setup_python.sh dev    with its extras, and what the tests and linters need
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1:-}" in
  run) wanted=(--editable .) ;;
  dev) wanted=(--editable '.[distributed,mlgo]' --group dev) ;;
  *) echo "Usage: $0 run|dev" >&2; exit 2 ;;
esac

make_venv() {
  local supported='import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))'
  for python in python3 python3.11 python3.12 python3.13; do
    if "$python" -c "$supported" 2>/dev/null; then
      "$python" -m venv .venv
      return
    fi
  done
  if command -v uv >/dev/null; then
    uv venv --seed --allow-existing --python 3.11 .venv
    return
  fi
  echo "This needs Python 3.11, 3.12 or 3.13 with venv. On Debian or Ubuntu, run:" >&2
  echo "  sudo apt-get install python3-venv" >&2
  exit 1
}

[[ -x .venv/bin/pip ]] || make_venv

# Unlike pip, uv can lift TF-Agents' outdated pins; see [tool.uv] in pyproject.toml.
[[ -x .venv/bin/uv ]] || .venv/bin/pip install --quiet --constraint constraints.txt uv

# uv reads none of pip's settings, so a mirror and its certificate are handed on.
pip_setting() { .venv/bin/pip config get "global.$1" 2>/dev/null || true; }
index=${UV_DEFAULT_INDEX:-${PIP_INDEX_URL:-$(pip_setting index-url)}}
certificate=${SSL_CERT_FILE:-${PIP_CERT:-$(pip_setting cert)}}
[[ -z $index ]] || export UV_DEFAULT_INDEX=$index
[[ -z $certificate ]] || export SSL_CERT_FILE=$certificate

.venv/bin/uv pip install --python .venv/bin/python --constraint constraints.txt "${wanted[@]}"
