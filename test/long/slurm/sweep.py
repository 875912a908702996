import os
import pathlib

import hydra


@hydra.main(version_base=None)
def trial(config):
    gpus = len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))
    result = f"{1 / config.rate} task {os.environ['SLURM_ARRAY_TASK_ID']} gpus {gpus}"
    pathlib.Path(f"trial-{config.rate}").write_text(result)


if __name__ == "__main__":
    trial()
