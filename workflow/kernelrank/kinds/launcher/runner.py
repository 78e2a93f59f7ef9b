"""Calling the host function of one point of a launcher."""

from collections.abc import Callable
from dataclasses import replace

from kernelrank.checking.runner import RunContext
from kernelrank.compilers.arguments import DeviceArray
from kernelrank.formats.builds import CompiledLauncher, HostFunction, PointBuild
from kernelrank.kinds.launcher import LauncherVariant
from kernelrank.kinds.launcher.library import Library
from kernelrank.kinds.native.binding import HANDLES, STREAM, Args, Names, parameter_names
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

    def bind(self, given: RunContext) -> None:
        variant, launcher = self.variant, given.build.launcher
        assert launcher is not None
        self._untimed = set(parameter_names(launcher.init.parameters if launcher.init else []))
        # What init made of the problem's values is neither shared with another runner, nor made again for new inputs.
        prepares = bool(self._untimed & {*self.arrays, *self.workspace.case.scalars})
        settled = {n: v for n, v in given.values.items() if n not in variant.points[0] or n in self._untimed}
        key = repr((launcher.library, settled, self._as_it_sees_them()))
        known = getattr(self, "_library", None) if prepares else _libraries.get(key)
        self._library, self.newly_loaded = known or Library(launcher.library), not known
        self.fill_constants([(each, self._library.address_of(each.symbol)) for each in launcher.constants])
        if not known:
            self._initialise(launcher)
            _libraries[key] = self._library
        self._library.last_error()
        name = f"{variant.function}()"
        values = self.names.arguments(launcher.function.parameters, variant.args, name)
        self._call = self._library.bind(launcher.function, values, name)

    def _as_it_sees_them(self) -> dict[str, DeviceArray]:
        """The arrays, without the length of an output that only the launcher's own work reveals."""
        case = self.workspace.case
        untold = set() if case.scalars else {spec.name for spec in case.outputs} - set(case.inputs)
        return {name: replace(array, nbytes=0) if name in untold else array for name, array in self.arrays.items()}

    def _initialise(self, launcher: CompiledLauncher) -> None:
        if launcher.init:
            name = f"{self.variant.init}()"
            self.restore()
            self._library.bind(launcher.init, self.names.arguments(launcher.init.parameters, None, name), name)()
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


def loaded(variant: LauncherVariant, built: PointBuild) -> Loaded:
    """For an export. Each set of addresses gets a library of its own, as each set of buffers did in the checks."""
    launcher = built.launcher
    assert launcher is not None
    function, init = launcher.function, launcher.init

    def bind(names: Names, stream: int) -> Bound:
        library = Library(launcher.library)

        def bound(host: HostFunction, args: Args, name: str) -> Callable[[], None]:
            pairs = zip(host.parameters, names.arguments(host.parameters, args, name), strict=True)
            values = [DeviceArray(stream, "uint8", 0) if each.type == STREAM else value for each, value in pairs]
            return library.bind(host, values, name)

        return Bound(
            bound(function, variant.args, f"{variant.function}()"),
            [(each, library.address_of(each.symbol)) for each in launcher.constants],
            [bound(init, None, f"{variant.init}()")] if init else [],
        )

    types = {each.type for each in function.parameters}
    names = {*parameter_names(function.parameters + (init.parameters if init else [])), *names_in(variant.args)}
    return Loaded(names, bind, STREAM in types and not (init or types & HANDLES.keys()))
