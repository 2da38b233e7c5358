# Every supported CPython, a C++ compiler for the stand-in PyTorch, and NVTX's headers.
command -v c++ >/dev/null || { apt-get update -qq && apt-get install -qq -y g++; }
GPUHEAP_TOP_TEST_PYTHONS=
for version in 3.9 3.10 3.11 3.12 3.13 3.14; do
    python=$tools/python$version/bin/python3
    [ -x "$python" ] || micromamba create --quiet --yes --prefix "$tools/python$version" --channel conda-forge "python=$version"
    GPUHEAP_TOP_TEST_PYTHONS+=${GPUHEAP_TOP_TEST_PYTHONS:+:}$python
done
[ -d "$tools/nvtx" ] || pip install --quiet --no-deps --target "$tools/nvtx" "nvidia-nvtx==13.0.*"
export GPUHEAP_TOP_TEST_PYTHONS GPUHEAP_TOP_TEST_NVTX=$tools/nvtx/nvidia/cu13/include
