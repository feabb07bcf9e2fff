import itertools

import pytest

import samplestore
from helpers import keys

torch = pytest.importorskip("torch")
accelerate = pytest.importorskip("accelerate")
DataLoader = pytest.importorskip("samplestore.torch").DataLoader


class Run:
    """A prepared model and DataLoader."""

    def __init__(self, loader, **options):
        self.accelerator = accelerate.Accelerator(cpu=True, **options)
        model = torch.nn.Linear(1, 1)
        prepared = self.accelerator.prepare(model, torch.optim.SGD(model.parameters()), DataLoader(loader))
        self.model, self.optimiser, self.batches = prepared

    def train(self, batches=None, count=None):
        seen = []
        for batch in itertools.islice(self.batches if batches is None else batches, count):
            self.optimiser.step()
            seen.append(batch.keys)
        return seen


@pytest.fixture
def want(store):
    return keys(store.loader("train", 8, epochs=3))


def test_a_stores_checkpoint_has_only_the_batches_that_were_trained_on(store, want):
    run = Run(store.loader("train", 8, name="main"))
    assert run.train(count=2) == want[:2]
    store.checkpoint(2)
    assert run.train() == want[2:7]
    store.resume()
    assert run.train() == want[2:7]


@pytest.mark.parametrize("step", [3, 7, 9])
@pytest.mark.parametrize("script", ["sets epochs", "skips by step", "skips by its own epoch"])
def test_load_state_goes_on_however_the_script_finds_its_place(store, want, tmp_path, step, script):
    first = Run(store.loader("train", 8))
    got = first.train(count=step)
    got += first.train(count=step - len(got))
    first.accelerator.save_state(tmp_path / "state")

    run = Run(store.loader("train", 8))
    run.accelerator.load_state(tmp_path / "state")
    start = {"sets epochs": 0, "skips by step": step // 7, "skips by its own epoch": (step - 1) // 7}[script]
    for epoch in range(start, 3):
        batches = run.batches
        if script == "sets epochs":
            batches.set_epoch(epoch)
        elif epoch == start:
            batches = run.accelerator.skip_first_batches(batches, step - 7 * epoch)
        got += run.train(batches)
    assert got == want


@pytest.mark.parametrize("spec", [{"batch": 8}, {"max_samples": 9}])
def test_skipped_batches_are_not_read(store, spec):
    epoch = [batch.step for batch in store.loader("train", **spec, epochs=2) if batch.epoch == 1]
    accelerator, read = accelerate.Accelerator(cpu=True), []
    batches = accelerator.prepare(DataLoader(store.loader("train", **spec), collate_fn=lambda b: read.append(b.step)))
    batches.set_epoch(1)
    state = torch.get_rng_state()
    assert len(list(accelerator.skip_first_batches(batches, 2))) == len(epoch) - 2
    assert read == epoch[2:]
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(samplestore.InvalidError, match="fewer than the 8 batches"):
        next(iter(accelerator.skip_first_batches(batches, 8)))


def test_accumulation_ends_with_the_epoch(store):
    run, synced = Run(store.loader("train", 8), gradient_accumulation_steps=3), []
    for _ in run.batches:
        with run.accelerator.accumulate(run.model):
            synced.append(run.accelerator.sync_gradients)
    assert synced == [False, False, True, False, False, True, True]
    assert not run.accelerator.gradient_state.in_dataloader


@pytest.mark.parametrize(("order", "evaluation"), [("sequential", None), ("shuffle", True)])
def test_an_evaluation_has_the_same_rows_every_time(store, order, evaluation):
    run, want = Run(store.loader("train", 8)), keys(store.loader("train", 8, order=order))
    held_out = run.accelerator.prepare(DataLoader(store.loader("train", 8, order=order), evaluation=evaluation))
    for limit in 2, 1, None, 3:
        assert keys(held_out, limit) == want[:limit]
        run.train()


def test_a_loop_that_may_have_gathered_batches_to_train_on_must_say_so(store, want):
    def gather_and_train(**options):
        batches, got = run.accelerator.prepare(DataLoader(store.loader("train", 8), **options)), []
        for _ in range(2):
            got += keys(batches, 2)
            run.optimiser.step()
        return got

    run = Run(store.loader("train", 8))
    assert gather_and_train(evaluation=False) == want[:4]
    with pytest.raises(samplestore.InvalidError, match="evaluation=True"):
        gather_and_train()


def test_a_model_in_evaluation_mode_can_be_trained(store, want):
    run = Run(store.loader("train", 8))
    run.model.eval()
    assert run.train() + run.train() == want[:14]


@pytest.mark.parametrize("sets_epochs", [False, True])
def test_a_look_at_a_batch_costs_none(store, want, sets_epochs):
    loader, got = store.loader("train", 8), []
    loader.seek(9)
    next(iter(loader))
    run = Run(loader)
    for epoch in range(0 if sets_epochs else 1, 3):
        next(iter(run.batches))
        if sets_epochs:
            run.batches.set_epoch(epoch)
        got += run.train()
    assert got == want[9:]


def test_a_loader_that_is_prepared_for_each_epoch_goes_on(store, want):
    loader = store.loader("train", 8)
    assert Run(loader).train() + Run(loader).train() == want[:14]


def test_a_scheduler_that_would_step_for_each_rank_is_refused(store, monkeypatch):
    def train(**options):
        run = Run(store.loader("train", 8), dataloader_config=accelerate.DataLoaderConfiguration(**options))
        run.accelerator.prepare(torch.optim.lr_scheduler.LinearLR(run.optimiser.optimizer))
        with monkeypatch.context() as patch:
            patch.setattr(accelerate.Accelerator, "num_processes", 2)
            return run.train()

    assert len(train(split_batches=True)) == 7
    with pytest.raises(samplestore.InvalidError, match="split_batches=True"):
        train()


def test_results_go_to_the_device(store, monkeypatch):
    accelerator = accelerate.Accelerator(cpu=True)
    monkeypatch.setattr(accelerate.Accelerator, "device", torch.device("meta"))
    batches = DataLoader(store.loader("train", 8), collate_fn=lambda batch: {"x": torch.from_numpy(batch.data)})
    assert next(iter(accelerator.prepare(batches)))["x"].is_meta


def test_shares_are_even_unless_accelerate_is_told_otherwise(store, want):
    def shares(batch, rank, world, **options):
        return list(Run(store.loader("train", batch, rank=rank, world=world), **options).batches)

    last = [shares(8, rank, 4)[-1] for rank in range(4)]
    assert [batch.keys for batch in last] == [want[6]] * 4
    assert [batch.padding for batch in last] == [0, 2, 2, 2]
    with pytest.raises(samplestore.InvalidError, match="even_batches=False"):
        shares(8, 0, 3)
    uneven = accelerate.DataLoaderConfiguration(even_batches=False)
    by_rank = [shares(8, rank, 3, dataloader_config=uneven) for rank in range(3)]
    assert [[len(batch) for batch in each] for each in by_rank] == [[3] * 6 + [1]] * 2 + [[2] * 6 + [1]]
    assert [each[-1].padding for each in by_rank] == [0, 0, 1]


class Wrapper(torch.utils.data.IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        yield from self.loader


@pytest.mark.parametrize("context", [None, "fork", "spawn"])
def test_a_bare_loader_is_refused(store, context):
    options = {"num_workers": 1, "multiprocessing_context": context} if context else {}
    for dataset in store.loader("train", 8), Wrapper(DataLoader(store.loader("train", 8))):
        batches = accelerate.Accelerator(cpu=True).prepare(torch.utils.data.DataLoader(dataset, None, **options))
        with pytest.raises(samplestore.InvalidError, match=r"samplestore\.torch\.DataLoader"):
            list(batches)
