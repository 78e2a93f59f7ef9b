"""Which processes end with an edit, on a card that has no room for one for each variant."""

from pathlib import Path
from types import SimpleNamespace

from kernelrank.measure.session import Session
from kernelrank.measure.worker import quarters


class StandIn:
    def __init__(self, nursery, gpu, log):
        self.gpu, self.alive = gpu, True

    def kill(self):
        pass

    def end(self):
        self.alive = False


def test_an_edit_ends_the_process_that_it_shared_and_no_other(monkeypatch):
    monkeypatch.setattr(quarters, "Process", StandIn)
    monkeypatch.setattr(quarters.Quarters, "_has_room_beside", lambda _, contexts: contexts < 2)
    rooms = quarters.Quarters(None, Path(), None)
    variants = [SimpleNamespace(name=name, uses_cupy=True) for name in ("base", "best", "edited")]
    base, best, edited = map(rooms.process, variants)
    assert edited is base
    Session(True, rooms).dismiss(["edited"])
    assert (edited.alive, best.alive) == (False, True)
    assert rooms.process(variants[2]) not in (edited, best)
