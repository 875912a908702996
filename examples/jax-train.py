"""Data-parallel training of a small network, which resumes from its last checkpoint.

    muster run --gang 3 --jax --retries 2 -- python examples/jax-train.py --checkpoints DIR

Every rank must see the same DIR.
"""

import argparse
import os
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.distributed import global_state  # JAX has no public name for its barriers
from jax.sharding import Mesh, NamedSharding, PartitionSpec

FEATURES, HIDDEN, ROWS_PER_DEVICE = 8, 32, 64
LEARNING_RATE = 0.05
BARRIER_TIMEOUT_MS = 600_000


def initial_weights():
    random = np.random.default_rng(0)
    return {
        "hidden": random.normal(0, 0.3, (FEATURES, HIDDEN)).astype(np.float32),
        "output": random.normal(0, 0.3, HIDDEN).astype(np.float32),
    }


def load(path):
    if not path.exists():
        return 0, initial_weights()
    with np.load(path) as saved:
        return int(saved["step"]), {name: saved[name] for name in ("hidden", "output")}


def save(path, step, weights):
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial.npz")
    np.savez(partial, step=step, **jax.device_get(weights))
    partial.replace(path)  # so that a crash leaves the old checkpoint or the new one


def own_rows(step):
    """This rank's part of a batch. It depends only on the step, so a resumed run ends with the same weights."""
    random = np.random.default_rng([step, jax.process_index()])
    inputs = random.normal(size=(ROWS_PER_DEVICE * jax.local_device_count(), FEATURES)).astype(np.float32)
    return inputs, np.sin(inputs[:, 0]) + 0.5 * inputs[:, 1]


def loss_of(weights, inputs, targets):
    return jnp.mean((jnp.tanh(inputs @ weights["hidden"]) @ weights["output"] - targets) ** 2)


def train_step(weights, inputs, targets):
    loss, gradients = jax.value_and_grad(loss_of)(weights, inputs, targets)
    return jax.tree.map(lambda weight, slope: weight - LEARNING_RATE * slope, weights, gradients), loss


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--checkpoints", type=Path, required=True, metavar="DIR")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--every", type=int, default=50, help="steps between checkpoints")
    parser.add_argument("--on-checkpoint", metavar="COMMAND", help="run by rank 0 after each, such as an upload")
    options = parser.parse_args()

    jax.distributed.initialize()
    rank = jax.process_index()
    mesh = Mesh(jax.devices(), ["data"])
    split, whole = NamedSharding(mesh, PartitionSpec("data")), NamedSharding(mesh, PartitionSpec())
    step_once = jax.jit(train_step, out_shardings=whole)

    path = options.checkpoints / "weights.npz"
    done, weights = load(path)
    weights = jax.tree.map(lambda weight: jax.make_array_from_process_local_data(whole, weight), weights)
    print(f"rank {rank} of {jax.process_count()} (pid {os.getpid()}) starts after step {done}")

    for step in range(done + 1, options.steps + 1):
        batch = [jax.make_array_from_process_local_data(split, rows) for rows in own_rows(step)]
        weights, loss = jax.block_until_ready(step_once(weights, *batch))
        if step % options.every != 0 and step != options.steps:
            continue
        if rank == 0:
            save(path, step, weights)
            print(f"step {step}: loss {float(loss):.6f}")
            if options.on_checkpoint:
                subprocess.run(options.on_checkpoint, shell=True, check=True)
        global_state.client.wait_at_barrier("checkpoint", BARRIER_TIMEOUT_MS)


if __name__ == "__main__":
    main()
