"""`--cuda`: the times of kernels and copies on NVIDIA GPUs, whichever library launches them."""
