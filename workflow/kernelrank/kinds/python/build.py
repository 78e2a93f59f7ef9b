"""What can be known of a Python variant before it runs: its syntax, the names that it asks for, its extensions."""

import ast
import warnings

from kernelrank.config.variant import Site
from kernelrank.formats.builds import Build, Failure, PointBuild
from kernelrank.kinds import signature
from kernelrank.kinds.python import PythonVariant
from kernelrank.support import code_text, files
from kernelrank.support.errors import VariantError, suggestion

HOOKS = ("setup", "run", "reset", "collect")


def build_python(variant: PythonVariant, site: Site) -> Build:
    try:
        _check_syntax(variant.texts())
        variant.inspect(site)
    except VariantError as error:
        return Build(dict.fromkeys(variant.labelled_points, PointBuild(failure=Failure(error.status, str(error)))))
    if variant.compiles_extensions():
        from kernelrank.kinds.python.precompile import build_extensions

        return build_extensions(variant, site)
    return Build({label: PointBuild() for label in variant.labelled_points})


def _check_syntax(texts: dict[str, str]) -> None:
    for path, text in texts.items():
        if path.endswith(".py"):
            try:
                with warnings.catch_warnings(action="ignore"):
                    compile(text, path, "exec")
            except (SyntaxError, ValueError) as error:
                line, reason = getattr(error, "lineno", 1), getattr(error, "msg", error)
                raise VariantError("build_failed", f"{path}:{line}: {type(error).__name__}: {reason}") from None


def check_names(variant: PythonVariant, site: Site) -> None:
    """The file is only read, since importing it may need the GPU. problem.py is run only if its text leaves doubt."""
    tree = code_text.python_tree(files.read_text(variant.source or ""))
    if not tree or not site.problem or not site.sizes:
        return
    size = next(iter(site.sizes.values()))
    has_state = bool({"setup", "*"} & set(signature.bound_names(tree)))
    functions = signature.plain_functions(tree)
    for function in filter(None, map(functions.get, HOOKS)):
        own = [*size, *variant.points[0], *(["state"] if has_state and function.name != "setup" else [])]
        asked = [name for name in _required(function.args) if name not in own]
        written = signature.of_text(site.problem, site.dialect) if asked else None
        if not asked or (written and set(asked) <= set(written.names)):
            continue
        problem = signature.of_run(site, size, variant.depends)
        for name in (name for name in asked if problem and name not in problem.names):
            known = [*own, *(problem.names if problem else [])]
            said = f"{function.name}() asks for {name!r}, but the names here are: {', '.join(known)}."
            hint = suggestion(name, known)
            raise VariantError("build_failed", f"{variant.source}:{function.lineno}: {said} {hint}".strip())


def _required(arguments: ast.arguments) -> list[str]:
    positional = [*arguments.posonlyargs, *arguments.args]
    keywords = [each for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default]
    return [each.arg for each in (*positional[: len(positional) - len(arguments.defaults)], *keywords)]
