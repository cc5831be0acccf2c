"""Floats times packed weights, against dequantizing and then multiplying in float64."""

import os

import ml_dtypes
import numpy as np
import pytest

import qplanes as qp
from support import assert_identical, normal, run_python

RANDOM = np.random.default_rng(0)
SEEDS = int(os.environ.get("QPLANES_SEEDS", "60"))
# One row, several, the most that go one at a time as floats and as int8, and panels.
ROWS = 1, 3, 10, 20, 37


def rounded(x):
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % 32)]).reshape(len(x), -1, 32)
    scales = np.abs(padded).max(-1, keepdims=True) / np.float32(127)
    codes = np.rint(padded / np.where(scales, scales, 1))
    return (codes * scales).reshape(len(x), -1)[:, : x.shape[1]]


def assert_product(w, rows, first, activations="float", seed=1):
    values = w.dequantize().astype(np.float64)
    values = values if first else values.T
    x, bias = normal(rows, len(values), seed=seed), normal(values.shape[1], seed=2)
    bias *= np.abs(values).mean()
    found = qp.linear(x, w, bias, inputs_first=first, activations=activations)
    used = rounded(x) if activations == "int8" else x
    # As for any sum of floats, the error follows the size of the terms.
    bound = np.abs(used) @ (np.abs(values) + np.abs(values).mean()) + np.abs(bias)
    allowed = 1e-4 if activations == "int8" else 3e-6
    assert found.dtype == np.float32
    assert (np.abs(found - (used @ values + bias)) <= allowed * bound).all()


def assert_all_products(w):
    for rows in ROWS:
        for first in False, True:
            for activations in "float", "int8":
                assert_product(w, rows, first, activations)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bits", range(1, 17))
def test_every_width(bits, symmetric):
    assert_all_products(qp.quantize(normal(67, 801), bits, symmetric=symmetric))


@pytest.mark.parametrize("group_size", [1, 7, 16, 32, 64, 96, 100, 512, "row", "tensor"])
def test_every_group_size(group_size):
    assert_all_products(qp.quantize(normal(45, 600), 3, group_size))


def own_codes(bits, **options):
    low = -(2 ** (bits - 1)) if options.get("signed") else 0
    codes = RANDOM.integers(low, low + 2**bits, (50, 290))
    return qp.from_codes(codes, bits=bits, **options)


def steady():
    weights = normal(64, 300)
    weights[:, 40] = 2 + weights[:, 40] / 500
    return weights


