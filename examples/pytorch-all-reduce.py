"""Sums a tensor over a gang's ranks. With PyTorch in your environment:

    muster run --gang 2 -- python examples/pytorch-all-reduce.py

Add --gpus 1 to use a GPU in each rank, and --spread for one rank a node.
"""

import torch
import torch.distributed as dist

device = "cuda" if torch.cuda.is_available() else "cpu"
# Muster sets MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE, so no launcher is needed.
dist.init_process_group("nccl" if device == "cuda" else "gloo")
rank, size = dist.get_rank(), dist.get_world_size()

total = torch.tensor([rank + 1], device=device)
dist.all_reduce(total)
print(f"rank {rank} of {size}: the sum is {total.item()}")
dist.destroy_process_group()
