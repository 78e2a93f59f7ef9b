"""The processes that variants run in: how they start, and which end with an edit."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from kernelrank.kinds import load_studies
from kernelrank.measure.preloading import worth_warming
from kernelrank.measure.session import Session
from kernelrank.measure.worker import quarters, remote
from kernelrank.measure.worker.nursery import Nursery
from kernelrank.support.errors import NoRoomError
from support import DOUBLING


class StandIn:
    def __init__(self, nursery, gpu, log, warmed):
        self.gpu, self.warmed, self.alive = gpu, bool(warmed), True

    def kill(self):
        pass

    def end(self):
        self.alive = False


def test_an_edit_ends_the_process_that_it_shared_and_no_other(monkeypatch):
    monkeypatch.setattr(quarters, "Process", StandIn)
    monkeypatch.setattr(quarters.Quarters, "_has_room_beside", lambda _, contexts: contexts < 2)
    rooms = quarters.Quarters(None, Path())
    variants = [SimpleNamespace(name=name, uses_cupy=True) for name in ("base", "best", "edited")]
    base, best, edited = map(rooms.process, variants)
    assert edited is base and rooms.is_shared
    Session(True, rooms).dismiss(["edited"])
    assert (edited.alive, best.alive) == (False, True)
    assert rooms.process(variants[2]) not in (edited, best) and not rooms.is_shared


def test_a_spare_that_has_started_its_libraries_is_not_given_to_a_variant_that_sets_variables(monkeypatch):
    monkeypatch.setattr(quarters, "Process", StandIn)
    monkeypatch.setattr(quarters.Quarters, "_has_room_beside", lambda *_: True)
    rooms, mine = quarters.Quarters(None, Path()), SimpleNamespace(name="mine", uses_cupy=True)
    for before, now in ((True, True), (True, False), (False, False)):
        rooms.warm_spares(before)
        rooms.keep_spares([True])
        assert not rooms.houses(mine)
        rooms.warm_spares(now)
        assert rooms.process(mine).warmed == now and rooms.houses(mine)
        rooms.end(["mine"])


def test_a_context_that_does_not_fit_is_no_fault_of_the_variant(monkeypatch, tmp_path):
    def full():
        raise NoRoomError("no memory left")

    monkeypatch.setattr(remote, "device", full)
    nursery = Nursery(lambda: None, remote.serve)
    process = remote.Process(nursery, True, tmp_path / "log")
    with pytest.raises(NoRoomError, match="no memory left"):
        process.wait_until_ready()
    process.end()
    nursery.close()


@pytest.mark.parametrize("setter", [None, "mine.py", "helper.py", "problem.py"])
def test_libraries_start_early_unless_a_variable_may_be_set_for_them(project, monkeypatch, setter):
    texts = {"problem.py": DOUBLING, "mine.py": "import torch, helper\nrun = torch.compile(helper.f)", "helper.py": ""}
    variants = {"mine": {"source": "mine.py", "arrays": "torch"}}
    project.write(texts).configure(s={"problem": "problem.py", "sizes": {"only": {"n": 9}}, "variants": variants})
    if setter:
        project.write({setter: project.read(setter) + "\nimport os\nos.environ['TORCHINDUCTOR_MAX_AUTOTUNE'] = '1'"})
    monkeypatch.chdir(project.folder)
    study = load_studies()["s"]
    wanted = [] if setter else ["cupy", "torch", "torch._inductor.compile_fx"]
    assert worth_warming(study.variants["mine"], study.problem) == wanted
