"""Hugging Face's Trainer and TRL's SFTTrainer, on one rank."""

import pickle

import numpy as np
import pytest

import samplestore
from samplestore import orders

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
trl = pytest.importorskip("trl")
datasets = pytest.importorskip("datasets")
killable = pytest.importorskip("killable")
DataLoader = pytest.importorskip("samplestore.torch").DataLoader
Trainer = pytest.importorskip("samplestore.transformers").Trainer
SFTTrainer = pytest.importorskip("samplestore.trl").SFTTrainer

QUIET = {"use_cpu": True, "report_to": "none", "disable_tqdm": True, "logging_strategy": "no", "bf16": False}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net, self.trained = torch.nn.Linear(1, 1), []
        torch.nn.init.ones_(self.net.weight), torch.nn.init.zeros_(self.net.bias)

    def forward(self, input_ids, labels):
        if self.training:
            self.trained.append(input_ids[:, 0].tolist())
        return {"loss": self.net(input_ids[:, :1].float()).mean(), "logits": input_ids[:, 0]}


def train(folder, dataset, kind=Trainer, step=0, **options):
    """Returns the rows of each batch."""
    options = {"num_train_epochs": 2, "save_steps": 99 if step else 1, **options}
    trainer = kind(Model(), transformers.TrainingArguments(folder, **QUIET, **options), train_dataset=dataset)
    trainer.train(str(folder / f"checkpoint-{step}") if step else None)
    return trainer.model.trained


def rows(loader, count):
    return [batch.rows.tolist() for batch, _ in zip(loader, range(count), strict=False)]


@pytest.mark.parametrize(
    ("spec", "options", "cuts"),
    [
        ({"batch": 13}, {}, range(1, 8)),
        ({"order": orders.PK(p=2, k=5)}, {"gradient_accumulation_steps": 2}, [2, 4, 5, 7, 9]),
        ({"max_samples": 13}, {"max_steps": 4, "gradient_accumulation_steps": 3}, [3, 6, 9]),
        ({"batch": 13, "epochs": 0}, {"max_steps": 6}, range(1, 6)),
    ],
)
def test_every_checkpoint_resumes(store, tmp_path, spec, options, cuts):
    whole = train(tmp_path, store.loader("train", **spec), **options)
    assert len(whole) > cuts[-1]
    assert whole == rows(store.loader("train", **spec | {"epochs": 0}), len(whole))
    for step, cut in enumerate(cuts, 1):
        assert train(tmp_path, store.loader("train", **spec), step=step, **options) == whole[cut:]


def test_a_plain_trainer_resumes_our_data_loader(store, tmp_path):
    class Plain(transformers.Trainer):
        def get_train_dataloader(self):
            return DataLoader(self.train_dataset, collate_fn=lambda batch: self.data_collator(batch.examples))

    loader = store.loader("train", 13, name="main")
    whole = train(tmp_path, loader, Plain)
    assert whole == rows(store.loader("train", 13, epochs=2), 8)
    for step in 4, 6:
        assert train(tmp_path, loader, Plain, step) == whole[step:]


def test_a_plain_trainer_takes_a_dataset(store, tmp_path):
    whole = train(tmp_path, store.dataset("train"), transformers.Trainer, per_device_train_batch_size=13)
    assert sorted(row for batch in whole for row in batch) == sorted(2 * list(range(50)))
    assert train(tmp_path, store.dataset("train"), transformers.Trainer, 5, per_device_train_batch_size=13) == whole[5:]


def test_what_cannot_be_exact_is_refused(store, tmp_path):
    train(tmp_path, store.loader("train", 13), max_steps=1)
    with pytest.raises(samplestore.MismatchError, match="ignore_data_skip"):
        train(tmp_path, store.loader("train", 13, seed=1), step=1)
    with pytest.raises(samplestore.MismatchError, match="gradient_accumulation_steps=1"):
        train(tmp_path, store.loader("train", 13), step=1, gradient_accumulation_steps=2)
    with pytest.raises(samplestore.InvalidError, match="epochs="):
        train(tmp_path, store.loader("train", 13, epochs=2))
    with pytest.raises(samplestore.InvalidError, match=r"samplestore\.transformers\.Trainer"):
        train(tmp_path, store.loader("train", 13), transformers.Trainer)
    with pytest.raises(TypeError, match=r"samplestore\.transformers\.Trainer"):
        train(tmp_path, DataLoader(store.loader("train", 13)), transformers.Trainer)


@pytest.mark.parametrize("last", ["short", "pad"])
def test_an_evaluation_has_each_row_once(store, tmp_path, last):
    loader = store.loader("train", 13, order="sequential", last=last)
    trainer = Trainer(Model(), transformers.TrainingArguments(tmp_path, **QUIET), eval_dataset=loader)
    for _ in range(2):
        assert trainer.predict(loader).predictions.tolist() == list(range(50))
    with pytest.raises(samplestore.InvalidError, match="sequential"):
        trainer.predict(store.loader("train", 13))
    if last == "short":
        assert trainer.evaluate()["eval_loss"] == pytest.approx(np.arange(50).mean())


def sft(folder, dataset, **options):
    tokenizer = killable.new_tokenizer()
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }} end {% endfor %}"
    config = trl.SFTConfig(folder, **QUIET, **{"max_length": 5, "per_device_eval_batch_size": 4, **options})
    kind = trl.SFTTrainer if isinstance(dataset, datasets.Dataset) else SFTTrainer
    return kind(killable.new_model(), config, train_dataset=dataset, eval_dataset=dataset, processing_class=tokenizer)


@pytest.mark.parametrize(
    "shape",
    [
        lambda a, b: {"text": a + b},
        lambda a, b: {"prompt": a, "completion": b},
        lambda a, b: {"messages": [{"role": "user", "content": a}, {"role": "assistant", "content": b}]},
        lambda a, b: {"input_ids": [2, len(a), len(b)]},
    ],
)
def test_sft_prepares_rows_as_trl_does(store, tmp_path, shape):
    records = [shape(f"w{i} " * (1 + i % 2), "w9 " * (1 + i % 5)) for i in range(8)]
    dataset = store.write_dataset("sft", records)
    theirs = sft(tmp_path, datasets.Dataset.from_list(records))
    want = [dict(batch) for batch in theirs.get_eval_dataloader()]
    for ours in dataset, store.loader(dataset, 4, order="sequential"):
        trainer = sft(tmp_path, ours)
        torch.testing.assert_close([dict(batch) for batch in trainer.get_eval_dataloader()], want)
        assert trainer.evaluate(ours)["eval_loss"] == pytest.approx(theirs.evaluate()["eval_loss"])
    recipe = trainer.train_dataset.recipe
    assert pickle.loads(pickle.dumps(recipe))(records) == recipe(records)


def test_sft_refuses_packing(store, tmp_path):
    with pytest.raises(samplestore.InvalidError, match="max_samples"):
        sft(tmp_path, store.loader("train", 4), packing=True)
