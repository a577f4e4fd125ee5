"""Structs and intrinsics, in small kernels of their own."""

import importlib.util
import math
import re
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from arraywood._cart.compiled.arithmetic import exponent_of, ldexp
from arraywood._jit.kernel import Kernel
from arraywood._jit.processors import processors
from arraywood._jit.structs import Buffer, Int32, Struct


def linked(function, is_compiled=True):
    kernel = Kernel(function)
    if is_compiled:
        kernel.link(*kernel.compile(processors()[:1]).values())
    else:
        kernel.link_uncompiled()
    return kernel


class Powers(Struct):
    x: Buffer[float]
    exponent: Buffer[Int32]
    n_done: int = 0


def scale(powers: Powers):
    for i in range(len(powers.x)):
        x = powers.x[i]
        powers.x[i], powers.exponent[i] = ldexp(x, powers.exponent[i]), exponent_of(x)
        powers.n_done += 1


def misspelt(powers: Powers):
    powers.n_dnoe = 1


@pytest.mark.parametrize("is_compiled", [True, False])
def test_powers_of_two_are_numpys_to_the_bit(is_compiled):
    rng = np.random.default_rng(0)
    x = np.ldexp(rng.normal(size=20_000), rng.integers(-1080, 1020, 20_000))
    x[:3] = 0, math.ulp(0), -1
    exponent = rng.integers(-2300, 2300, len(x), np.int32)
    powers = Powers(x=x.copy(), exponent=exponent.copy())
    linked(scale, is_compiled)(powers)
    with np.errstate(over="ignore"):
        assert_array_equal(powers.x, np.ldexp(x, exponent))
    assert_array_equal(powers.exponent, np.frexp(x)[1])
    assert powers.n_done == len(x)


