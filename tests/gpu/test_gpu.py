"""The Python package on a GPU. It uses unittest, since a GPU's host may lack pytest."""

import contextlib
import ctypes
import functools
import gc
import importlib.util
import itertools
import pickle
import re
import tempfile
import unittest
from pathlib import Path

import numpy as np
import torch

import peer
import qplanes as qp
from cases import CASES, Operands

RANDOM = np.random.default_rng(0)
FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64


def host(result):
    """Anything, in a form that compares bit for bit."""
    if isinstance(result, tuple | list):
        return list(map(host, result))
    if isinstance(result, qp.QTensor):
        return result.bits, result.signed, result.quality, host(np.asarray(result.to("cpu")))
    if isinstance(result, qp.DeviceArray):
        result = result.to("cpu")
    if isinstance(result, torch.Tensor):
        words = result.cpu().contiguous().view(getattr(torch, f"int{8 * result.element_size()}"))
        result = words.numpy().view(str(result.dtype).removeprefix("torch."))
    array = np.asarray(result)
    return array.dtype.name, array.shape, None if result is None else array.tobytes()


def weights(*shape):
    return torch.from_numpy(RANDOM.standard_normal(shape, np.float32))


def delay_current_stream():
    torch.cuda._sleep(100_000_000)


@contextlib.contextmanager
def on_new_torch_stream():
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        yield stream


class Operations(unittest.TestCase):
    def test_every_operation_matches_the_cpu(self):
        for bits, aligned in ((1, True), (4, False), (11, False)):
            packed = Operands.for_each_side(bits, 12, aligned)[0]
            values = functools.partial(getattr, packed)
            moved = Operands(bits, packed.shape, values, lambda tensor, _: tensor.to("cuda"))
            for case in CASES:
                # The first take no tensor, and have a test of their own. The last gives floats.
                if re.match("zeros|full|arange|random|mean, axis", case.name):
                    continue
                with self.subTest(case.name, bits=bits):
                    assert host(moved.target) == host(packed.target)
                    result = case.ours(moved)
                    assert getattr(result, "device", "cuda") == "cuda" or np.isscalar(result)
                    assert host(result) == host(case.ours(packed))

    def test_histogram_has_numpys_bins(self):
        for values in (RANDOM.integers(-40, 90, 3000), np.array([7]), np.zeros(0, np.int8)):
            for options in ((), (7,), (13, (-5.5, 20)), ([-np.inf, -3, 0.5, 7, 7, 89],)):
                counts, edges = qp.histogram(qp.pack(values).to("cuda"), *options)
                assert counts.device == "cuda"
                assert host([counts, edges]) == host(qp.histogram(values, *options))

    def test_creation_takes_a_device(self):
        for create in (
            lambda **where: qp.zeros((3, 5), 4, True, **where),
            lambda **where: qp.ones(7, **where),
            lambda **where: qp.full((2, 9), -3, **where),
            lambda **where: qp.arange(5, 90, 7, **where),
            lambda **where: qp.random.normal(0, 9, 500, seed=1, **where),
        ):
            made = create(device=torch.device("cuda", torch.cuda.current_device()))
            assert made.device == "cuda"
            assert host(made) == host(create())

    def test_lists_index_and_arrays_do_not(self):
        a = qp.arange(10, device="cuda")
        assert a[[7, 2]].tolist() == qp.take(a, [7, 2]).tolist() == [7, 2]
        for mixed in (
            lambda: a[np.array([1])],
            lambda: a + np.arange(10),
            lambda: a + qp.arange(10),
            lambda: qp.arange(10) + torch.arange(10).cuda(),
        ):
            with self.assertRaisesRegex(ValueError, "one tensor is on .*, and another on"):
                mixed()

    def test_nothing_reaches_the_host_unasked(self):
        a = qp.arange(12, device="cuda").reshape(3, 4)
        for call in (
            lambda: np.asarray(a),
            lambda: np.sin(a),
            lambda: np.asarray(a.unpack()),
            lambda: a.unpack(out=np.empty((3, 4), np.uint8)),
            lambda: a.to("cpu").unpack(out=torch.zeros(3, 4, dtype=torch.uint8, device="cuda")),
        ):
            with self.assertRaisesRegex(TypeError, "is on c.*to\\("):
                call()
        with self.assertRaisesRegex(TypeError, "trunc_mean"):
            a.mean(1)
        assert a.mean() == 5.5
        assert a.to_caffe2() == a.to("cpu").to_caffe2()

    def test_parameters_stay_on_the_device(self):
        codes, scales = torch.arange(16).reshape(2, 8), weights(2, 2)
        levels = np.linspace(-1, 1, 16)
        expected = qp.from_codes(codes, scales, zero_point=scales.half(), levels=levels)
        w = qp.from_codes(
            codes.cuda(), scales.cuda(), zero_point=scales.half().cuda(), levels=levels
        )
        assert host(w) == host(expected)
        assert host([w.scale, w.bias, w.levels]) == host([scales, -scales.half(), levels])
        w.offset, expected.offset = w.scale, expected.scale
        again = pickle.loads(pickle.dumps(w))
        assert again.device == "cuda"
        assert host(again) == host(expected)

    def test_running_out_of_memory(self):
        with self.assertRaisesRegex(MemoryError, "out of memory"):
            qp.zeros(1 << 46, device="cuda")
        assert int(qp.ones(99, device="cuda").sum()) == 99


