"""One variant's entry, checked against its study and turned into a Variant of its kind."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from kernelrank.config import expressions, space
from kernelrank.config.place import Place, existing_file, located, require_matches
from kernelrank.config.schema import OutputToleranceEntry, RunKeys, StudyEntry
from kernelrank.config.variant import Dialect, Tolerance, Variant
from kernelrank.formats.measurements import Value, Values
from kernelrank.support.errors import KernelrankError

# Long enough for torch.compile or an autotuner on a slow host.
DEFAULT_TIMEOUT_S = 120.0
# Each point is compiled and checked at every size; a thousand already take minutes.
MAX_POINTS = 2000
# A search lists the points that meet `where`, which takes seconds for so many.
MAX_SEARCHED = 2**21


def resolve_variant(
    name: str,
    study: StudyEntry,
    dialect: Dialect,
    sizes: dict[str, Values],
    kinds: Sequence[type[Variant]],
    place: Place,
) -> Variant:
    entry = study.variants[name]
    kind = next((kind for kind in kinds if kind.recognises(entry)), None)
    if kind is None:
        sources = "a .cu, .py, .ptx, .cubin, .mojo or .wgsl file"
        raise place.error(f"a variant needs `source:` ({sources}), `command:`, `trace:`, `reference:` or `solution:`")
    for key in sorted(entry.model_fields_set - kind.Keys.model_fields.keys()):
        raise (place / key).error(f"a {kind.kind} variant has no {key!r}. Remove it.")
    if "flags" in kind.Keys.model_fields.keys() - entry.model_fields_set and (entry.source or entry.launches):
        entry = entry.model_copy(update={"flags": study.flags})
    for pattern in entry.depends:
        require_matches(pattern, place / "depends")
    sanitize = study.sanitize if entry.sanitize is None else entry.sanitize
    counters = study.counters if entry.counters is None else entry.counters
    tolerance_place = (place if entry.tolerance else replace(place, keys=place.keys[:-2])) / "tolerance"
    tolerance = entry.tolerance or study.tolerance
    variant = kind(
        name=name,
        source=entry.source and existing_file(entry.source, place / "source"),
        sizes=[size for size in sizes if entry.sizes is None or size in entry.sizes],
        timeout_s=entry.timeout or study.timeout or DEFAULT_TIMEOUT_S,
        points=_points(entry, sizes, place),
        where=" and ".join(f"({condition})" for condition in entry.where) or None,
        tolerance=_tolerance(tolerance, study.variants, tolerance_place) if tolerance else None,
        depends=study.depends + entry.depends,
        sanitize=bool(sanitize),
        never_sanitize=sanitize is False,
        prepared=entry.prepared,
        counters=bool(counters),
        own_counters=counters if isinstance(counters, list) else [],
        peer=entry.peer,
        fixed=list(dict.fromkeys(study.fixed)),
        dialect=dialect,
        search=entry.search,
        choices=_choices(entry) if entry.search else {},
        **kind.own_fields(entry, study, place),
    )
    if variant.search and variant.always_made:
        raise (place / "search").error("`build:` commands make all points beforehand, so they cannot be searched")
    for size in entry.sizes or []:
        (place / "sizes").require(size, sizes, "size")
    if not variant.sizes:
        raise (place / "sizes").error("list at least one size, or remove the key")
    if study.sizes or not study.site:  # a site has none until it is captured
        _check_at_every_size(variant, entry, {size: sizes[size] for size in variant.sizes} | study.check_sizes, place)
    return variant


def resolve_call(keys: dict[str, Any], variants: Collection[str]) -> dict[str, Any]:
    """The study's keys that `api.bench` takes, as a variant's fields."""
    try:
        fixed = keys["fixed"] if isinstance(keys["fixed"], str) else list(keys["fixed"])
        entry = StudyEntry.model_validate(keys | {"fixed": fixed, "variants": {}})
    except TypeError:
        raise KernelrankError("bench(): fixed: expected a list of names") from None
    except ValidationError as failure:
        error = failure.errors()[0]
        raise KernelrankError(f"bench(): {'.'.join(map(str, error['loc']))}: {error['msg']}") from None
    place = Place("bench()", {}, ("tolerance",))
    return {"fixed": entry.fixed, "tolerance": entry.tolerance and _tolerance(entry.tolerance, variants, place)}


def _tolerance(entry: OutputToleranceEntry, variants: Collection[str], place: Place) -> Tolerance:
    given, each = entry.model_fields_set, getattr(entry, "outputs", {})
    outputs = {name: _tolerance(own, variants, place / "outputs" / name) for name, own in each.items()}
    if entry.like is None:
        if "times" in given:
            raise (place / "times").error("add `like:`, the variant whose error this multiplies")
        return Tolerance(None if given == {"outputs"} else entry.rtol, entry.atol, outputs=outputs)
    if given & {"rtol", "atol"}:
        raise (place / "like").error("give either `like`, or `rtol` and `atol`")
    return Tolerance(like=(place / "like").require(entry.like, variants, "variant"), times=entry.times, outputs=outputs)


def _choices(entry: RunKeys) -> dict[str, list[Value]]:
    return {name: list(dict.fromkeys(values)) for name, values in entry.params.items()}


def _points(entry: RunKeys, sizes: dict[str, Values], place: Place) -> list[Values]:
    size_names = set(next(iter(sizes.values())))
    for name in entry.params:
        if not name.isidentifier() or name in size_names:
            raise (place / "params" / name).error("a param needs a name that is an identifier, and no size's")
    choices = _choices(entry)
    count = math.prod(map(len, choices.values()))
    if entry.search and count == 1:
        raise (place / "search").error("there is nothing to search. Give a param a list of values.")
    if count > (most := MAX_SEARCHED if entry.search else MAX_POINTS):
        remedy = "" if entry.search else ". Add `search: 100` to measure only so many of them."
        raise (place / "params").error(f"the sweep has {count:,} points, and at most {most:,} are allowed{remedy}")
    used = [values for name, values in sizes.items() if entry.sizes is None or name in entry.sizes] or sizes.values()
    with located(place / "where"):
        for name in (name for text in entry.where for name in expressions.names(text)):
            expressions.evaluate(name, next(iter(used)) | dict.fromkeys(choices, 0))
        found = (itertools.islice(space.within(choices, entry.where, size), entry.search and 1) for size in used)
        points = [space.point(choices, indices) for indices in sorted(set().union(*found))]
    if not points:
        raise (place / "where").error("no point of the sweep meets this condition")
    return points


def _check_at_every_size(variant: Variant, entry: Any, sizes: dict[str, Values], place: Place) -> None:
    for size_name, size in sizes.items():
        with located(place / "where"):
            points = variant.points_at(size)
        if not points and size_name in variant.sizes:
            raise (place / "where").error(f"no point is left at size {size_name!r}. Loosen it, or list `sizes:`.")
        for point in points.values():
            variant.validate(entry, size_name, size | point, place)
