"""The ranges of a search, and where a route's defaults lie in them."""

import math
import random
from dataclasses import dataclass
from statistics import fmean

import carla

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import Settings
from driveagent_ros.scenarios.declared_parameters import DeclaredParameter, declared_parameters
from driveagent_ros.scenarios.hosted.files import WHOLE_NUMBERS
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.variations import Values, settings_for, varied
from driveagent_ros.testing.sweep import typed

MAX_NAMES = 20
STEPS = {"run.seed": 1.0, "run.decide_every": TICK_S, "run.latency": TICK_S}


@dataclass(frozen=True)
class Dimension:
    """One varied name. Its values are numbered from 0 to `last`."""

    name: str
    last: int
    low: float = 0.0
    high: float = 0.0
    step: float = 1.0
    choices: tuple[str, ...] = ()
    """If it has these, it is no range."""

    def value(self, number: int) -> str:
        if self.choices:
            return self.choices[number]
        inner = (math.floor(round(self.low / self.step, 6)) + number) * self.step
        return _text(self.low if number == 0 else self.high if number == self.last else inner)

    def draw(self, rng: random.Random) -> str:
        return self.value(rng.randint(0, self.last))

    def nearest(self, value: float | str) -> int | None:
        """The number of the nearest value. None for a word that is not among the choices."""
        wanted = typed(str(value).lower())
        if self.choices:
            choices = [typed(each.lower()) for each in self.choices]
            return choices.index(wanted) if wanted in choices else None
        if isinstance(wanted, str):
            return None
        if not self.low < wanted < self.high:
            return 0 if wanted <= self.low else self.last
        return round(wanted / self.step) - math.floor(round(self.low / self.step, 6))


class SearchSpace:
    """The ranges that the settings vary, for one route. It refuses whatever a drive could not take."""

    def __init__(self, route: RouteSpec, settings: Settings) -> None:
        if len(settings.grid) > MAX_NAMES:
            raise InputError(f"This search varies {len(settings.grid)} names, and the limit is {MAX_NAMES}.")
        self.route, self._settings = route, settings_for(settings, route.overrides)
        self.dimensions = [_dimension(name, values, route) for name, values in settings.grid.items()]
        if len({each.name.replace("-", "_") for each in self.dimensions}) < len(self.dimensions):
            raise InputError("--vary gives one name twice.")
        for each in self.dimensions:
            for number in range(each.last + 1) if each.choices else (0, each.last, 1):
                settings_for(settings, values := {each.name: each.value(number)})
                varied(route, values, 0)

    @property
    def has_traffic(self) -> bool:
        return self._settings.traffic

    def default(self, dimension: Dimension, route: RouteSpec) -> str | None:
        """The value nearest to what the route has when it is not varied. None if the seed decides that."""
        own = self._own_values(dimension.name, route)
        if not own or None in own:
            return None
        numbers = [each for each in own if isinstance(each, float)]
        number = dimension.nearest(fmean(numbers) if numbers else str(own[0]))
        if len(set(numbers)) == 1 and not dimension.choices and dimension.low <= numbers[0] <= dimension.high:
            return _text(numbers[0])
        return None if number is None else dimension.value(number)

    def changes(self, values: Values, route: RouteSpec) -> dict[str, str]:
        """Those of the values that make a difference to the route, which may have lost scenarios."""
        return {
            name: value
            for name, value in values.items()
            if set(self._own_values(name, route)) - {typed(value.lower())}
        }

    def _own_values(self, name: str, route: RouteSpec) -> list[float | str | None]:
        """What the name is when it is not varied, in each place that it sets."""
        group, _, key = name.replace("-", "_").partition(".")
        if group == "perturb":
            return [self._settings.perturbation_levels.get(key, 0.0)]
        if group == "run":
            setting = getattr(self._settings, key)
            if setting == "measured":
                return [0.0, setting]  # Zero is the nearest number, and is not the same.
            return [0.0 if setting == "wait" else _plain(setting)]
        if route.hosted:
            if group == "weather":  # Only ScenarioRunner knows the scenario's own weather.
                return [route.weathers[0][1].get(key)]
            own = route.hosted.declared.get(name.partition(".")[2])
            return [_plain(own.value) if own else None]
        if group == "weather":
            unset = getattr(carla.WeatherParameters(), key)
            return [float(fields.get(key, unset)) for _, fields in route.weathers]
        found: list[float | str | None] = []
        for spec in route.scenarios:
            declared = declared_parameters(spec.type).get(key)
            if declared or key in spec.parameters:
                given = spec.parameters.get(key, declared.default if declared else None)
                found += map(_plain, given.values() if isinstance(given, dict) else [given])
        return found


def worth_searching(route: RouteSpec) -> dict[str, str]:
    """The ranges that the route's scenario types declare, as `--vary` takes them.

    A hosted scenario declares none, so each number that it uses gets half its size to either side, or 1.
    """
    if route.hosted:
        return {
            f"scenario.{name}": _around(value, each.type)
            for name, each in route.hosted.declared.items()
            if each.is_used and each.type in ("double", *WHOLE_NUMBERS)
            if isinstance(value := typed(each.value), float)
        }
    return {
        f"scenario.{each.name}": "..".join(map(_text, each.search))
        for each in _declared(route)
        if each.search
    }


def _around(value: float, kind: str) -> str:
    reach = abs(value) / 2 or 1.0
    low, high = value - reach, value + reach
    if limits := WHOLE_NUMBERS.get(kind):
        low, high = max(math.floor(low), limits[0]), min(math.ceil(high), limits[1])
    return f"{_text(low)}..{_text(high)}"


def _dimension(name: str, values: list[str], route: RouteSpec) -> Dimension:
    if len(values) > 1:
        if len({typed(each.lower()) for each in values}) < len(values) or not all(values):
            raise InputError(f"--vary {name} has a value that is empty, or is given twice.")
        return Dimension(name, len(values) - 1, choices=tuple(values))
    low, high = (typed(end) for end in values[0].partition("..")[::2])
    if not (isinstance(low, float) and isinstance(high, float) and "..." not in values[0]):
        raise InputError(
            f"A search takes a range of numbers, as in {name}=1..3, or several choices with commas "
            f"between them, and not {values[0]!r}."
        )
    if not 1e-6 <= high - low < 1e12:
        raise InputError(f"The range {name}={values[0]} must go from a lower number to a higher one.")
    key = name.replace("-", "_")
    kinds = {each.kind for each in _declared(route) if f"scenario.{each.name}" == key}
    own = route.hosted.declared.get(name.removeprefix("scenario.")) if route.hosted else None
    kinds |= {"integer"} if own and own.type in WHOLE_NUMBERS else set()
    # A round step keeps the values readable, and gives 100 to 1,000 of them.
    step = 1.0 if "integer" in kinds else STEPS.get(key, 10.0 ** (math.floor(math.log10(high - low)) - 2))
    last = math.ceil(round(high / step, 6)) - math.floor(round(low / step, 6))
    return Dimension(name, last, low, high, step)


def _declared(route: RouteSpec) -> list[DeclaredParameter]:
    return [each for spec in route.scenarios for each in declared_parameters(spec.type).values()]


def _plain(value: object) -> float | str | None:
    return None if value is None else typed(str(value).lower())


def _text(number: float) -> str:
    return f"{round(number, 9) + 0.0:.12g}"