class Products(unittest.TestCase):
    def assert_close(self, found, expected, tolerance=1e-4):
        found = found.to("cpu") if isinstance(found, qp.DeviceArray) else found.cpu().numpy()
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        difference = np.abs(found.astype(np.float32) - expected.astype(np.float32))
        assert difference.max() <= tolerance * np.abs(expected.astype(np.float32)).max()

    def test_every_form_of_weights_matches_the_cpu(self):
        tensors = [qp.quantize(weights(40, 96), bits) for bits in (1, 3, 4, 8, 11)]
        tensors += [
            qp.quantize(weights(70, 99), 4, 20, symmetric=True)[3:],
            qp.quantize(weights(9, 320), 8).top_planes(3),
            qp.quantize(weights(33, 64).round()),
        ]
        cases = itertools.product(tensors, (1, 6), (False, True), ("float", "int8"))
        for w, rows, first, activations in cases:
            x, bias = weights(rows, w.shape[not first]), weights(w.shape[first])
            how = {"inputs_first": first, "activations": activations}
            found = qp.linear(x.cuda(), w.to("cuda"), bias.cuda(), **how)
            self.assert_close(found, qp.linear(x, w, bias, **how))

    def test_halves_and_the_operator(self):
        w, x = qp.quantize(weights(64, 96)), weights(2, 3, 96)
        for dtype in torch.float16, torch.bfloat16:
            found = qp.linear(x.to(dtype).cuda(), w.to("cuda"))
            self.assert_close(found, qp.linear(x.to(dtype), w), 0.01)
        self.assert_close(w.to("cuda") @ x[0, 0].cuda(), w @ x[0, 0].numpy())
        self.assert_close(qp.matmul(x[..., :64].cuda(), w.to("cuda")), x[..., :64].numpy() @ w)
        with self.assertRaisesRegex(TypeError, "is on cuda"):
            qp.linear(x, w.to("cuda"), out=np.empty((2, 3, 64), np.float32))

    def test_a_packed_layer(self):
        w, x = qp.quantize(weights(64, 96)), weights(5, 96)
        layer = qp.torch.PackedLinear(w)
        layer.packed = w.to("cuda")
        with torch.no_grad(), on_new_torch_stream():
            self.assert_close(layer(x.cuda()), qp.linear(x, w))