@pytest.mark.parametrize("is_compiled", [True, False])
def test_indices_are_checked_on_request_and_in_plain_python(is_compiled, monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", str(int(is_compiled)))
    kernel = linked(scale, is_compiled)
    with pytest.raises(IndexError):
        kernel(Powers(x=np.ones(3), exponent=np.ones(2, np.int32)))


def test_a_wrong_name_or_array_fails_at_once():
    x, exponent = np.ones(4), np.ones(4, np.int32)
    with pytest.raises(TypeError, match=r"lacks \['exponent'"):
        Powers(x=x)
    with pytest.raises(KeyError, match="n_dnoe"):
        Powers(x=x, exponent=exponent, n_dnoe=1)
    for wrong in x[::2], x.astype(np.float32), x.astype(">f8"):
        with pytest.raises(TypeError, match="contiguous array of float64"):
            Powers(x=wrong, exponent=exponent)
    with pytest.raises(Exception, match="n_dnoe"):
        linked(misspelt)


HEAD = """
import math
import numpy as np
from arraywood._jit.intrinsics import *
from arraywood._jit.structs import Buffer, Float32, Int32, Struct, UInt32

class Base(Struct):
    n: int = 0

class Derived(Base): ...

class Cells(Struct):
    x: Buffer[float]
    narrow: Buffer[Float32]
    k: Buffer[int]
    small: Buffer[Int32]
    unsigned: Buffer[UInt32]
    floats: Buffer[float]
    whole: Buffer[int]
    part: Base
    n: int = 0

def kernel(c: Cells):
    x, narrow, k, small, floats, whole = c.x, c.narrow, c.k, c.small, c.floats, c.whole
"""


def function_of(body, path):
    path.write_text(HEAD + textwrap.indent(body, "    "))
    spec = importlib.util.spec_from_file_location(__name__, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.kernel


@pytest.mark.parametrize(
    "line",
    [
        *("c.n = len(x[2:5])", "x[0] = x[0:8:2][1]", "c.n = len(x[c.n : c.n + 1])"),
        *("x[0] = x[:][1]", "x[0] = x[-1]", "x[-1] = 0.0", "c.n = len(x[-2:])", "x[2:] = 0.0"),
        *("x[0] = select(False, 1, 2.5)", "x[0] = select(c.n, 1.0, 2.5)", "x[0] = max(k[0], 2.5)"),
        # Python 3.12 copies a function's short ending into both branches, which then never meet.
        "x[0] = (k[0] if c.n else 2.5) * x[1] + x[2]",
        *("k[0] = 2.5", "c.n = x[0]", "x[x[0]] = 1.0", "c.x = floats"),
        *("k[0] = ~(c.n > 0)", "k[0] = (c.n > 0) + (c.n > 1)", "x[0] = x[0] ** 2", "k[0] += 2**63"),
        *("x[0] = np.float32(x[0]) * 0.1", "x[0] = math.sqrt(x[0])", "k[0] = round(x[0])"),
        *("k[0] = float_bits(3)", "k[0] = count_bits(integer=3)", "k[0] = c.n is k[0]"),
        *("store(k, 0, load(k, 0) * 0.5)", "store(k, 0, load(k, 0) / 2)", "store(k, 0, 2.5)"),
        *("store(k, 0, where(first_lanes(2), 1, 2.5))", "store(x, 0, load(narrow, 0))"),
        *("k[0] = max_lane(load(c.unsigned, 0))", "k[0] = 1 if load(k, 0) > 0 else 0"),
        *("store(small, 0, where(first_lanes(2), load(small, 0), 0))", "k[0] = c.part.n"),
        *("assert c.n", "print(c.n)"),
    ],
)
def test_what_would_mean_something_else_is_refused_with_its_line(line, tmp_path):
    with pytest.raises(Exception, match=re.escape(line)) as refusal:
        linked(function_of(line, tmp_path / "refused.py"))
    assert f'refused.py", line {len(HEAD.splitlines()) + 1}' in str(refusal.value)


def test_each_intrinsic_has_the_meaning_of_its_body(tmp_path):
    floats = """
        max_lane(a), min_lane(a), sum_lanes(to_floats(j)),
        sum_lanes(to_floats(load_eight(small, i))),
        max_lane(minimum(a, b)), min_lane(maximum(b, a)), sum_lanes(a * b - a / 3.0 + 1),
        sum_lanes(f * x[i] + f), max_lane(to_float32s(a) + float32s(0.1)), rint(x[i] / 2),
        sum_lanes(where(a <= b, 0.1, 2)), sum_lanes(where(f >= 0.1, f, 0.3)), square(x[i]),
        sqrt(x[i]), nearest_float32(x[i] / 3), min(x[i], x[i + 1]), max(x[i], x[i + 1]),
        select(k[i] < 0, x[i], 1.0), float_from_bits(k[i] >> 12), k[i] / k[i + 1], abs(x[i]),
        float(k[i]), narrow[i] * 0.1, sum_lanes(where(first_lanes(i - 2), a, float64s(1.0))),
        float32_from_bits(k[i] & ~(1 << 30))
    """
    whole = """
        sum_lanes(j), max_lane(s), sum_lanes(s + int32s(1)), min_lane((j >> 3) & int64s(-6)),
        mask_bits((a < b) | (a == b)), mask_bits((s > 0) & (f > 0)), count_bits(k[i]),
        lowest_bit(k[i] | 1 << 40), shift_right(k[i], 7), wrapping_product(k[i], k[i + 1]),
        sum_lanes(to_integers(to_floats(j & 7) / 2)), float_bits(1.0 * k[i]), k[i] // 7, k[i] % 7,
        int(k[i] / 1024), c.unsigned[i] * 2 - 1, k[i] + k[i + 1], int(k[i] < x[i]),
        float32_bits(k[i] / 3)
    """
    body = f"""
        for i in range(32):
            a, b, f, j, s = load(x, i), load(x, i + 1), load(narrow, i), load(k, i), load(small, i)
            for place, value in enumerate(({floats.strip()})):
                floats[32 * i + place] = value
            for place, integer in enumerate(({whole.strip()})):
                whole[32 * i + place] = integer
    """
    function, rng = (
        function_of(textwrap.dedent(body), tmp_path / "each.py"),
        np.random.default_rng(0),
    )
    x, k = rng.normal(size=48), rng.integers(-(2**63), 2**63, 48)
    x[[3, 20, 21, 22, 35]], k[5] = (np.nan, 1.0, 1.0, 5.0, np.inf), 0
    given = {
        "x": x,
        "narrow": x.astype("f4"),
        "k": k,
        "small": k.astype("i4"),
        "unsigned": k.astype("u4"),
    }
    results = []
    for is_compiled in True, False:
        results.append({"floats": np.zeros(1024), "whole": np.zeros(1024, np.int64)})
        cells = function.__globals__["Cells"](**given, **results[-1], part=0)
        linked(function, is_compiled)(cells)
    np.testing.assert_equal(*results)
    assert results[0]["whole"].any()
