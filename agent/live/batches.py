"""Judging the windows that are due, with those of several assets measured and predicted at once."""

from collections import deque
from collections.abc import Iterable, Iterator

from agent.features.sound import sounds_together
from agent.features.window import Features
from agent.live.asset import Due, LiveAsset
from agent.models.served_model import Outcome, predict_together
from agent.updates.deployment import Deployment

WINDOWS_A_BATCH = 16
"""Their features are all that is ever in memory."""

Stream = tuple[LiveAsset, Iterator[Due]]


def judge_in_batches(streams: Iterable[Stream], deployment: Deployment) -> bool:
    """Returns whether there were any windows.

    A batch has one window of each asset, since its verdict bears on how the next is measured.
    """
    waiting, judged = deque(streams), False
    while waiting:
        batch: list[tuple[LiveAsset, Due]] = []
        unfinished = []
        while waiting and len(batch) < WINDOWS_A_BATCH:
            asset, windows = waiting.popleft()
            if due := next(windows, None):
                batch.append((asset, due))
                unfinished.append((asset, windows))
        waiting.extendleft(reversed(unfinished))
        _judge(batch, deployment)
        judged = judged or bool(batch)
    return judged


def _judge(batch: list[tuple[LiveAsset, Due]], deployment: Deployment) -> None:
    sounds = sounds_together([due.cut.signal for _, due in batch])
    measured = [
        (asset, window, due.unix_s)
        for (asset, due), sound in zip(batch, sounds, strict=True)
        if (window := asset.measure(due.cut.sensed, sound))
    ]
    outcomes = predict(deployment, [(asset.name, window.features) for asset, window, _ in measured])
    for (asset, window, unix_s), outcome in zip(measured, outcomes, strict=True):
        asset.judge(window, outcome, unix_s)


def predict(deployment: Deployment, jobs: list[tuple[str, Features]]) -> list[Outcome]:
    """An outcome for each job, which is an asset's name and the features of one of its windows."""
    slots = deployment.slots
    outcomes = predict_together([(slots[asset].active, features) for asset, features in jobs])
    for number, ((asset, features), outcome) in enumerate(zip(jobs, outcomes, strict=True)):
        deployment.note_outcome(asset, features, outcome)
        if outcome.prediction is None and slots[asset].active is not outcome.served:
            # The model that takes a failed one's place gets its window, so that none is missed.
            (outcomes[number],) = predict(deployment, [(asset, features)])
        elif outcome.prediction and (shadow := slots[asset].shadow):
            (own,) = predict_together([(shadow, features)])
            deployment.note_shadow_outcome(asset, features, own, outcome.prediction)
    return outcomes
