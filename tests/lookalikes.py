"""Small problems and solutions in the shape of the public formats."""

import json

SOFTMAX = """
    import torch
    from torch import nn

    class Model(nn.Module):
        def forward(self, x):
            return torch.softmax(x, dim=1)

    batch_size = 3
    dim = 50_021

    def get_inputs():
        return [torch.rand(batch_size, dim)]

    def get_init_inputs():
        return []
"""

LAYERS = """
    import torch
    from torch import nn

    class Model(nn.Module):
        def __init__(self, features, hidden):
            super().__init__()
            self.linear, self.norm, self.drop = nn.Linear(features, hidden), nn.BatchNorm1d(hidden), nn.Dropout(0.2)

        def forward(self, x):
            return self.drop(self.norm(self.linear(x)))

    batch, features = 2**30, 33
    hidden = features * 2

    def get_inputs():
        return [torch.randn(batch, features)]

    def get_init_inputs():
        return [features, hidden]
"""


def model_new(expression):
    return f"import torch\nclass ModelNew(torch.nn.Module):\n    def forward(self, x):\n        return {expression}\n"


TASK = {
    "tasks/add_py/task.yml": """
        files:
          - {"name": "submission.py", "source": "@SUBMISSION@"}
          - {"name": "utils.py", "source": "../utils.py"}
          - {"name": "reference.py", "source": "reference.py"}
          - {"name": "eval.py", "source": "../eval.py"}
        lang: "py"
        tests:
          - {"size": 7, "seed": 11}
        benchmarks:
          - {"size": 64, "seed": 12}
          - {"size": 129, "seed": 13}
    """,
    "tasks/utils.py": """
        import torch

        def matcher(reference):
            def check(data, output):
                return (True, "") if torch.allclose(output, reference(data), atol=0.5) else (False, "too far off")
            return check
    """,
    "tasks/add_py/reference.py": """
        import torch
        from utils import matcher

        DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

        def generate_input(size, seed):
            generator = torch.Generator(DEVICE).manual_seed(seed)
            a, b = (torch.randn(size, size, generator=generator, device=DEVICE) for _ in range(2))
            return a, {"b": b, "times": 3}, torch.empty_like(a)

        def ref_kernel(data):
            a, rest, output = data
            output[...] = a + rest["times"] * rest["b"]
            return output

        check_implementation = matcher(ref_kernel)
    """,
    "tasks/add_py/solutions/fused.py": """
        import torch

        def custom_kernel(data):
            return torch.add(data[0], data[1]["b"], alpha=data[1]["times"], out=data[2])
    """,
    "tasks/add_py/solutions/idle.py": "def custom_kernel(data):\n    return data[2]\n",
    "tasks/add_py/solutions/sloppy.py": "def custom_kernel(data):\n    return data[0] + 3 * data[1]['b'] + 0.1\n",
}

DEFINITION = {
    "name": "scale_h48",
    "axes": {"rows": {"type": "var"}, "width": {"type": "const", "value": 48}},
    "inputs": {"x": {"shape": ["rows", "width"], "dtype": "bfloat16"}, "factor": {"shape": None, "dtype": "float32"}},
    "outputs": {"y": {"shape": ["rows", "width"], "dtype": "bfloat16"}},
    "reference": "import torch\n\ndef run(x, factor):\n    return x * factor\n",
}


def workload(rows):
    inputs = {"x": {"type": "random"}, "factor": {"type": "scalar", "value": 1.5}}
    return {"uuid": f"{rows:08d}-aaaa", "axes": {"rows": rows}, "inputs": inputs}


def solution(name, sources, entry="main.py::run", **spec):
    listed = [{"path": path, "content": text} for path, text in sources.items()]
    spec = {"entry_point": entry} | spec
    return json.dumps({"name": name, "definition": DEFINITION["name"], "spec": spec, "sources": listed})


FILLS = {
    "main.py": "from helper import times\ndef run(x, factor, y):\n    y.copy_(times(x, factor))\n",
    "helper.py": "def times(x, factor):\n    return x * factor\n",
}
RETURNS = {"main.py": "def run(x, factor):\n    return factor * x\n"}
UNSCALED = {"main.py": "def run(x, factor, y):\n    y.copy_(x)\n"}

SOL_EXECBENCH = {
    "scale/definition.json": json.dumps(DEFINITION),
    "scale/workload.jsonl": "".join(json.dumps(workload(rows)) + "\n" for rows in (5, 64)),
    "scale/solution_a.json": solution("fills", FILLS),
    "scale/solution_b.json": solution("returns", RETURNS, destination_passing_style=False),
    "scale/solution_c.json": solution("unscaled", UNSCALED),
}
FLASHINFER_BENCH = {
    "set/definitions/norm/scale_h48.json": json.dumps(DEFINITION),
    "set/workloads/norm/scale_h48.jsonl": "".join(
        json.dumps({"definition": DEFINITION["name"], "workload": workload(rows)}) + "\n" for rows in (5, 64)
    ),
    "set/solutions/a.json": solution("fills", FILLS, language="python"),
    "set/solutions/b.json": solution("returns", RETURNS, language="python", destination_passing_style=False),
    "set/solutions/c.json": solution("unscaled", UNSCALED, language="python"),
}
