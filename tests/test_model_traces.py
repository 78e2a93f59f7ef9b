"""Traces of models, from torch's profiler and from nsys: steps, modules, operators, shapes and the names of kernels."""

import contextlib
import gzip
import json
import sqlite3

import pytest

from kernelrank import api
from kernelrank.profilers.reading import read_profile
from kernelrank.render import terminal
from kernelrank.support.cpp_names import base_name, distinct_names, plain_name, short_name
from kernelrank.support.errors import KernelrankError
from support import kernelrank

MAIN, AUTOGRAD = 1, 2
CHAIN = "(at::TensorIteratorBase&)::{lambda()#3}::operator()() const::{lambda(c10::BFloat16)#1}"


def strided(functor):
    inner = f"at::native::gpu_kernel_impl_nocast<at::native::{functor}>(at::TensorIteratorBase&)::{{lambda(int)#1}}"
    return f"void at::native::elementwise_kernel<128, 4, {inner}>(int, {inner})"


COPY = strided(f"direct_copy_kernel_cuda{CHAIN}")
PRODUCT = "at::native::binary_internal::MulFunctor<float> "


class Run:
    """A program's events in µs, which can be written as either profiler would. The GPU lags far behind the host."""

    def __init__(self):
        self.ranges, self.calls, self.kernels = [], [], []
        self.now, self.gpu, self.thread = 10, 100_000, MAIN

    @contextlib.contextmanager
    def range(self, name, category="user_annotation", sizes=None, sequence=None):
        start, self.now = self.now, self.now + 1
        yield
        self.ranges.append((name, category, sizes, sequence, self.thread, start, self.now))
        self.now += 1

    def module(self, name):
        return self.range(f"nn.Module: {name}", "python_function")

    def operator(self, name, sizes=None, sequence=None):
        return self.range(name, "cpu_op", sizes, sequence)

    def launch(self, *kernels, call="cudaLaunchKernel", gap=0):
        self.calls.append((call, self.thread, self.now, self.now + 1))
        self.now += 2
        for name, duration in kernels:
            self.kernels.append((name, len(self.calls), self.gpu + gap, self.gpu + gap + duration))
            self.gpu += gap + duration

    def torch(self, path):
        def event(category, name, thread, start, end, **args):
            return {
                "ph": "X",
                "cat": category,
                "name": name,
                "pid": 9,
                "tid": thread,
                "ts": start,
                "dur": end - start,
                "args": args,
            }

        events = [event("python_function", "model.py(7): forward", MAIN, 0, self.now)]
        for name, category, sizes, sequence, *span in self.ranges:
            args = {"Input Dims": sizes, "Sequence number": sequence}
            events.append(event(category, name, *span, **{k: v for k, v in args.items() if v is not None}))
        events += [event("cuda_runtime", *call, correlation=n) for n, call in enumerate(self.calls, 1)]
        events += [event("kernel", name, 7, *span, correlation=n) for name, n, *span in self.kernels]
        (path / "t.json.gz").write_bytes(gzip.compress(json.dumps({"traceEvents": events}).encode()))
        return path / "t.json.gz"

    def nsys(self, path):
        """With the ranges of emit_nvtx."""
        ids, process = {}, 9 << 24
        tables = {
            "NVTX_EVENTS (text, eventType, globalTid, start, end)": [
                (
                    name
                    + (f", seq = {sequence}" if sequence is not None else "")
                    + (f", op_id = {n}" if category != "python_function" else "")
                    + (f", sizes = {sizes}, input_op_ids = [(0,0), (4,1)]" if sizes else ""),
                    *(59, process + thread, start * 1000, end * 1000),
                )
                for n, (name, category, sizes, sequence, thread, start, end) in enumerate(self.ranges)
            ],
            "CUPTI_ACTIVITY_KIND_RUNTIME (nameId, correlationId, globalTid, start, end)": [
                (ids.setdefault(name, len(ids)), n, process + thread, start * 1000, end * 1000)
                for n, (name, thread, start, end) in enumerate(self.calls, 1)
            ],
            "CUPTI_ACTIVITY_KIND_KERNEL (demangledName, correlationId, globalPid, start, end)": [
                (ids.setdefault(name, len(ids)), n, process, start * 1000, end * 1000)
                for name, n, start, end in self.kernels
            ],
            "StringIds (value, id)": list(ids.items()),
        }
        with contextlib.closing(sqlite3.connect(path / "t.sqlite")) as database, database:
            for table, rows in tables.items():
                database.execute(f"CREATE TABLE {table}")
                database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * (table.count(',') + 1))})", rows)
        return path / "t.sqlite"


