#!/usr/bin/env bash
# Installs whatever the tests need and is missing, then runs them. Usage: ./test.sh [PYTEST_ARGUMENT...]
set -euo pipefail
cd "$(dirname "$0")"

./install.sh test
export PATH="$PWD/.venv/bin:$PATH:/usr/sbin:$PWD/.venv/mediamtx/bin"

missing_packages=()
# Usage: require_package DEBIAN_PACKAGE PROBE_COMMAND...
require_package() { "${@:2}" &>/dev/null || missing_packages+=("$1"); }
require_package chromium command -v chromium
require_package ffmpeg command -v ffmpeg
require_package iproute2 command -v ip
require_package mosquitto command -v mosquitto
require_package prometheus command -v prometheus
require_package prometheus-alertmanager command -v prometheus-alertmanager
require_package systemd command -v systemd-analyze
require_package gstreamer1.0-tools command -v gst-launch-1.0
require_package gstreamer1.0-plugins-base gst-inspect-1.0 --exists videotestsrc
require_package gstreamer1.0-plugins-good gst-inspect-1.0 --exists rtph264pay
require_package gstreamer1.0-plugins-bad gst-inspect-1.0 --exists x265enc
require_package gstreamer1.0-plugins-ugly gst-inspect-1.0 --exists x264enc

run_as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }
if ((${#missing_packages[@]})); then
  if ! command -v apt-get >/dev/null; then
    echo "Install the equivalents of these Debian packages: ${missing_packages[*]}" >&2
    exit 1
  fi
  echo "Installing with apt-get: ${missing_packages[*]}"
  run_as_root apt-get update -qq
  run_as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing_packages[@]}" >/dev/null
  # Debian starts a server when it is installed. The tests start their own, on loopback.
  for package in "${missing_packages[@]}"; do
    if [[ -d /run/systemd/system && $package =~ ^(mosquitto|prometheus) ]]; then
      run_as_root systemctl disable --now "$package"
    fi
  done
fi

# Debian has no mediamtx. py-rattler installs conda-forge's build, and needs no conda.
if ! command -v mediamtx >/dev/null; then
  echo "Installing mediamtx from conda-forge in .venv/mediamtx."
  python - <<'PYTHON'
import asyncio

from rattler import VirtualPackage, install, solve

records = asyncio.run(solve(["conda-forge"], ["mediamtx"], virtual_packages=VirtualPackage.detect()))
asyncio.run(install(records, ".venv/mediamtx", show_progress=False))
PYTHON
fi

exec pytest "$@"
