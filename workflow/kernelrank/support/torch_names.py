"""What the kernels of torch do, which their names bury."""

import re

# Kernels that run whatever functor they are given.
GENERIC = re.compile(r"\w*elementwise\w*kernel\w*|reduce_kernel|multi_tensor_apply_kernel")
TYPES = {
    "float": "float32",
    "double": "float64",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "bool": "bool",
}
TYPE = re.compile(rf"\b(?<!complex<)({'|'.join(TYPES)})\b")
# What stands in a kernel's template arguments before the functor that does the work.
WRAPPER = re.compile(
    r"gpu_\w*kernel\w*|[AB]?(Unary|Binary|Ternary|Pointwise)(Op\w*)?Functor|ReduceOp|func_wrapper_t|\w*Metadata"
    r"|type_specialized\w*|apply|void|unsigned|signed|char|short|complex|Float8\w*|true|false|" + "|".join(TYPES)
)
AFFIXES = re.compile(
    r"^(CUDAFunctor[A-Za-z]*_|launch_|direct_|_cuda_)|(_?[kK]ernel|_?[fF]unctor|_cuda|CUDA|_impl|_internal|Ops$).*"
)
INDUCTOR = re.compile(r"triton_(?:poi|red|per|tem|for|spl)_fused_(\w*?)_?(\d+)")
# Of the operators in a fused kernel, the first of these that it has is what a reader knows it by.
TELLING = (
    *("softmax", "layer_norm", "batch_norm", "group_norm", "embedding", "pool", "rsqrt", "gelu", "silu", "relu"),
    *("sigmoid", "tanh", "sum", "mean", "index", "mm", "addmm", "bmm", "convolution"),
)


def functor(arguments: str) -> str | None:
    """ "copy, bfloat16", from the template arguments of a generic kernel, without their namespaces."""
    found = next((word for word in re.finditer(r"\b[A-Za-z_]\w*", arguments) if not WRAPPER.fullmatch(word[0])), None)
    if not found:
        return None
    operation = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", AFFIXES.sub("", found[0])).lower() or found[0]
    before, after = arguments[: found.start()], arguments[found.end() :]
    # An int before the functor is the type of an index. The last of a chain of lambdas takes the elements.
    places = [
        re.sub(r"\bint\b", "", before),
        *re.findall(r"(?:const::.lambda\(|::.lambda\((?!int))([\w, ]+)\)", after)[:1],
    ]
    types = [name for place in (*places, *re.findall(r"^<\w+", after)) for name in TYPE.findall(place)]
    return f"{operation}, {TYPES[min(types, key='bool'.__eq__)]}" if types else operation


def plain(name: str) -> str | None:
    """ "copy (bfloat16)" for a generic kernel's short name, and "fused softmax #0" for one that torch.compile wrote."""
    if generic := re.fullmatch(rf"(?:{GENERIC.pattern})<(\w+), ({'|'.join(TYPES.values())})>", name):
        return f"{generic[1]} ({generic[2]})"
    match = INDUCTOR.fullmatch(name)
    if not match:
        return None
    words = [word for word in match[1].split("_") if word not in ("", "to", "native", "unsafe")]
    telling = next((each for each in TELLING if re.search(rf"_{each}(\dd)?_", f"_{match[1]}_")), None)
    return f"fused {telling or '+'.join(words[:2]) or 'kernel'}{' backward' * ('backward' in words)} #{match[2]}"
