"""Trains under the launcher that its argument names. Each process prints its place and what it learned."""

import sys

import torch
import torch.distributed as dist

torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
inputs = torch.randn(64, 4)
data = torch.utils.data.TensorDataset(inputs, inputs.sum(dim=1, keepdim=True))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def loss_of(net, batch):
    return torch.nn.functional.mse_loss(net(batch[0]), batch[1])


def train(net, stepper, loader, backward):
    for batch in loader:
        stepper.zero_grad()
        backward(loss_of(net, batch))
        stepper.step()


def report():
    # One write, since the processes of a node share a pipe.
    sys.stdout.write(f"rank {dist.get_rank()} of {dist.get_world_size()} learned {model.weight.sum().item():.6f}\n")


if sys.argv[1] == "torchrun":
    dist.init_process_group("gloo")
    loader = torch.utils.data.DataLoader(data, 4, sampler=torch.utils.data.DistributedSampler(data))
    train(torch.nn.parallel.DistributedDataParallel(model), optimizer, loader, torch.Tensor.backward)
    report()
    dist.barrier()
    dist.destroy_process_group()
elif sys.argv[1] == "accelerate":
    from accelerate import Accelerator
    from accelerate.utils import InitProcessGroupKwargs

    accelerator = Accelerator(cpu=True, kwargs_handlers=[InitProcessGroupKwargs(backend="gloo")])
    train(*accelerator.prepare(model, optimizer, torch.utils.data.DataLoader(data, 4)), accelerator.backward)
    report()
    accelerator.wait_for_everyone()
    accelerator.end_training()
else:
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = model

        def training_step(self, batch):
            return loss_of(self.net, batch)

        def configure_optimizers(self):
            return optimizer

        def on_train_end(self):
            report()

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", strategy="ddp", num_nodes=2, devices=2, max_epochs=1, **quiet)
    trainer.fit(Module(), torch.utils.data.DataLoader(data, 4))
