"""What `@triton.autotune` chooses: noted while a variant is checked, and repeated without any tuning."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

Tuned = dict[str, dict[str, str]]  # kernel -> its key -> the config


def autotuners(modules: Iterable[ModuleType]) -> dict[str, Any]:
    """By the name of its kernel, also behind other decorators."""
    found = {}
    for each in (value for module in modules for value in list(vars(module).values())):
        while type(each).__module__.startswith("triton.") and type(each).__name__ in ("Autotuner", "Heuristics"):
            if type(each).__name__ == "Autotuner" and len(each.configs) > 1:
                found[each.base_fn.__name__] = each
            each = each.fn
    return found


def label(config: Any) -> str:
    options = {name: getattr(config, name, None) for name in ("num_warps", "num_stages", "num_ctas", "maxnreg")}
    shown = {name: value for name, value in options.items() if value and (name, value) != ("num_ctas", 1)}
    return " ".join(f"{name}={value}" for name, value in (config.kwargs | shown).items())


class _Noting(dict[Any, Any]):
    used: dict[str, str]

    def __getitem__(self, key: Any) -> Any:
        config = super().__getitem__(key)
        self.used[repr(key)] = label(config)
        return config


class Noted:
    """A block in which the autotuners' choices are noted in `tuned`. Outside it, a launch pays nothing for that."""

    def __init__(self, modules: Iterable[ModuleType]) -> None:
        self._tuners = autotuners(modules)
        self.tuned: Tuned = {}

    def __enter__(self) -> "Noted":
        for tuner in self._tuners.values():
            tuner.cache = _Noting(tuner.cache)
            tuner.cache.used = {}
        return self

    def __exit__(self, *_: object) -> None:
        for name, tuner in self._tuners.items():
            self.tuned |= {name: tuner.cache.used} if tuner.cache.used else {}
            tuner.cache = dict(tuner.cache)


class _Pinned(dict[Any, Any]):
    """Has every key. One that was never tuned gets the first choice."""

    def __init__(self, choices: dict[str, Any]) -> None:
        self._choices = choices

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: Any) -> Any:
        self[key] = config = self._choices.get(repr(key)) or next(iter(self._choices.values()))
        return config


def pins(modules: Iterable[ModuleType], tuned: Tuned) -> list[tuple[Any, Any]]:
    """Each autotuner, with the cache that makes it repeat these choices."""
    found = []
    for name, tuner in autotuners(modules).items():
        configs = {label(config): config for config in tuner.configs}
        if choices := {key: configs[text] for key, text in tuned.get(name, {}).items() if text in configs}:
            found.append((tuner, _Pinned(choices)))
    return found