GROUPED = {"scale": normal(50, 10), "group_size": 32}
FORMS = {
    "a size": lambda: qp.quantize(RANDOM.standard_t(3, (70, 333)).astype(np.float32), bpw=4),
    "a size, steady columns": lambda: qp.quantize(steady(), bpw=5),
    "a size, short rows": lambda: qp.quantize(normal(999, 5), bpw=3),
    "far from zero": lambda: qp.quantize(normal(64, 300) + 50),
    "stored exactly": lambda: qp.quantize(RANDOM.choice(normal(9), (40, 70))),
    "float64": lambda: qp.quantize(normal(9, 70).astype(np.float64)),
    "levels": lambda: own_codes(4, levels=normal(16), **GROUPED),
    "offsets": lambda: own_codes(5, offset=normal(50, 10).astype(np.float16), **GROUPED),
    "zero points": lambda: own_codes(4, zero_point=RANDOM.integers(16, size=(50, 10)), **GROUPED),
    "nested groups": lambda: own_codes(2, scale=qp.quantize(normal(50, 10), 6, 4), group_size=32),
    "groups across rows": lambda: own_codes(4, scale=normal(1, 227), group_size=64, group_axis=0),
    "wide": lambda: own_codes(23, scale=0.5, signed=True),
    "integers": lambda: qp.pack(RANDOM.integers(-3, 3, (50, 290), np.int8)),
    "a view inside a byte": lambda: qp.quantize(normal(70, 99))[3:66],
    "long rows": lambda: qp.quantize(normal(3, 40_003)),
    "longer rows": lambda: qp.quantize(normal(2, 70_000)),
    "many rows": lambda: qp.quantize(normal(9001, 40)),
    "one weight": lambda: qp.quantize(normal(1, 1)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form(form):
    assert_all_products(FORMS[form]())


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("planes", [1, 2, 3, 5, 7])
def test_top_planes(planes, symmetric):
    assert_all_products(qp.quantize(normal(40, 512), 8, symmetric=symmetric).top_planes(planes))


def test_new_parameters_and_other_views_are_not_taken_for_the_old():
    w, other = qp.quantize(normal(64, 512)), qp.quantize(normal(64, 512, seed=1))
    for view in w[8:], w, w[:8], w.top_planes(2):
        assert_product(view, 1, False)
    w = qp.quantize(normal(64, 512))
    assert_product(w, 1, False)
    for name, value in (
        ("bias", other.bias),
        ("bias", -3.0),
        ("scale", other.scale),
        ("offset", 2.0),
    ):
        setattr(w, name, value)
        assert_product(w, 1, False)


def test_random_shapes():
    for seed in range(SEEDS):
        draw = np.random.default_rng(seed)
        *shape, rows = (int(2 ** draw.uniform(0, top)) for top in (11, 11, 10))
        w = qp.quantize(normal(*shape, seed=seed), int(draw.integers(1, 11)))
        assert_product(w, rows, seed % 2, ("float", "int8")[seed // 2 % 2])


def test_more_rows_than_a_block():
    w = qp.quantize(normal(1100, 410))
    assert_product(w, 530, False)
    assert_product(w, 530, True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("rows", [2, 30])
def test_halves_are_summed_in_float32(dtype, rows):
    w, x, bias = (
        qp.quantize(normal(70, 300)),
        normal(rows, 300).astype(dtype),
        normal(70).astype(dtype),
    )
    for activations in "float", "int8":
        wide = qp.linear(x.astype(np.float32), w, bias.astype(np.float32), activations=activations)
        assert_identical(qp.linear(x, w, bias, activations=activations), wide.astype(dtype))


@pytest.mark.parametrize("activations", ["float", "int8"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("rows", [3, 30])
def test_what_is_not_finite_spoils_its_own_row(rows, dtype, activations):
    x = normal(rows, 99).astype(dtype)
    x[0, 98], x[2, 0] = np.nan, np.inf
    for first in False, True:
        found = qp.linear(
            x, qp.quantize(normal(99, 99)), inputs_first=first, activations=activations
        )
        assert np.isfinite(found).sum(1).tolist() == [0, 99, 0] + [99] * (rows - 3)


def test_float16_overflows_to_infinity():
    w = qp.quantize(np.outer([1, -1, 0.001] * 5, np.ones(64)).astype(np.float32))
    found = qp.linear(np.full(64, 9000, np.float16), w)
    assert found.tolist() == [np.inf, -np.inf, 576] * 5


def test_int8_costs_about_half_a_percent():
    w, x = qp.quantize(normal(500, 1024)), normal(1024, seed=1)
    exact = qp.linear(x, w)
    assert (
        0.003
        < np.linalg.norm(qp.linear(x, w, activations="int8") - exact) / np.linalg.norm(exact)
        < 0.007
    )


def test_leading_axes_strides_and_out():
    w, x = qp.quantize(normal(64, 64)), normal(2, 3, 128, seed=1)[..., ::2]
    expected = qp.linear(x.reshape(6, 64).copy(), w).reshape(2, 3, 64)
    assert_identical(qp.linear(x, w), expected)
    assert_identical(qp.linear(x.astype(">f4"), w), expected)
    assert_identical(qp.linear(x[1, 2], w), expected[1, 2])
    x = x.copy()
    assert qp.linear(x, w, out=x) is x
    assert_identical(x, expected)


def test_the_operator_takes_both_orders():
    w, x = qp.quantize(normal(40, 70)), normal(2, 5, 40, seed=1)
    assert_identical(x @ w, qp.linear(x, w, inputs_first=True))
    columns = normal(2, 70, 3)
    assert np.allclose(w @ columns, w.dequantize() @ columns, atol=1e-4)
    assert np.allclose(w @ columns[0, :, 0], w.dequantize() @ columns[0, :, 0], atol=1e-4)


def test_empty_operands():
    bias = normal(5)
    assert qp.linear(normal(0, 9), qp.quantize(normal(5, 9))).shape == (0, 5)
    assert qp.linear(normal(2, 9), qp.quantize(normal(0, 9))).shape == (2, 0)
    assert_identical(
        qp.linear(normal(30, 0), qp.quantize(normal(5, 0)), bias), np.tile(bias, (30, 1))
    )


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"x": normal(2, 5)}, ValueError, r"\[2, 5\] by weights of \[5, 9\].*\[out, in\]"),
        ({"x": np.float32(1)}, ValueError, "cannot multiply"),
        ({"x": np.ones(9)}, TypeError, "not float64"),
        ({"x": np.ones(9, np.int8)}, TypeError, "not int8"),
        ({"w": normal(5, 9)}, TypeError, "must be a QTensor"),
        ({"w": qp.quantize(normal(9))}, ValueError, "cannot multiply"),
        ({"bias": normal(9)}, ValueError, r"the shape \[5\]"),
        ({"bias": np.ones(5, int)}, TypeError, "must be floats"),
        ({"activations": "int4"}, ValueError, "activations"),
        ({"out": normal(2, 4)}, ValueError, "out needs"),
    ],
)
def test_bad_arguments(change, kind, message):
    with pytest.raises(kind, match=message):
        qp.linear(**{"x": normal(2, 9), "w": qp.quantize(normal(5, 9))} | change)


def test_the_thread_count_changes_nothing(monkeypatch):
    code = """
        import hashlib, qplanes as qp
        from support import normal
        weights = [qp.quantize(normal(900, 900), 4, size) for size in (32, 20)]
        print(hashlib.sha1(b"".join(
            qp.linear(normal(rows, 900), w, inputs_first=first).tobytes()
            for w in weights for rows in (2, 40) for first in (False, True))).hexdigest())
    """
    monkeypatch.setenv("QPLANES_THREADS", "1")
    expected = run_python(code)
    monkeypatch.setenv("QPLANES_THREADS", "5")
    assert run_python(code) == expected