@pytest.fixture(params=["torch", "nsys"])
def read(request, tmp_path):
    return lambda run, name=None: read_profile([getattr(run, request.param)(tmp_path)], name)


def training(step_name="ProfilerStep#{}"):
    """Three steps of two blocks. A step takes the GPU 2 * (100 + 30) + 200 + 7 µs, and it idles for 5 more."""
    run = Run()
    for step in range(3):
        with run.range(step_name.format(step)):
            with run.module("Net_0"):
                for block in range(2):
                    sequence = 10 * step + block
                    with run.module(f"Block_{block}"):
                        with run.operator("aten::detach", sequence=sequence + 1):
                            pass
                        with (
                            run.module(f"Linear_{block}"),
                            run.operator("aten::linear", sequence=sequence),
                            run.operator("aten::mm", [[8, 64], [64, 32 << block], []]),
                        ):
                            run.launch(("gemm", 90), ("split_k", 10))
                        with run.operator("aten::copy_", [[8, 64], [8, 64]]):
                            run.launch((COPY, 30))
            run.thread = AUTOGRAD
            with (
                run.operator("autograd::engine::evaluate_function: MmBackward0", sequence=10 * step + 1),
                run.operator("aten::mm", [[64, 8], [8, 64]]),
            ):
                run.launch(("gemm", 200))
            run.thread = MAIN
            run.launch(("update", 7), gap=5)
    return run


def columns(rows, *names):
    return [tuple(getattr(row, name) for name in names) for row in rows]


def test_work_belongs_to_the_innermost_operator_around_its_launch(read):
    profile = read(training())
    assert columns(profile.operators, "name", "calls", "count", "total_ns", "kernel") == [
        ("aten::mm", 9, 15, 1_200_000, "gemm"),
        ("aten::copy_", 6, 6, 180_000, COPY),
        ("(outside any operator)", None, 3, 21_000, "update"),
    ]
    assert sum(row.share for row in profile.operators) == pytest.approx(1)
    assert set(columns(profile.shapes, "name", "shape", "total_ns")) == {
        ("aten::mm", "[64, 8] [8, 64]", 600_000),
        ("aten::mm", "[8, 64] [64, 32]", 300_000),
        ("aten::mm", "[8, 64] [64, 64]", 300_000),
        ("aten::copy_", "[8, 64] [8, 64]", 180_000),
    }
    assert {row.name for row in profile.ranges} == {f"ProfilerStep#{n}" for n in range(3)}


def test_a_module_has_the_modules_inside_it_and_its_backward_pass(read):
    assert columns(read(training()).modules, "name", "calls", "total_ns", "self_ns", "backward_ns") == [
        ("Net", 3, 1_380_000, 0, 600_000),
        ("Block", 6, 1_380_000, 180_000, 600_000),
        ("Linear", 6, 1_200_000, 1_200_000, 600_000),
        ("(outside any module)", None, 21_000, 21_000, 0),
    ]


