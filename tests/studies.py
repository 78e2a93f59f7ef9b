"""One study of NumPy variants, given as text."""


def study(project, problem, variants, size, **more):
    """A keyword that is a variant's name adds to its entry, and any other to the study's."""
    project.write({f"{name}.py": text for name, text in variants.items()} | {"problem.py": problem})
    entries = {name: {"source": f"{name}.py", "arrays": "numpy"} | more.pop(name, {}) for name in variants}
    return project.configure(
        s={"problem": "problem.py", "sizes": {"only": size}, "time_budget": 0.1, "variants": entries} | more
    )


def statuses(result):
    return {name: variant.status for name, variant in result.variants.items()}
