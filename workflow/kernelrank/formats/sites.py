"""What is known of a model and its sites. None of it holds a weight or an activation."""

from dataclasses import dataclass, field

from kernelrank.dispatch.table import Winners
from kernelrank.formats.measurements import Values
from kernelrank.support.serial import Real

CAPTURED, CHOSEN = "captured.json", "chosen.json"
# The rows of a step that are no site.
OUTSIDE, IDLE = "(outside any module)", "(idle)"


@dataclass(frozen=True)
class SiteTime:
    at: str
    calls: int  # in one step
    share: Real  # of the step
    time_ms: Real
    shapes: list[str] = field(default_factory=list)  # of its first argument
    kernels: int = 0  # in one step. On a CPU, torch's operators.
    least_ms: float | None = None  # an estimate, from its bytes and flops
    gain_ms: float | None = None  # so, the most that could be gained
    without_parts: bool = False  # the modules inside it have rows of their own
    parts: dict[str, Real] = field(default_factory=dict)  # or else their shares of the step, by class


@dataclass(frozen=True)
class Step:
    step_ms: Real
    clock: str  # "gpu" or "cpu"
    sites: list[SiteTime]  # they add up to the step, and the largest comes first


@dataclass(frozen=True)
class SiteSize:
    values: Values
    calls: dict[str, int]  # in one step, by the model's size
    model_size: Values
    path: str  # of a module that was called so
    stem: str  # of its files
    samples: int
    arguments: dict[str, str]  # name -> its dtype and shape, or its value
    passed: list[str]  # those of them that are the call's, or the module's arrays


@dataclass
class Captured:
    """Of a model, where its time goes. Of a site, its calls."""

    error: str = ""
    steps: dict[str, Step] = field(default_factory=dict)  # by size
    sizes: dict[str, SiteSize] = field(default_factory=dict)
    fixed: list[str] = field(default_factory=list)
    weights: list[str] = field(default_factory=list)
    gradients: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    weight_bytes: int = 0  # of the whole model
    unfit: dict[str, str] = field(default_factory=dict)  # the model's size -> how it ran out of memory


@dataclass(frozen=True)
class Chosen:
    """A site's winners, ready to be applied."""

    study: str
    at: str
    capture: str  # the folder
    winners: Winners
    built: str = ""  # the folder of what was compiled
    gains_ms: dict[str, Real] = field(default_factory=dict)  # over the original in one step, by the model's size
    error: str = ""


@dataclass(frozen=True)
class Applied:
    """What one site's winners did in a model. The counts are of one step at each size."""

    at: str
    calls: int
    fallbacks: int
    predicted_saving_ms: float | None  # on the Final
    variants: list[str] = field(default_factory=list)
    by_size_ms: dict[str, Real] = field(default_factory=dict)  # the predicted saving
