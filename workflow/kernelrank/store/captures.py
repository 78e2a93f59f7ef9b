"""Which capture of a model or a site is the one to use."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kernelrank.config.model import Subject
from kernelrank.device import machine
from kernelrank.formats.sites import CAPTURED, Captured
from kernelrank.store import current, keys, layout, release
from kernelrank.store.present import Present
from kernelrank.support import dependencies, digests, files, serial


def as_reported(subject: Subject) -> str:
    """That of the last report."""
    return layout.linked(layout.CAPTURE_FOLDER, subject.study)


@dataclass
class Current:
    """The one that holds for the model and all that it reads, or else a new folder. It stays with its first answer."""

    anew: list[str] | None = field(default_factory=list)  # the studies to capture again, or None for all
    retry: bool = False  # whether one that has failed, or has lost a size, is made again
    _chosen: dict[str, str] = field(default_factory=dict)

    def replay(self, subjects: Iterable[Subject]) -> None:
        """With no GPU, a recording's shapes and shares stand in for running the model. It has no calls."""
        for subject in subjects:
            if (saved := Path(subject.recording, CAPTURED)).exists():
                folder = layout.folder(layout.CAPTURE_FOLDER, digests.digest(digests.file_digest(saved)), subject.study)
                if not (path := layout.output("capture", folder)).exists():
                    files.write(path, files.read_bytes(saved))
                self._chosen[subject.study] = folder

    def __call__(self, subject: Subject) -> str:
        if subject.study not in self._chosen:
            paths = dependencies.with_dependencies([subject.model])
            packages = [keys.installed(each) for each in ("torch", *dependencies.imported_packages(paths))]
            paths += [path for pattern in subject.depends for path in dependencies.matches(pattern)]
            contents = [*map(digests.file_digest, paths), *packages, release.code("measure")]
            key = digests.digest(subject, contents, machine.describe().gpu)
            planned = layout.folder(layout.CAPTURE_FOLDER, key, subject.study)
            folder = current.choose(planned, Present(), self.anew is None or subject.study in self.anew)
            made = layout.output("capture", folder)
            if self.retry and made.exists() and ((old := serial.load(made, Captured)).error or old.unfit):
                folder = current.choose(planned, Present(), anew=True)
            self._chosen[subject.study] = folder
        return self._chosen[subject.study]
