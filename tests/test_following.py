"""Following a run: files that change under it, processes that outlive it, machines that forbid it, and recordings."""

import dataclasses
import os
import subprocess
import sys
import threading
import time

import psutil
import pytest

from kernelrank.commands import record
from kernelrank.formats import recording
from kernelrank.formats.measurements import Machine
from kernelrank.kinds import load_studies
from kernelrank.planning import layout
from kernelrank.planning.jobs import StudyJob, read_job
from kernelrank.planning.plan import Plan
from kernelrank.support import accesses, seccomp, serial
from kernelrank.support.errors import KernelrankError
from support import NO_GPU, needs_following

TIMED = {"metrics": {"t_ms": r"(\d+)"}, "rank_by": "t_ms", "time_budget": 0.05}


def program(project, command):
    return project.configure(s=TIMED | {"variants": {"v": {"command": command, "gpu": False}}})


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@needs_following
@pytest.mark.parametrize(("run", "outdated"), [(1, {"v", "timing"}), (2, {"timing"})], ids=["check", "timing"])
def test_a_file_that_is_saved_during_a_run_is_measured_again_even_if_that_is_undone(project, run, outdated):
    script = f"cat k; echo >> runs; if [ $(wc -l < runs) = {run} ]; then cat pause; fi"
    program(project.write({"k": "2", "run.sh": script}), "sh run.sh")
    os.mkfifo(project.folder / "pause")
    with subprocess.Popen(["sh", "-c", "exec 3> pause; printf 3 > k"], cwd=project.folder):
        warnings = project.judge().warnings
    assert warnings[0].startswith("k changed during the run")
    assert project.write({"k": "2"}).outdated() == outdated
    result = project.judge(reuse=True)
    assert (result.variants["v"].final_ms, result.warnings, project.outdated()) == (2, [], set())


@needs_following
def test_only_the_check_is_followed(project):
    program(project, "sh -c 'grep Seccomp_filters /proc/self/status >> filters; echo 1'").judge()
    checked, *timed = (int(line.split()[1]) for line in project.read("filters").splitlines())
    assert set(timed) == {checked - 1}


@needs_following
def test_threads_and_forks_are_followed_and_errors_come_back(tmp_path):
    def work():
        threading.Thread(target=os.path.exists, args=[tmp_path / "thread"]).start()
        if not (child := os.fork()):
            os.open("fork", os.O_CREAT | os.O_WRONLY, dir_fd=os.open(tmp_path, os.O_RDONLY))
            os._exit(0)
        os.waitpid(child, 0)
        time.sleep(0.1)

    def fail():
        raise KernelrankError("the cause")

    paths = accesses.follow(work, str).paths
    assert [paths[str(tmp_path / name)].uses for name in ("thread", "fork")] == [{"probe"}, {"write"}]
    with pytest.raises(KernelrankError, match="the cause"):
        accesses.follow(fail, str)
    with pytest.raises(KernelrankError, match="signal 9"):
        accesses.follow(lambda: os.kill(os.getpid(), 9), str)


@needs_following
def test_a_server_that_a_run_leaves_behind_can_still_open_files(tmp_path):
    server = ["sh", "-c", "for n in $(seq 600); do [ -e go ] && exec cp go done; sleep 0.05; done"]
    accesses.follow(lambda: subprocess.Popen(server, cwd=tmp_path, start_new_session=True), str)
    (tmp_path / "go").touch()
    wait_until((tmp_path / "done").exists)


@needs_following
def test_a_stage_that_is_killed_takes_its_program_with_it(project, monkeypatch):
    program(project.write({"run.sh": "echo $$ > pid.new; mv pid.new pid; exec sleep 600"}), "sh run.sh")
    monkeypatch.chdir(project.folder)
    study = load_studies()["s"]
    folder, job = Plan(Machine()).add_variant(study, study.variants["v"])
    serial.save(f"{folder}/{layout.JOB}", job)
    stage = [sys.executable, "-m", "kernelrank", "stage"]
    subprocess.run([*stage, "build", layout.output("build", folder)], check=True)
    with subprocess.Popen([*stage, "check", layout.output("check", folder)]) as check:
        wait_until((project.folder / "pid").exists)
        started = psutil.Process(int(project.read("pid")))
        wait_until(lambda: started.name() == "sleep")
        check.kill()
    wait_until(lambda: not started.is_running() or started.status() == "zombie")


def test_where_runs_cannot_be_followed_a_reused_figure_says_so(project):
    env = NO_GPU | {accesses.SWITCH: "0"}
    program(project.write({"settings.yaml": "2"}), "cat settings.yaml")
    assert "reused" not in project.run(env=env)
    for text in (" ".join(project.run(env=env).split()), project.read("results/report.html")):
        assert "results of v are reused from an earlier run" in text and "--config remeasure=s" in text
    assert project.ran == [("judge", "s")]
    assert "reused" not in project.run("--config", "remeasure=s", env=env)
    assert ("check", "s/v") in project.ran


def test_a_machine_that_refuses_still_sees_the_files_that_are_named(project, monkeypatch):
    monkeypatch.setattr(seccomp, "OLDEST_KERNEL", (99, 0))
    program(project.write({"run.sh": "cat data/k.txt", "data/k.txt": "2"}), "sh run.sh").judge()
    assert "Linux 5.8 or newer" in project.judge(reuse=True).warnings[0]
    result = project.write({"data/k.txt": "3"}).judge(reuse=True)
    assert (result.variants["v"].final_ms, result.warnings) == (3, [])


@needs_following
def test_a_reused_figure_of_work_that_was_handed_on_says_so(project):
    program(project.write({"bin/ssh": "#!/bin/sh\necho 2"}), "bin/ssh node ./bench")
    (project.folder / "bin/ssh").chmod(0o755)
    assert project.judge().warnings == []
    assert "it hands work to ssh" in project.judge(reuse=True).warnings[0]


@needs_following
def test_a_recording_is_held_against_the_projects_files_that_were_read(project, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").write_text("")
    variants = {"v": {"command": f"cat local.bin k '{tmp_path}/elsewhere'"}, "other": {"command": "echo 1"}}
    project.write({"k": "2\n", "local.bin": "", ".gitignore": "*.bin"}).configure(s=TIMED | {"variants": variants})
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)
    project.run(env=NO_GPU)
    monkeypatch.chdir(project.folder)
    job = read_job(layout.current_verdict("s"), StudyJob)  # only a run that had a GPU can be recorded
    serial.save(layout.current_verdict("s") / layout.JOB, dataclasses.replace(job, machine=Machine(gpu="a card")))
    study = load_studies()["s"]
    with pytest.raises(KernelrankError, match="k has changed since"):
        project.write({"k": "3\n"})
        record.record(study)
    project.write({"k": "2\n"})
    record.record(study)
    assert {name: list(files) for name, files in recording.manifest(study.recording).reads.items()} == {
        "v": ["k", "local.bin"],
        "other": [],
    }
    assert str(tmp_path) not in project.read(f"{study.recording}/{recording.MANIFEST}")

    project.folder = project.folder.rename(tmp_path / "a checkout")
    (project.folder / "local.bin").unlink()
    (project.folder / "k").write_bytes(b"2\r\n")
    result = project.judge()
    assert (result.origin, result.variants["v"].final_ms) == ("recorded", 2)
    variants = project.write({"k": "3\n"}).judge().variants
    assert (variants["v"].status, variants["other"].status) == ("not_measured", "ok")
    assert "k has changed since the recording" in variants["v"].message