def test_a_module_inside_one_of_its_class_counts_once_and_paths_are_joined(read):
    run = Run()
    with run.module("Sequential_0"), run.module("Sequential_1"):
        for layer in range(12):
            with run.range(str({"Module": f"layers.{layer}.fc1", "Inputs": [[8, 64]]})):
                run.launch(("gemm", 10))
    run.kernels.append(("late", 999, 0, 3))
    profile = read(run)
    assert columns(profile.modules, "name", "calls", "total_ns") == [
        ("Sequential", 2, 120_000),
        ("layers.*.fc1", 12, 120_000),
        ("(launch not traced)", None, 3000),
    ]
    assert (profile.steps, profile.operators, profile.shapes) == (None, None, None)


@pytest.mark.parametrize("name", ["ProfilerStep#{}", "step", "iteration {}"])
def test_a_step_has_what_any_thread_launched_in_it_even_if_that_ran_later(read, name):
    assert columns(read(training(name)).steps, "name", "kernel_count", "elapsed_ns", "kernel_ns", "idle_ns") == [
        (name.format(n), 8, 472_000, 467_000, 5000) for n in range(3)
    ]


def test_parts_of_a_step_are_no_steps_but_calls_of_the_model_are(read, tmp_path):
    run = Run()
    for _ in range(3):
        for part, duration in (("forward", 10), ("backward", 20)):
            with run.range(part):
                run.launch(("gemm", duration))
    assert read(run).steps is None
    run = Run()
    with run.range("generate"):
        for _ in range(3):
            with run.module("Net_0"):
                run.launch(("gemm", 10))
    assert columns(read_profile([run.torch(tmp_path)]).steps, "name", "kernel_ns") == [("Net_0", 10_000)] * 3


def test_a_range_may_be_a_module(read):
    assert columns(read(training(), "Block_1").operators, "name", "total_ns") == [
        ("aten::mm", 300_000),
        ("aten::copy_", 90_000),
    ]


@pytest.mark.parametrize(
    ("short", "long", "stake_ns"),
    [(300, 1000, 4 * (300 * 2000 + 299 * 1000)), (50, 100, None), (300, 100_000, None)],
)
def test_hundreds_of_short_kernels_in_a_graph_are_a_finding(read, short, long, stake_ns):
    run = Run()
    for _ in range(4):
        with run.operator("aten::fill_"):
            run.launch(("fill", 20))
        run.launch(*[(COPY, 2)] * short, ("gemm", long), call="cudaGraphLaunch", gap=1)
    profile = read(run)
    assert columns(profile.findings, "kind", "at_stake_ns") == ([("short_graph_kernels", stake_ns)] if stake_ns else [])
    assert all("300 of the 301" in each.message and "copy (bfloat16)" in each.message for each in profile.findings)
    assert profile.operators[0].name == "(in a CUDA graph)"


def test_emit_nvtx_in_a_real_trace(traces):
    profile = read_profile([traces / "2026.2-two-processes.sqlite"])
    assert sum(row.total_ns for row in profile.operators) == sum(r.total_ns for r in profile.kernels + profile.memory)
    assert {"aten::mm", "aten::copy_"} < {row.name for row in profile.operators}
    assert not any("op_id" in row.name for row in profile.operators + profile.ranges)


@pytest.mark.parametrize(
    ("name", "short", "plain"),
    [
        (COPY, "elementwise_kernel<copy, bfloat16>", "copy (bfloat16)"),
        (
            strided(f"BinaryFunctor<c10::Half, c10::Half, c10::Half, {PRODUCT}> "),
            "elementwise_kernel<mul, float16>",
            "mul (float16)",
        ),
        (
            "void at::native::vectorized_elementwise_kernel<(int)4, at::native::CUDAFunctor_add<float>, "
            "std::array<char *, (unsigned long)3>>(int, T2, T3)",
            "vectorized_elementwise_kernel<add, float32>",
            "add (float32)",
        ),
        (
            "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, at::native::MeanOps<float> > >(int)",
            "reduce_kernel<mean, float32>",
            "mean (float32)",
        ),
        ("triton_red_fused__softmax_exp_prepare_softmax_online_sub_0", None, "fused softmax #0"),
        ("triton_poi_fused_add_mul_12", None, "fused add+mul #12"),
        ("std::enable_if<!(false), void>::type internal::gemv<int>(int)", "gemv<int>", "gemv<int>"),
        ("void reduce_kernel<Mine, 4>(float*)", "reduce_kernel<Mine, 4>", "reduce_kernel<Mine, 4>"),
    ],
)
def test_a_short_name_says_what_the_kernel_does(name, short, plain):
    assert (short_name(name), plain_name(name), plain_name(short or name)) == (short or name, plain, plain)
    assert base_name(name) == (short or name).partition("<")[0]


