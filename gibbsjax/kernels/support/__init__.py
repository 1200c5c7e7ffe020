"""What the kernels stand on: argument checks, the loop over blocks, sharding and pytrees."""
