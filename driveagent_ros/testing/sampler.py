"""Chooses the values to try next, near those at which the driver has done worst against the expert."""

import random
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from driveagent_ros.scenarios.variations import Values
from driveagent_ros.testing.cases import DrivenCase
from driveagent_ros.testing.search_space import Dimension

STARTUP_DRIVES = 4
# Each round builds its study anew, at a cost that grows with this.
MAX_REMEMBERED = 150
MAX_DRAWS = 1000

optuna.logging.set_verbosity(optuna.logging.ERROR)


def propose(
    dimensions: Sequence[Dimension], history: Sequence[DrivenCase], count: int, seed: str
) -> list[dict[str, str]]:
    """Values that have not been driven. It gives fewer than `count` only when it finds no others.

    It keeps no state, so a search that is resumed gets the same values.
    """
    rng = random.Random(f"{seed} {len(history)}")
    distributions = {each.name: _distribution(each) for each in dimensions}
    # Not a Gaussian process: margins have plateaus and cliffs, where one keeps to the ranges' corners.
    sampler = optuna.samplers.TPESampler(
        seed=rng.randrange(2**31), n_startup_trials=STARTUP_DRIVES, multivariate=True
    )
    study = optuna.create_study(sampler=sampler)
    recent = history[-MAX_REMEMBERED:]
    # It is steered away from what cannot be staged.
    is_void = [not each.outcome for each in recent]
    for each, void in zip(recent, is_void, strict=True):
        study.add_trial(
            optuna.trial.create_trial(
                params=_params(dimensions, each.case.values),
                distributions=distributions,
                # The driver's own margin would lead to where nobody could survive.
                value=each.relative_margin,
                constraints={"void": 1.0 if void else -1.0} if any(is_void) else None,
            )
        )
    taken, found = [each.case.values for each in history], []
    for _ in range(count):
        params = study.ask(distributions).params
        values = {each.name: each.value(_number(each, params[each.name])) for each in dimensions}
        draws = ({d.name: d.draw(rng) for d in dimensions} for _ in range(MAX_DRAWS))
        if fresh := values if values not in taken else next((v for v in draws if v not in taken), None):
            taken.append(fresh)
            found.append(fresh)
    return found


def _distribution(dimension: Dimension) -> BaseDistribution:
    return (
        CategoricalDistribution(range(dimension.last + 1)) if dimension.choices else FloatDistribution(0, 1)
    )


def _params(dimensions: Sequence[Dimension], values: Values) -> dict[str, Any]:
    numbers = ((each, each.nearest(values[each.name]) or 0) for each in dimensions)
    return {each.name: number if each.choices else number / each.last for each, number in numbers}


def _number(dimension: Dimension, param: Any) -> int:
    return int(param if dimension.choices else round(param * dimension.last))
