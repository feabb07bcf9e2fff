"""Trains a small transformer with dropout: killable.py FRAMEWORK RANKS FOLDER...

It makes one run in each folder, resuming if there is a checkpoint, and dies of SIGKILL in a folder called "killed".
Each rank logs the rows that it trains on, and rank 0 saves the last weights.
"""

import json
import os
import random
import signal
import sys
from pathlib import Path

import torch
import transformers

import samplestore
from samplestore.torch import DataLoader

ROWS, BATCH, EPOCHS, ACCUMULATION = 43, 6, 3, 2
"""An epoch has 8 batches, and its last has 1 row."""
SAVE_EVERY, FATAL_BATCH = 3, 15
"""So the last checkpoint before the kill comes after 4 batches of the second epoch."""
WORDS = ["pad", "end", *(f"w{i}" for i in range(ROWS))]


def write_data(path):
    rows = [[row, *random.Random(row).choices(range(ROWS), k=3 + row % 4)] for row in range(ROWS)]
    with samplestore.open(path) as store:
        store.write_dataset("tokens", [[2 + word for word in row] for row in rows])
        store.write_dataset("texts", [" ".join(f"w{word}" for word in row) + " " for row in rows])


def new_model():
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=len(WORDS), n_positions=16, n_embd=16, n_layer=1, n_head=2, bos_token_id=1, eos_token_id=1
    )
    return transformers.GPT2LMHeadModel(config)


def new_tokenizer():
    import tokenizers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "pad"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="pad", eos_token="end")


def pad(examples):
    """Hides a random token, so that the weights depend on the seeding of each step."""
    rows = [torch.as_tensor(example["input_ids"]) for example in examples]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    ids[:, random.randrange(1, 4)] = 1
    return {"input_ids": ids, "labels": ids.masked_fill(ids == 0, -100)}


def collate(batch):
    return pad(batch.examples)


def watch(model, folder):
    seen = []

    def log(module, inputs):
        if not module.training:
            return
        seen.append(None)
        if folder.name == "killed" and len(seen) == FATAL_BATCH:
            os.kill(os.getpid(), signal.SIGKILL)
        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        with (folder / f"rows{rank}.jsonl").open("a") as file:
            print(json.dumps((inputs[0][:, 0] - 2).tolist()), file=file)

    model.transformer.wte.register_forward_pre_hook(log)


def trainer_options(folder):
    return {
        "output_dir": folder, "num_train_epochs": EPOCHS, "gradient_accumulation_steps": ACCUMULATION,
        "save_steps": SAVE_EVERY, "eval_strategy": "epoch", "learning_rate": 0.01, "dataloader_num_workers": 1,
        "use_cpu": True, "ddp_backend": "gloo" if "RANK" in os.environ else None, "bf16": False, "report_to": "none",
        "disable_tqdm": True,
    }  # fmt: skip


def with_trainer(store, model, folder, _):
    from samplestore.transformers import Trainer

    arguments = transformers.TrainingArguments(**trainer_options(folder))
    held_out = store.loader("tokens", 12, order="sequential")
    trainer = Trainer(model, arguments, pad, train_dataset=store.loader("tokens", BATCH, seed=7), eval_dataset=held_out)
    trainer.train(transformers.trainer_utils.get_last_checkpoint(folder))


def with_trl(store, model, folder, _):
    import trl

    from samplestore.trl import SFTTrainer

    trainer = SFTTrainer(
        model,
        trl.SFTConfig(**trainer_options(folder), gradient_checkpointing=False),
        train_dataset=store.loader("texts", BATCH, seed=7),
        eval_dataset=store.loader("texts", 12, order="sequential"),
        processing_class=new_tokenizer(),
    )
    trainer.train(transformers.trainer_utils.get_last_checkpoint(folder))


def with_accelerate(store, model, folder, _):
    from accelerate import Accelerator, DataLoaderConfiguration

    batches = DataLoader(store.loader("tokens", BATCH, seed=7), collate_fn=collate, num_workers=1)
    held_out = DataLoader(store.loader("tokens", 12), collate_fn=collate)
    config = DataLoaderConfiguration(split_batches=True)
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=ACCUMULATION, dataloader_config=config)
    optimiser = torch.optim.AdamW(model.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, EPOCHS * len(batches) // ACCUMULATION)
    model, optimiser, schedule, batches, held_out = accelerator.prepare(model, optimiser, schedule, batches, held_out)
    if saved := sorted(folder.glob("step*")):
        accelerator.load_state(saved[-1])
    for epoch in range(EPOCHS):
        batches.set_epoch(epoch)
        model.train()
        for batch in batches:
            with accelerator.accumulate(model):
                accelerator.backward(model(**batch).loss)
                assert schedule.get_last_lr()[0] > 0
                optimiser.step()
                schedule.step()
                optimiser.zero_grad()
            if batches.loader.position.step % (SAVE_EVERY * ACCUMULATION) == 0:
                accelerator.save_state(folder / f"step{batches.loader.position.step:03}")
        model.eval()
        gathered = torch.cat([accelerator.gather_for_metrics(batch["input_ids"][:, 0]) for batch in held_out])
        assert sorted(gathered.tolist()) == list(range(2, 2 + ROWS))


def with_lightning(store, model, folder, ranks):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            return self.model(**batch).loss

        def validation_step(self, batch):
            self.model(**batch)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), 0.01)

    batches = DataLoader(store.loader("tokens", BATCH, seed=7), collate_fn=collate, num_workers=1)
    held_out = DataLoader(store.loader("tokens", 12), collate_fn=collate)
    trainer = lightning.Trainer(
        accelerator="cpu", devices=ranks, strategy="ddp" if ranks > 1 else "auto", logger=False,
        max_epochs=EPOCHS, accumulate_grad_batches=ACCUMULATION, enable_progress_bar=False,
        callbacks=lightning.pytorch.callbacks.ModelCheckpoint(folder, every_n_train_steps=SAVE_EVERY),
    )  # fmt: skip
    trainer.fit(Module(), batches, held_out, ckpt_path=next(folder.glob("*.ckpt"), None))


if __name__ == "__main__":
    torch.multiprocessing.set_start_method("fork")  # which starts a worker soonest
    framework, ranks, *folders = sys.argv[1:]
    for folder in map(Path, folders):
        folder.mkdir(exist_ok=True)
        model = new_model()
        torch.manual_seed(int(os.environ.get("LOCAL_RANK", 0)))
        watch(model, folder)
        with samplestore.open("data.db", read_only=True) as store:
            globals()[f"with_{framework}"](store, model, folder, int(ranks))
        if int(os.environ.get("LOCAL_RANK", 0)) == 0:
            torch.save(model.state_dict(), folder / "weights.pt")
