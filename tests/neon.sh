#!/usr/bin/env bash
# Runs the native engine's tests on NEON: conda-forge's arm64 Python under qemu-user.
# Needs micromamba and qemu-user-static. Installs nothing outside build/neon.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD/build/neon
python_version=$(cat .python-version)
qemu=$(command -v qemu-aarch64-static) || { echo "Install qemu-user-static first." >&2; exit 1; }
command -v micromamba >/dev/null || { echo "Install micromamba first." >&2; exit 1; }

if [ ! -e "$root/ready" ]; then
    # The sysroot package provides the C library and the dynamic loader.
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --prefix "$root/env" --no-pyc \
        --channel conda-forge --platform linux-aarch64 \
        "python=$python_version" libstdcxx "sysroot_linux-aarch64>=2.28"
    python3 -m pip install --quiet --no-compile --target "$root/site" --only-binary :all: \
        --python-version "$python_version" \
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
        --platform manylinux2014_aarch64 \
        hypothesis joblib lazy-loader llvmlite numpy platformdirs psutil pytest pytest-timeout \
        rich safetensors scipy threadpoolctl
    touch "$root/ready"
fi

PYTHONPATH=$root/site:$PWD/src "$qemu" -cpu neoverse-n1 \
    -L "$root/env/aarch64-conda-linux-gnu/sysroot" "$root/env/bin/python3" \
    -m pytest -p no:cacheprovider "$@" tests/jit/test_elementary.py \
    tests/engines/native/test_engines_agree.py tests/engines/native/test_zero_skipping.py
