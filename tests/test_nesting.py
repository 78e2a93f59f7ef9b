"""Containers and objects of arrays, as flat names and back."""

from collections import OrderedDict, namedtuple
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kernelrank.dispatch.arrays import is_array
from kernelrank.support import nesting

Pair = namedtuple("Pair", "first second")


def containers(inner):
    named = st.dictionaries(st.sampled_from("abc"), inner)
    listed = st.lists(inner, max_size=3)
    objects = named.map(lambda each: SimpleNamespace(**each))
    return listed | listed.map(tuple) | st.builds(Pair, inner, inner) | named | named.map(OrderedDict) | objects


@given(st.recursive(st.builds(np.ones, st.just(1)) | st.sampled_from([None, 3, "text", len]), containers))
def test_the_flat_names_are_those_of_the_outline_which_gives_the_value_back(value):
    leaves = {}
    whole = nesting.opened(value, is_array)
    outline = nesting.split("x", whole, lambda each: nesting.holds(each, is_array), lambda _: True, leaves)

    flat = nesting.flattened({"x": value}, is_array)
    assert [(name, id(each)) for name, each in flat.items()] == [(name, id(each)) for name, each in leaves.items()]
    assert repr(nesting.filled(outline, flat)) == repr(value)


def test_an_object_that_holds_itself_is_opened_once_and_code_is_not_opened():
    def code():
        pass

    cache = SimpleNamespace(keys=[np.ones(1)], lengths=[1, 2], code=code)
    cache.owner, code.table = cache, np.ones(1)

    for value in (cache, nesting.opened(cache, is_array)):
        assert list(nesting.flattened({"c": value}, is_array)) == ["c[keys][0]", "c[lengths]", "c[code]", "c[owner]"]
