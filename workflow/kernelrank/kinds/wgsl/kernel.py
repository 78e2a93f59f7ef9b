"""A .wgsl variant's entry, held against its shader."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kernelrank.config import expressions
from kernelrank.config.variant import Site
from kernelrank.device.webgpu.shaders import Kernel, Shader
from kernelrank.formats.measurements import Values
from kernelrank.kinds.native.keys import names_in
from kernelrank.kinds.wgsl import WgslVariant
from kernelrank.support.errors import VariantError, unknown


def with_args(variant: WgslVariant, names: Mapping[str, Any]) -> dict[str, Any]:
    """Those that `args` gives take the place of `names`."""
    plain = {name: each.item() if isinstance(each, np.generic) else each for name, each in names.items()}

    def value(given: Any) -> Any:
        if isinstance(given, list):
            return [value(each) for each in given]
        try:
            return plain[given] if given in plain else expressions.evaluate(given, plain)
        except expressions.ExpressionError as error:
            raise VariantError("build_failed", f"args: {error}") from None

    return plain | {name: value(given) for name, given in variant.args.items()}


def compiled(variant: WgslVariant, shader: Shader, values: Values) -> tuple[Kernel, list[int]]:
    """With its grid. An override takes only sizes and params, so that new inputs compile nothing."""
    args = {name: given for name, given in variant.args.items() if name in shader.declared.of("override")}
    kernel = shader.kernel(variant.kernel, with_args(replace(variant, args=args), values))
    return kernel, kernel.grid(*variant.extent(values))


def check_point(variant: WgslVariant, point: Values, site: Site) -> None:
    """Compile it for every size."""
    shader = Shader(variant.source or "")
    in_entry = names_in([variant.threads, variant.grid, variant.args])
    for size in (size for size in site.sizes.values() if variant.runs_at(point, size)):
        known = compiled(variant, shader, size | point)[0].names
        for name in variant.args.keys() - known:
            raise VariantError("build_failed", f"args: {shader.path}: {unknown('name', name, sorted(known))}")
        for name in point.keys() - known:
            if constant := shader.declared.of("const").get(name):
                raise shader.error(constant, f"the param {name} cannot change a `const`. Make it an `override`.")
            if name not in in_entry:
                raise VariantError("build_failed", f"nothing uses the param {name}: {shader.path} has no such override")
