from max.gpu.host import get_gpu_target
from std.compile import compile_info
from std.reflection import get_linkage_name

from `{module}` import {name}


def main():
    print("{mark}" + get_linkage_name[{kernel}]())
    print(compile_info[{kernel}, target = get_gpu_target["{arch}"]()]().asm)
