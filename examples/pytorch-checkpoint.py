"""Trains across time limits, preemptions and reboots, and loses no step. With PyTorch in your environment:

    muster run --time 4h --warn USR1@5m --resume 20 --grace 2m -- python examples/pytorch-checkpoint.py

It saves a checkpoint when it is warned or stopped, and every so often in case its node dies.
"""

import argparse
import os
import signal
import time

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=100_000)
parser.add_argument("--checkpoint", default="checkpoint.pt", help="on a disk that every node sees")
parser.add_argument("--pause", type=float, default=0, help="seconds a step, to stand in for a large model")
args = parser.parse_args()

SAVE_EVERY_SECONDS = 600
must_stop = False


def stop_soon(signum, frame):
    # Saving here could catch the model in the middle of a step.
    global must_stop
    must_stop = True


signal.signal(signal.SIGUSR1, stop_soon)  # --warn
signal.signal(signal.SIGTERM, stop_soon)  # A preemption, a reboot or a cancel.

torch.manual_seed(0)
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
step = 0
if os.path.exists(args.checkpoint):
    saved = torch.load(args.checkpoint)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    torch.set_rng_state(saved["rng"])
    step = saved["step"]


def save():
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state()}
    # A kill in the middle of the write must leave the earlier checkpoint whole.
    with open(f"{args.checkpoint}.new", "wb") as file:
        torch.save({**state, "step": step}, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(f"{args.checkpoint}.new", args.checkpoint)
    print(f"saved step {step}")


print(f"starting from step {step}")
saved_at = time.monotonic()
while step < args.steps and not must_stop:
    inputs = torch.randn(32, 8)
    loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    step += 1
    time.sleep(args.pause)
    if time.monotonic() - saved_at > SAVE_EVERY_SECONDS:
        save()
        saved_at = time.monotonic()

save()
# Exiting 0 is safe: a run that was warned or stopped never counts as a success.
if step == args.steps:
    print(f"finished with the weights {model.weight.sum().item():.9f}")