def test_short_names_stay_distinct_in_a_table(read):
    alike = [strided(f"{kind}Functor<float, float, float, {PRODUCT}> ") for kind in ("Binary", "AUnary")]
    names = [*alike, "f(int)", "f(float)", "a::g()", "b::g()", *(f"{'long' * 30}_{n}_{'tail' * 9}" for n in range(2))]
    short = distinct_names(names)
    assert len(set(short.values())) == len(names)
    assert short[alike[1]] == "elementwise_kernel<mul, float32> [AUnaryFunctor]"
    run = Run()
    run.launch(*((name, 5) for name in names))
    text = terminal.profile(read(run))
    assert all(f"\n{each}  " in text for each in short.values())


def test_the_terminal_the_json_the_page_and_the_api_show_it(tmp_path):
    path = training("<b>step {}").torch(tmp_path)
    content = json.loads(kernelrank("inspect", path, "--json", "--html", tmp_path / "t.html").stdout)
    assert [len(content[name]) for name in ("steps", "modules", "operators", "shapes")] == [3, 4, 3, 4]
    assert content["short_names"][COPY] == "elementwise_kernel<copy, bfloat16>"
    text, page = terminal.profile(read_profile([path])), (tmp_path / "t.html").read_text()
    for words in ("Median of 3", "472 µs", "Linear", "aten::mm", "[8, 64] [64, 32]", "copy, bfloat16"):
        assert words in text and words in page
    assert "&lt;b&gt;step 2" in page and "<b>step" not in page
    assert list(api.read_trace(path).modules["name"][:3]) == ["Net", "Block", "Linear"]


def test_the_page_never_replaces_the_trace(tmp_path):
    path = training().torch(tmp_path)
    before = path.read_bytes()
    assert kernelrank("inspect", path, "--html", path).returncode == 2
    assert path.read_bytes() == before


def events(*events):
    return json.dumps({"traceEvents": [{"ph": "X", "ts": 1, "dur": 1, "name": "k"} | each for each in events]})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (events({"cat": "cpu_op"}, {"cat": "cpu_op"}), "2 operators on the CPU, and no CUDA kernel"),
        (events({"cat": "cuda_runtime", "name": "cudaLaunchKernel"}), "1 launch call but no kernel"),
        (events({"cat": "kernel"})[:-9], "truncated or damaged"),
        (events({"cat": "kernel", "dur": None}), "truncated or damaged"),
        (events({"cat": "kernel", "dur": 1e30}), "truncated or damaged"),
        (events({"cat": "kernel"}, {"cat": "cpu_op", "args": [1]}), "truncated or damaged"),
        ('{"traceEvents": 3}', "truncated or damaged"),
        ('{"name": "left-pad"}', "is no trace of torch's profiler"),
        ("[1, 2]", "is no trace of torch's profiler"),
    ],
)
@pytest.mark.parametrize(("name", "pack"), [("t.json", bytes), ("t.json.gz", gzip.compress)])
def test_json_with_no_gpu_work_gets_a_clear_answer(tmp_path, content, words, name, pack):
    (tmp_path / name).write_bytes(pack(content.encode()))
    with pytest.raises(KernelrankError, match=words):
        read_profile([tmp_path / name])
