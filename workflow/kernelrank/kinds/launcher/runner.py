"""Calling the host function of one point of a launcher."""

from collections.abc import Callable
from dataclasses import replace

from kernelrank.checking.runner import RunContext
from kernelrank.compilers.arguments import DeviceArray
from kernelrank.formats.builds import CompiledLauncher, HostFunction, PointBuild
from kernelrank.kinds.launcher import LauncherVariant
from kernelrank.kinds.launcher.library import Library
from kernelrank.kinds.native.binding import Args, Names, is_supplied, parameter_names
from kernelrank.kinds.native.exported import Bound, Loaded
from kernelrank.kinds.native.keys import names_in
from kernelrank.kinds.native.runner import NativeRunner
from kernelrank.support.errors import VariantError

# Launchers keep workspaces and tensor maps in static variables, made for the first size and buffers that they see. So
# each size and set of buffers has a library of its own, as if it had a program to itself. A sweep shares it.
_libraries: dict[str, Library] = {}


class LauncherRunner(NativeRunner):
    variant: LauncherVariant
    _library: Library
    _is_sibling = False

    def take_up(self, given: RunContext) -> None:
        self._is_sibling = True
        super().take_up(given)

    def bind(self, given: RunContext) -> None:
        variant, launcher = self.variant, given.build.launcher
        assert launcher is not None
        self._untimed = set(parameter_names(launcher.init.parameters if launcher.init else []))
        # What init made of the problem's values is neither shared with another runner, nor made again for new inputs.
        prepares = bool(self._untimed & {*self.arrays, *self.workspace.case.scalars})
        settled = {n: v for n, v in given.values.items() if n not in variant.points[0] or n in self._untimed}
        key = repr((launcher.library, settled, self._as_it_sees_them()))
        known = getattr(self, "_library", None) if prepares or self._is_sibling else _libraries.get(key)
        self.most_calls = 1 if prepares else self.most_calls
        if not any(map(is_supplied, launcher.function.parameters)):
            self.uncapturable = f"{variant.function}() takes no cudaStream_t, and so launches on the default stream"
        self._library, self.newly_loaded = known or Library(launcher.library), not known
        self.fill_constants([(each, self._library.address_of(each.symbol)) for each in launcher.constants])
        if not known:
            self._initialise(launcher)
            _libraries[key] = self._library
        self._library.last_error()
        self._function = launcher.function
        self._call = self.on_stream(0)

    def on_stream(self, stream: int) -> Callable[[], None]:
        return _bound(self._library, self._function, self.names, self.variant.args, self.variant.function, stream)

    def _as_it_sees_them(self) -> dict[str, DeviceArray]:
        """The arrays, without the length of an output that only the launcher's own work reveals."""
        case = self.workspace.case
        untold = set() if case.scalars else {spec.name for spec in case.outputs} - set(case.inputs)
        return {name: replace(array, nbytes=0) if name in untold else array for name, array in self.arrays.items()}

    def _initialise(self, launcher: CompiledLauncher) -> None:
        if launcher.init:
            self.restore()
            _bound(self._library, launcher.init, self.names, None, self.variant.init, 0)()
            self.wait()

    def asked_for_untimed(self) -> set[str]:
        return self._untimed

    def run(self) -> None:
        self._call()

    def check_own(self) -> None:
        """A CUDA error that the launcher ignored may be harmless. If an output was left as it started, it was not."""
        super().check_own()
        if ignored := self._library.last_error():
            outputs = {spec.name: self.workspace.buffers[spec.name] for spec in self.workspace.case.outputs}
            results = {name: buffer.raw.copy() for name, buffer in outputs.items()}
            self.workspace.restore()
            for name, buffer in outputs.items():
                if buffer.nbytes and buffer.raw.same_bytes(results[name]):
                    raise VariantError(
                        "crashed", f'a launch or a CUDA call failed with "{ignored}", and {name} is unwritten'
                    )
                buffer.set(results[name])


def _bound(
    library: Library, host: HostFunction, names: Names, args: Args, name: str | None, stream: int
) -> Callable[[], None]:
    return library.bind(host, names.arguments(host.parameters, args, f"{name}()"), f"{name}()", stream)


def loaded(variant: LauncherVariant, built: PointBuild, is_movable: bool) -> Loaded:
    """For an export. Unless it is movable, each set of addresses gets a library of its own, as in the checks."""
    launcher = built.launcher
    assert launcher is not None
    function, init = launcher.function, launcher.init
    shared = Library(launcher.library) if is_movable and not init else None

    def bind(names: Names, stream: int) -> Bound:
        library = shared or Library(launcher.library)
        return Bound(
            _bound(library, function, names, variant.args, variant.function, stream),
            [(each, library.address_of(each.symbol)) for each in launcher.constants],
            [_bound(library, init, names, None, variant.init, stream)] if init else [],
        )

    names = {*parameter_names(function.parameters + (init.parameters if init else [])), *names_in(variant.args)}
    return Loaded(names, bind, shared is not None)
