import logging

import pytest

import samplestore

torch = pytest.importorskip("torch")
lightning = pytest.importorskip("lightning")
DataLoader = pytest.importorskip("samplestore.torch").DataLoader
ModelCheckpoint = lightning.pytorch.callbacks.ModelCheckpoint

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)


class Model(lightning.LightningModule):
    def __init__(self, asks_length=False):
        super().__init__()
        self.net, self.asks_length, self.lr = torch.nn.Linear(1, 1), asks_length, 0.1
        self.trained, self.noise, self.checked = [], [], []

    def training_step(self, batch):
        self.trained.append(batch)
        self.noise.append(torch.rand(()).item())
        return self.net(torch.ones(1)).sum()

    def on_validation_start(self):
        self.checked.append([])

    def validation_step(self, batch):
        self.checked[-1].append(batch)

    def predict_step(self, batch):
        return batch

    def configure_optimizers(self):
        if self.asks_length:
            assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), self.lr)


def step_of(batch):
    return batch.step


def steps(store, **spec):
    return DataLoader(store.loader("train", **(spec or {"batch": 13})), collate_fn=step_of)


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(accelerator="cpu", enable_checkpointing="callbacks" in options, **quiet, **options)


FIXED, VARYING, ENDLESS = {"batch": 13}, {"max_samples": 13}, {"batch": 13, "epochs": 0}


@pytest.mark.parametrize("asks_length", [False, True])
@pytest.mark.parametrize("saving", [{}, {"every_n_train_steps": 1}, {"save_on_train_epoch_end": False}])
@pytest.mark.parametrize(
    ("spec", "limits", "want"),
    [
        (FIXED, {}, list(range(12))),
        (FIXED, {"accumulate_grad_batches": 2}, list(range(12))),
        (FIXED, {"limit_train_batches": 2}, [0, 1, 4, 5, 8, 9]),
        (VARYING, {}, list(range(12))),
        (VARYING, {"limit_train_batches": 2}, [0, 1, 4, 5, 8, 9]),
        (ENDLESS, {"limit_train_batches": 3}, list(range(9))),
    ],
)
def test_every_checkpoint_resumes(store, tmp_path, spec, limits, want, saving, asks_length):
    class Checkpoints(ModelCheckpoint):
        def _save_checkpoint(self, trainer, path):
            super()._save_checkpoint(trainer, path)
            cuts[path] = len(whole.trained)

    whole, cuts = Model(asks_length), {}
    options = {"max_epochs": 3, "max_steps": 99 if asks_length else -1, **limits}
    trainer(callbacks=Checkpoints(tmp_path, save_top_k=-1, **saving), **options).fit(
        whole, steps(store, **spec), steps(store)
    )
    assert whole.trained == want
    assert len(cuts) >= 3
    for path, cut in cuts.items():
        rest = Model(asks_length)
        trainer(**options).fit(rest, steps(store, **spec), steps(store), ckpt_path=path, weights_only=True)
        assert (rest.trained, rest.noise) == (want[cut:], whole.noise[cut:]), path


@pytest.mark.parametrize("spec", [FIXED, VARYING])
@pytest.mark.parametrize("stop", [4, 6])
@pytest.mark.parametrize("limit", [{"max_steps": 12}, {"max_epochs": 3}])
def test_a_run_that_was_stopped_goes_on(store, tmp_path, spec, stop, limit):
    first = trainer(max_steps=stop, callbacks=ModelCheckpoint(tmp_path, "by callback"))
    first.fit(Model(), steps(store, **spec), steps(store))
    first.save_checkpoint(tmp_path / "by hand.ckpt")
    for name in "by callback", "by hand":
        rest = Model()
        trainer(**limit).fit(rest, steps(store, **spec), steps(store), ckpt_path=tmp_path / f"{name}.ckpt")
        assert rest.trained == list(range(stop, 12)), name


