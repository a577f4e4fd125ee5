"""Structs and intrinsics, in small kernels of their own."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from arraywood._cart.compiled.arithmetic import exponent_of, ldexp
from arraywood._jit import compiler
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Int32, Struct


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


def test_powers_of_two_are_numpys_to_the_bit():
    rng = np.random.default_rng(0)
    x = np.ldexp(rng.normal(size=20_000), rng.integers(-1080, 1020, 20_000))
    x[:3] = 0, math.ulp(0), -1
    exponent = rng.integers(-2300, 2300, len(x), np.int32)
    powers, kernel = Powers(x=x.copy(), exponent=exponent.copy()), Kernel(scale)
    kernel.compile()
    kernel(powers)
    with np.errstate(over="ignore"):
        assert_array_equal(powers.x, np.ldexp(x, exponent))
    assert_array_equal(powers.exponent, np.frexp(x)[1])
    assert powers.n_done == len(x)


def test_indices_are_checked_on_request(monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    monkeypatch.setattr(compiler.numba.config, "BOUNDSCHECK", 1)
    kernel = Kernel(scale)
    kernel.compile()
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
        Kernel(misspelt).compile()
