"""The keys of variants.yaml and their types. Each kind of variant adds its own."""

import functools
import re
import shlex
from dataclasses import replace
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    create_model,
    model_validator,
)

from kernelrank.config.expressions import ExpressionError, number
from kernelrank.config.place import EMPTY, Place
from kernelrank.formats.measurements import Value
from kernelrank.support.errors import unknown


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _number(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    return number(text[:-1]) / 100 if text.endswith("%") else number(text)


def _param(text: Any) -> Value:
    if not isinstance(text, str):
        raise ValueError("expected a number or a word")
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return number(text)
    except ExpressionError:
        return text


def _size(text: Any) -> Value:
    """Like a param, but what begins as a number must be one: `4O96` is a slip, not a word."""
    return number(text) if isinstance(text, str) and re.match(r"[-+(.\d]", text) else _param(text)


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _switch_or_names(value: Any) -> Any:
    if not isinstance(value, list):
        return TypeAdapter(bool | None).validate_python(value)
    for name in value:
        if not (isinstance(name, str) and re.fullmatch(r"[a-z]\w*__[\w.]+", name)):
            raise ValueError(f"{name!r} is no metric of Nsight Compute, such as lts__t_sectors.sum")
    return value


def _pattern(text: Any) -> Any:
    try:
        re.compile(text)
    except (re.error, TypeError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


def short_for(key: str, model: Any) -> BeforeValidator:
    return BeforeValidator(
        lambda value: value if isinstance(value, dict | None) else {key: value},
        json_schema_input_type=model | str | float | list[str | int],
    )


SCALAR = {"type": ["string", "number", "boolean"]}
SCALARS = WithJsonSchema({"anyOf": [SCALAR, {"type": "array", "items": SCALAR}]})
Text = Annotated[str, WithJsonSchema(SCALAR)]
Texts = Annotated[list[str], BeforeValidator(_listed), SCALARS]
Words = Annotated[list[str], BeforeValidator(_words), SCALARS]
Dimensions = Annotated[list[str], Field(min_length=1, max_length=3), BeforeValidator(_listed), SCALARS]
Number = Annotated[float, Field(ge=0), BeforeValidator(_number), WithJsonSchema(SCALAR)]
Seconds = Annotated[float, Field(gt=0, le=1e6), BeforeValidator(_number), WithJsonSchema(SCALAR)]
Pattern = Annotated[str, BeforeValidator(_pattern)]
Size = dict[str, Annotated[Any, BeforeValidator(_size)]]
Sweep = Annotated[list[Annotated[Any, BeforeValidator(_param)]], Field(min_length=1), BeforeValidator(_listed), SCALARS]


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, data: Any) -> Any:
        """An optional key with no value is absent. With nothing else, defaults would say what nobody meant."""
        if not isinstance(data, dict):
            return data
        optional = {name for name, field in cls.model_fields.items() if not field.is_required()}
        return {key: value for key, value in data.items() if value is not None or key not in optional} or data


class OutputToleranceEntry(Entry):
    rtol: Number = 0
    atol: Number | None = None
    like: Text | None = None
    times: Annotated[Number, Field(gt=0)] = 2


class ToleranceEntry(OutputToleranceEntry):
    outputs: dict[str, Annotated[OutputToleranceEntry, short_for("rtol", OutputToleranceEntry)]] = {}


class MetricEntry(Entry):
    pattern: Pattern
    unit: Literal["s", "ms", "us", "ns", "per_s"] | None = None


Tolerances = Annotated[ToleranceEntry, short_for("rtol", ToleranceEntry)] | None
# True, or the user's own Nsight Compute metrics to collect as well.
Counters = Annotated[bool | list[str] | None, BeforeValidator(_switch_or_names)]
Metrics = dict[str, Annotated[MetricEntry, short_for("pattern", MetricEntry)]]


class CommonKeys(Entry):
    """The keys of every variant."""

    timeout: Seconds | None = None
    depends: Texts = []
    sizes: Texts | None = None
    peer: bool = False


class RunKeys(CommonKeys):
    """The keys of every variant that kernelrank runs."""

    source: str | None = None
    params: dict[str, Sweep] = {}
    where: Texts = []
    search: Annotated[int, Field(ge=1), BeforeValidator(_number)] | None = None
    prepared: Texts = []
    tolerance: Tolerances = None
    sanitize: bool | None = None
    counters: Counters = None


class TargetEntry(BaseModel):
    """Its other keys are metrics, built in or a program's."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    variant: Text | None = None
    over: Text | None = None
    size: Text | None = None
    clock: Literal["steady", "cold", "hot", "timestamps", "end_to_end", "forward", "backward"] | None = None


def _named_sizes(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(size, dict) for size in value):
        return {" ".join(f"{name}={amount}" for name, amount in size.items()): size for size in value}
    return value


class SiteEntry(Entry):
    study: Text
    at: Annotated[Text, Field(min_length=1)]


class StudyEntry(Entry):
    description: str = ""
    problem: str | None = None
    model: str | None = None
    site: SiteEntry | None = None
    arrays: Literal["torch"] | None = None
    gradients: Texts = []
    format: Literal["kernelbench", "gpu_mode", "sol_execbench", "flashinfer_bench"] | None = None
    workloads: str | None = None
    suite: Text = ""
    sizes: dict[str, Size] = {}
    check_sizes: Annotated[
        dict[str, Size], BeforeValidator(_named_sizes, json_schema_input_type=dict[str, Size] | list[Size])
    ] = {}
    variants: dict[str, Any]
    baseline: Text | None = None
    final: Text | None = None
    calls: dict[str, Number] = {}
    rank_by: Text | None = None
    tie: Number = 0.01
    time_budget: Seconds = 2
    recording: str | None = None
    targets: list[TargetEntry] = []
    categories: dict[str, Pattern] = {}
    prepared: Texts | None = None
    fixed: Texts = []
    # For all its variants, unless they say otherwise.
    timeout: Seconds | None = None
    tolerance: Tolerances = None
    sanitize: bool | None = None
    counters: Counters = None
    depends: Texts = []
    metrics: Metrics = {}
    flags: Words = []


@functools.cache
def configuration(keys: tuple[type[CommonKeys], ...]) -> Any:
    """The model of the whole file, in which a variant may have the keys of any of these kinds."""

    def named(model: Any) -> Any:
        return dict[str, model], Field(min_length=1)

    study = create_model("StudyEntry", __base__=StudyEntry, variants=named(create_model("VariantEntry", __base__=keys)))
    return create_model("Configuration", __base__=Entry, studies=named(study))


EXPECTED = {
    "dict_type": "expected a mapping (key: value)",
    "model_type": "expected a mapping (key: value)",
    "list_type": "expected a list",
    "string_type": "expected one value; put text that contains {braces} or [brackets] in quotes",
    "bool_parsing": "expected true or false",
    "missing": "this key is required",
    "too_short": "must not be empty",
}


def validate(data: Any, root: Place, model: Any) -> dict[str, StudyEntry]:
    if not isinstance(data, dict):
        raise root.error("expected `studies:`, with one entry for each study")
    # Top-level keys that begin with x- or a dot are there to hold anchors.
    data = {key: value for key, value in data.items() if not key.startswith(("x-", "."))}
    try:
        return dict(model.model_validate(data).studies)
    except ValidationError as failure:
        # A misspelt key also makes the right one missing, and the misspelling is the more useful news.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    place = replace(root, keys=error["loc"])
    if error["type"] == "extra_forbidden":
        known = _model_at(model, error["loc"][:-1]).model_fields
        raise replace(place, empty=frozenset()).error(unknown("key", str(error["loc"][-1]), known))
    if error["input"] is None:
        raise place.error(EMPTY)
    raise place.error(EXPECTED.get(error["type"], error["msg"].removeprefix("Value error, ")))


def _model_at(model: type[BaseModel], keys: tuple[str | int, ...]) -> type[BaseModel]:
    remaining = list(keys)
    while remaining:
        annotation: Any = model.model_fields[str(remaining.pop(0))].annotation
        while not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
            origin = getattr(annotation, "__origin__", None)
            if origin in (dict, list):
                remaining.pop(0)
            annotation = get_args(annotation)[1 if origin is dict else 0]
        model = annotation
    return model


def json_schema(model: type[BaseModel]) -> dict[str, Any]:
    """For editors. It describes single keys; what depends on several is checked only on load."""
    anchors: dict[str, Any] = {"patternProperties": {r"^(x-|\.)": {}}}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | model.model_json_schema() | anchors
