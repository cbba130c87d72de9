# SPDX-License-Identifier: MIT
"""usage: distributed_jobs.py JOB WORLD_SIZE IMAGE FOLDER

Runs one of the jobs below as forked ranks, which share the cost of importing the frameworks.
A rank writes each step that it trains on to FOLDER/RANK.log, as a line of JSON.
"""

import json
import os
import signal
import sys
from pathlib import Path

import dlfs.torch
import torch
import torch.distributed
from torch.nn.parallel import DistributedDataParallel

JOB, WORLD_SIZE, IMAGE, FOLDER = sys.argv[1], int(sys.argv[2]), sys.argv[3], Path(sys.argv[4])
CHECKPOINT = FOLDER / "checkpoint"


def to_tensors(batch):
    values = torch.from_numpy(batch.array("<i8")[:, :1])
    return values, torch.from_numpy(batch.is_pad)


def make_dataset():
    return dlfs.torch.IterableDataset(IMAGE, 16, batch_transform=to_tensors)


def log(epoch, values, is_pad):
    with open(FOLDER / f"{torch.distributed.get_rank()}.log", "a") as file:
        print(json.dumps([epoch, values[~is_pad].flatten().tolist()]), file=file)


def loss_of(model, values):
    return model(values.float() / 1000).square().mean()


def ddp():
    """The first run is killed two steps after its checkpoint, and a later one resumes there."""
    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    is_resumed = CHECKPOINT.exists()
    loader = dlfs.torch.DataLoader(make_dataset(), num_workers=1 if is_resumed else 2)
    if is_resumed:
        loader.load_state_dict(torch.load(CHECKPOINT))
    for epoch in range(loader.epoch, 2):
        loader.set_epoch(epoch)
        for step, (values, is_pad) in enumerate(loader, 1):
            optimizer.zero_grad()
            loss_of(model, values).backward()
            optimizer.step()
            log(epoch, values, is_pad)
            if not is_resumed and step == 11 and torch.distributed.get_rank() == 0:
                torch.save(loader.state_dict(), CHECKPOINT)
            if not is_resumed and step == 13:
                torch.distributed.barrier()
                os.killpg(0, signal.SIGKILL)


def plain():
    """The stock loader with spawned workers, then a Loader that is older than the group."""
    loader = torch.utils.data.DataLoader(
        dlfs.torch.IterableDataset(IMAGE, 16), None, num_workers=1, multiprocessing_context="spawn"
    )
    for batch, _ in loader:
        log(0, *to_tensors(batch))
    for batch in EARLY_LOADER:
        log(1, *to_tensors(batch))


def lightning_fit():
    """Stops within epoch 0 and at its end, and resumes from a checkpoint each time."""
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch):
            log(self.current_epoch, *batch)
            return loss_of(self.layer, batch[0])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    class Stop(lightning.Callback):
        def on_train_batch_end(self, trainer, *_):
            if trainer.global_step == 11:
                trainer.save_checkpoint(CHECKPOINT)
                raise InterruptedError

    def fit(epochs, *callbacks):
        trainer = lightning.Trainer(
            accelerator="cpu",
            strategy="ddp",
            devices=WORLD_SIZE,
            max_epochs=epochs,
            callbacks=list(callbacks),
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
        )
        loader = dlfs.torch.DataLoader(make_dataset(), num_workers=2)
        trainer.fit(Module(), loader, ckpt_path=CHECKPOINT if CHECKPOINT.exists() else None)
        trainer.save_checkpoint(CHECKPOINT)

    try:
        fit(1, Stop())
    except InterruptedError:
        fit(1)
    fit(2)


def accelerate_fit():
    import accelerate

    accelerator = accelerate.Accelerator(cpu=True)
    assert accelerator.num_processes == WORLD_SIZE
    model = accelerator.prepare(torch.nn.Linear(1, 1))
    loader = accelerator.prepare(dlfs.torch.DataLoader(make_dataset(), num_workers=1))
    for epoch in range(2):
        for values, is_pad in loader:
            accelerator.backward(loss_of(model, values))
            log(epoch, values, is_pad)
    accelerator.save_state(CHECKPOINT)
    accelerator.wait_for_everyone()
    loader.set_epoch(0)
    accelerator.load_state(CHECKPOINT)
    assert loader.epoch == 2
    try:
        list(accelerator.prepare(torch.utils.data.DataLoader(make_dataset(), None)))
    except RuntimeError as error:
        assert "a second time" in str(error)
    else:
        raise AssertionError("the stock loader was shared out twice")


def run_rank(rank):
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(WORLD_SIZE),
        LOCAL_WORLD_SIZE=str(WORLD_SIZE),
        MASTER_ADDR="127.0.0.1",
        GLOO_SOCKET_IFNAME="lo",
    )
    store = FOLDER / f"store-{os.getppid()}"
    torch.distributed.init_process_group(
        "gloo", f"file://{store}", rank=rank, world_size=WORLD_SIZE
    )
    globals()[JOB]()
    torch.distributed.barrier()


if __name__ == "__main__":
    if JOB.endswith("_fit"):
        __import__(JOB.removesuffix("_fit"))
    EARLY_LOADER = dlfs.Loader(IMAGE, 16)
    torch.multiprocessing.start_processes(run_rank, nprocs=WORLD_SIZE, start_method="fork")
