"""Trains until it is requeued, and then for two more epochs."""

import os
import pathlib
import time

import lightning
import torch

RESTARTS = int(os.environ.get("SLURM_RESTART_COUNT", 0))


class Line(lightning.LightningModule):
    first_epoch = None

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, _):
        if self.first_epoch is None:
            self.first_epoch = self.current_epoch
        if self.current_epoch >= 2:
            pathlib.Path(f"training-{self.global_rank}").touch()
        self.trainer.should_stop = RESTARTS > 0 and self.current_epoch >= self.first_epoch + 2
        time.sleep(0.2)
        return torch.nn.functional.mse_loss(self.layer(batch), 3 * batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


model = Line()
trainer = lightning.Trainer(
    accelerator="cpu", devices=1, num_nodes=2, strategy="ddp", max_epochs=5000, logger=False,
    enable_checkpointing=False, enable_progress_bar=False,
)
trainer.fit(model, torch.utils.data.DataLoader(torch.linspace(0, 1, 8).reshape(-1, 1), batch_size=2))
print(f"rank {trainer.global_rank} resumed at epoch {model.first_epoch} and learned {model.layer.weight.item()}")
