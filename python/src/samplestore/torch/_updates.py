"""Counts the steps of all optimisers, to tell a loop that trains from one that does not."""

from torch.optim.optimizer import register_optimizer_step_post_hook

count = 0


def _note(*_: object) -> None:
    global count
    count += 1


register_optimizer_step_post_hook(_note)
