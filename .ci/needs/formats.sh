# The real readers of the exports.
pip install --quiet duckdb pyarrow perfetto
# Later versions of Go compile pprof at its first use.
[ -x "$tools/go/bin/go" ] || micromamba create --quiet --yes --prefix "$tools/go" --channel conda-forge go-nocgo=1.22
# Only PyTorch's _memory_viz.py is run. It is plain Python, and this is the smallest wheel that has it.
[ -d "$tools/torch" ] || pip install --quiet --no-deps --no-compile --only-binary=:all: --python-version 3.12 \
    --platform macosx_11_0_arm64 --target "$tools/torch" torch==2.11.0
export GPUHEAP_TOP_TEST_READERS=$tools/bin/python GPUHEAP_TOP_TEST_GO=$tools/go/bin/go
export GPUHEAP_TOP_TEST_MEMORY_VIZ=$tools/torch/torch/cuda/_memory_viz.py
