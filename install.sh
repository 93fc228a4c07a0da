#!/usr/bin/env bash
# Installs Finwake in .venv. Usage: ./install.sh [EXTRA,...]
set -euo pipefail
cd "$(dirname "$0")"

python_version=$(<.python-version)
if [[ $(.venv/bin/pip --version 2>/dev/null) != *"(python $python_version)" ]]; then
  # uv finds that version of Python, or downloads it.
  bootstrap_directory=$(mktemp -d)
  trap 'rm -rf "$bootstrap_directory"' EXIT
  # Inside the checkout, pyenv's python3 fails if it lacks the version in .python-version.
  (cd "$bootstrap_directory" && python3 -m venv . && bin/pip install --quiet uv)
  "$bootstrap_directory/bin/uv" venv --quiet --clear --seed --python "$python_version" .venv
fi
echo "Installing Finwake and its libraries in .venv."
.venv/bin/pip install -qq --editable ".${1:+[$1]}"