class Exchange(unittest.TestCase):
    def test_integers_both_ways(self):
        for dtype in (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64):
            whole = torch.from_numpy(RANDOM.integers(-9, 9, (33, 70))).to(dtype).cuda()
            for view in (
                whole,
                whole.T,
                whole[1:, 3::2],
                whole[2, 5],
                whole[:0],
                whole[0].expand(3, 70),
            ):
                packed = qp.pack(view)
                assert packed.device == "cuda"
                assert host(packed) == host(qp.pack(view.cpu()))
                assert host(torch.from_dlpack(packed.unpack())) == host(view)

    def test_floats_both_ways(self):
        for dtype in FLOATS:
            parameter = weights(300, 96).to(dtype).cuda().requires_grad_()
            for view in (parameter, parameter.T):
                w, expected = qp.quantize(view), qp.quantize(view.detach().cpu())
                assert host(w) == host(expected)
                name = str(dtype).removeprefix("torch.")
                assert host(torch.from_dlpack(w.dequantize(name))) == host(
                    expected.dequantize(name)
                )

    def test_neither_direction_copies(self):
        a = qp.arange(100, device="cuda")
        array = a.unpack(np.int32)
        first, second = torch.from_dlpack(array), torch.from_dlpack(array)
        assert first.data_ptr() == second.data_ptr()
        assert (a + 1).unpack(out=first) is first
        assert array.to("cpu").tolist() == list(range(1, 101))
        copy = array.__dlpack__(copy=True)
        assert ctypes.c_void_p.from_address(peer.tensor_address(copy)).value != first.data_ptr()

    def test_memory_outlives_its_first_owner(self):
        kept = torch.from_dlpack(qp.arange(5000, device="cuda").unpack(np.int64))
        gc.collect()
        others = [qp.zeros(5000, device="cuda").unpack(np.int64) for _ in range(9)]
        assert kept.cpu().tolist() == list(range(5000))
        assert not others[0].to("cpu").any()

    def test_an_output_that_does_not_suit_is_refused(self):
        a = qp.zeros((4, 4), device="cuda")
        with self.assertRaisesRegex(ValueError, "C-contiguous"):
            a.unpack(out=torch.zeros(4, 4, dtype=torch.uint8, device="cuda").T)
        with self.assertRaisesRegex(ValueError, "shape"):
            a.unpack(out=torch.zeros(4, dtype=torch.uint8, device="cuda"))
        with self.assertRaisesRegex(TypeError, "complex"):
            qp.quantize(torch.zeros(4, dtype=torch.complex64, device="cuda"))

    def test_fields(self):
        bits = torch.from_numpy(RANDOM.integers(0, 3, 999, np.uint8)).cuda()
        words = qp.packbits(bits)
        assert host(words) == host(np.packbits(bits.cpu().numpy()))
        assert host(qp.unpackbits(words)) == host(np.unpackbits(words.to("cpu")))

    @unittest.skipIf(peer.ON_HOST or not importlib.util.find_spec("cupy"), "needs CuPy and a GPU")
    def test_cupy(self):
        import cupy

        with cupy.cuda.Stream(non_blocking=True) as stream:
            values = cupy.arange(1 << 22, dtype=cupy.int32).reshape(64, -1).T % 13
            assert (cupy.from_dlpack((qp.pack(values) + 1).unpack()) == values + 1).all()
            out = cupy.zeros(values.shape, cupy.float16)
            with qp.stream(stream):
                qp.pack(values).dequantize(out=out)
            assert (out == values).all()


class Streams(unittest.TestCase):
    """Each delays one stream, so that a reader that did not wait for it would see old values."""

    values = np.arange(1 << 16) % 251

    def late_tensor(self):
        """Call it inside PyTorch's stream and ours."""
        early = qp.pack(self.values).to("cuda")
        delay_current_stream()
        return early + 0

    def test_we_wait_for_pytorch(self):
        with on_new_torch_stream():
            tensor = torch.zeros(1 << 16, dtype=torch.int32, device="cuda")
            delay_current_stream()
            tensor += 5
            assert int(qp.pack(tensor).sum()) == 5 << 16

    def test_pytorch_waits_for_our_result(self):
        with on_new_torch_stream() as ours, qp.stream(ours):
            array = self.late_tensor().unpack()
            with torch.cuda.stream(torch.cuda.Stream()):
                assert (torch.from_dlpack(array).cpu().numpy() == self.values).all()

    def test_pytorch_waits_for_our_write_to_its_tensor(self):
        out = torch.zeros(1 << 16, device="cuda")
        with on_new_torch_stream() as ours, qp.stream(ours):
            late = self.late_tensor()
            with torch.cuda.stream(torch.cuda.Stream()):
                assert (late.dequantize(out=out).cpu().numpy() == self.values).all()

    def test_a_block_waits_for_the_calls_before_it(self):
        with on_new_torch_stream() as first, qp.stream(first):
            late = self.late_tensor()
            with qp.stream(torch.cuda.Stream()):
                assert (np.asarray(late.to("cpu")) == self.values).all()

    def test_later_calls_wait_for_a_block(self):
        with on_new_torch_stream() as stream, qp.stream(stream):
            late = self.late_tensor()
        assert (np.asarray(late.to("cpu")) == self.values).all()

    def test_memory_is_kept_while_another_stream_reads_it(self):
        early = qp.pack(self.values).to("cuda")
        with on_new_torch_stream() as other, qp.stream(other):
            delay_current_stream()
            total = early + 1
            del early
            assert (total.unpack().to("cpu") == self.values + 1).all()

    def test_pinned_buffers_are_not_refilled_early(self):
        parts = [qp.pack(self.values + i) for i in range(5)]
        with on_new_torch_stream() as stream, qp.stream(stream):
            delay_current_stream()
            assert host([part.to("cuda") for part in parts]) == host(parts)