def test_a_checkpoint_of_other_batches_is_refused(store, tmp_path):
    trainer(max_epochs=1, callbacks=ModelCheckpoint(tmp_path, "saved")).fit(Model(), steps(store))
    with pytest.raises(samplestore.MismatchError):
        trainer(max_epochs=2).fit(Model(), steps(store, batch=5), ckpt_path=tmp_path / "saved.ckpt")


@pytest.mark.parametrize(("limits", "want"), [({}, [0, 1, 2, 3]), ({"limit_val_batches": 3}, [0, 1, 2])])
def test_every_validation_has_the_same_rows(store, limits, want):
    model, batches = Model(), steps(store)
    run = trainer(max_epochs=2, val_check_interval=3, **limits)
    run.fit(model, batches, batches)
    run.validate(model, batches, verbose=False)
    assert model.checked == [[0, 1], want, want, want]
    assert model.trained == list(range(8))
    assert run.predict(model, batches) == [0, 1, 2, 3]


def test_looking_at_a_batch_costs_none(store):
    class Looks(lightning.Callback):
        def on_train_batch_end(self, trainer, *_):
            assert next(iter(trainer.train_dataloader)) == 0

    model, batches = Model(), steps(store)
    next(iter(batches))
    run = trainer(max_epochs=2)
    run.callbacks.append(Looks())
    run.fit(model, batches)
    assert model.trained == list(range(8))


def test_a_tuner_costs_no_batch(store, tmp_path):
    model, batches, run = Model(), steps(store), trainer(max_epochs=2, default_root_dir=tmp_path)
    lightning.pytorch.tuner.Tuner(run).lr_find(model, batches, num_training=6, update_attr=False)
    model.trained.clear()
    run.fit(model, batches)
    assert model.trained == list(range(8))


@pytest.mark.parametrize("spec", [FIXED, VARYING])
@pytest.mark.parametrize("saving", [{}, {"every_n_train_steps": 2}])
def test_a_loader_that_is_made_for_each_epoch_gives_that_epoch(store, tmp_path, spec, saving):
    class Reloading(Model):
        def train_dataloader(self):
            return steps(store, **spec, seed=self.current_epoch)

    whole, options = Reloading(), {"max_epochs": 3, "reload_dataloaders_every_n_epochs": 1}
    trainer(callbacks=ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **saving), **options).fit(whole)
    assert whole.trained == list(range(12))
    for cut in [4, 6] if saving else [4]:
        rest = Reloading()
        trainer(**options).fit(rest, ckpt_path=tmp_path / f"step={cut}.ckpt")
        assert (rest.trained, rest.noise) == (whole.trained[cut:], whole.noise[cut:])


def test_a_prediction_has_no_repeats(store):
    def rows(rank):
        loader = store.loader("train", 7, order="sequential", rank=rank, world=2)
        return trainer().predict(Model(), DataLoader(loader, collate_fn=lambda batch: batch.rows.tolist()))

    assert sorted(row for rank in range(2) for batch in rows(rank) for row in batch) == list(range(50))


def test_a_shorter_loader_cycles_and_resumes(store, tmp_path):
    def both():
        return [steps(store), steps(store, batch=20)]

    whole, rest = Model(), Model()
    trainer(max_epochs=2, callbacks=ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=5)).fit(whole, both())
    trainer(max_epochs=2).fit(rest, both(), ckpt_path=tmp_path / "step=5.ckpt")
    assert [short for _, short in whole.trained] == [0, 1, 2, 3, 6, 7, 8, 9]
    assert rest.trained == whole.trained[5:]


def test_a_bare_loader_is_refused(store):
    class Wrapper:
        def __iter__(self):
            yield from steps(store)

    for batches in store.loader("train", 8), torch.utils.data.DataLoader(store.loader("train", 8), None), Wrapper():
        with pytest.raises(samplestore.InvalidError, match=r"samplestore\.torch\.DataLoader"):
            trainer(max_epochs=1).fit(Model(), batches)
