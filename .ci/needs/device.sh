# nvcc, ptxas and nvlink, with which the relinking of real cubins is tested without a GPU.
pip install --quiet --upgrade --target "$tools/cuda" \
    'nvidia-cuda-nvcc==13.0.*' 'nvidia-nvvm==13.0.*' 'nvidia-cuda-crt==13.0.*' 'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-cccl==13.0.*'
export PATH=$PATH:$tools/cuda/nvidia/cu13/bin