class Files(unittest.TestCase):
    def setUp(self):
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "model.h5"
        try:
            qp.save_file({}, self.path)
        except NotImplementedError as error:
            self.skipTest(str(error))

    def save_model(self, compression):
        w = qp.quantize(weights(200, 160).bfloat16().cuda())
        tensors = {
            "w": w,
            "tied": w,
            "rows": qp.quantize(weights(3, 700), 5, "row"),
            "codes": qp.random.integers(-5, 5, (7, 11), seed=1, device="cuda"),
            # Its plane takes more than one pinned buffer.
            "mask": qp.random.bernoulli(0.01, 70_000_001, seed=2),
            "kept": weights(9, 5).half().cuda(),
            "array": w.dequantize(),
            "float8": torch.ones(3).to(torch.float8_e4m3fn),
            "scalar": np.float32(2),
            "empty": np.zeros((0, 3), np.int16),
        }
        qp.save_file(tensors, self.path, compression=compression)
        return tensors

    def test_packed_tensors_load_onto_the_device(self):
        saved = self.save_model("lz4")
        loaded = qp.load_file(self.path, device="cuda")
        assert loaded["w"] is loaded["tied"]
        for name, tensor in saved.items():
            assert loaded[name].device == "cuda"
            assert host(loaded[name]) == host(tensor), name

    def test_a_size_is_reached_from_the_device_and_unfolded_on_it(self):
        values = weights(70, 130)
        tensor = qp.quantize(values.cuda(), bpw=4.5)
        assert tensor.device == "cuda"
        assert host(tensor) == host(qp.quantize(values, bpw=4.5))
        qp.save_file({"w": tensor}, self.path)
        for max_bits in None, 3:
            loaded = qp.load_file(self.path, max_bits, device="cuda")["w"]
            assert host(loaded) == host(qp.load_file(self.path, max_bits)["w"])

    def test_parts_load_onto_the_device(self):
        self.save_model("none")
        with qp.safe_open(self.path) as cpu, qp.safe_open(self.path, device="cuda") as gpu:
            for name in ("w", "codes", "array"):
                for index in (np.s_[3:6], np.s_[1:, :32]):
                    part = gpu.get_slice(name, max_bits=3)[index]
                    assert part.device == "cuda"
                    assert host(part) == host(cpu.get_slice(name, max_bits=3)[index]), name

    def test_a_state_dict_is_decoded_on_the_device(self):
        self.save_model("none")
        for dtype in (None, torch.float16):
            expected = qp.torch.load_file(self.path, dtype)
            with on_new_torch_stream():
                delay_current_stream()
                loaded = qp.torch.load_file(self.path, dtype, "cuda")
                assert loaded["w"] is loaded["tied"]
                for name, tensor in expected.items():
                    assert loaded[name].is_cuda
                    assert host(loaded[name]) == host(tensor), name

    def test_damage_is_found_on_the_way(self):
        qp.save_file({"w": qp.quantize(weights(500, 512))}, self.path)
        contents = bytearray(self.path.read_bytes())
        contents[len(contents) // 2] ^= 1
        self.path.write_bytes(contents)
        with self.assertRaisesRegex(qp.Error, "'w'.*checksum"):
            qp.torch.load_file(self.path, device="cuda")
