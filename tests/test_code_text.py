import gc
import time
from concurrent.futures import ThreadPoolExecutor

from kernelrank.support import code_text


def test_python_is_parsed_in_threads_that_take_turns_in_the_middle_of_it():
    def parse(depth):
        return parse(depth - 1) if depth else code_text.python_tree("x = [y + 1, (2, 3)]\n" * 300)

    gc.callbacks.append(lambda *_: time.sleep(1e-4))
    try:
        with ThreadPoolExecutor(4) as pool:
            trees = list(pool.map(parse, range(12)))
    finally:
        gc.callbacks.pop()

    assert [len(tree.body) for tree in trees] == [300] * 12
