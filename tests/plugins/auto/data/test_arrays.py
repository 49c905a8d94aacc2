import pytest

import anypickle
from tests.support import check_loaded, needs

pytestmark = needs("numpy")


def test_attributes_of_an_array_subclass(travels):
    travels(
        """
        import threading, numpy
        class Measured(numpy.ndarray):
            def __array_finalize__(self, source): self.unit = getattr(source, "unit", None)
        x = numpy.arange(3.0).view(Measured)
        x.unit, x.me, x.lock = "kg", [x], threading.Lock()
        """,
        "assert x.tolist() == [0, 1, 2] and x[1:].unit == 'kg' and not hasattr(x, 'lock')",
    )


def test_attributes_of_a_masked_arrays_subclass(travels):
    travels(
        """
        import numpy
        class Survey(numpy.ma.MaskedArray): pass
        x = Survey([1, 2], mask=[0, 1])
        x.wave = 3
        """,
        "assert (x.sum(), x.wave) == (1, 3)",
    )


def test_an_array_subclass_with_its_own_reduce(travels):
    travels(
        """
        import numpy
        class Packed(numpy.ndarray):
            def __reduce__(self): return list, (self.tolist(),)
        x = [numpy.arange(2).view(Packed), numpy.ma.array([1, 2], mask=[0, 1])]
        x[0].unit = "kg"
        """,
        "assert x[0] == [0, 1] and x[1].sum() == 1",
    )


@needs("pandas")
def test_a_data_frame_subclass(travels):
    travels(
        """
        import pandas
        class Survey(pandas.DataFrame):
            _metadata = ["wave"]
            _constructor = property(lambda self: Survey)
        x = Survey({"score": [1, 2]})
        x.wave = 3
        """,
        "assert x.score.sum() == 3 and x.head(1).wave == 3 and type(x.head(1)) is type(x)",
    )


def test_attributes_of_numpys_own_subclasses(sends):
    sends(
        """
        import numpy
        class Depths(numpy.ma.MaskedArray):
            def __new__(cls, *, feet): return super().__new__(cls, [3 * n for n in feet])
        class Level(numpy.float64): pass
        masked = numpy.ma.array([4, 9], mask=[0, 1], hard_mask=True)
        x = masked, Depths(feet=[1]), numpy.ones((1, 1)).view(numpy.matrix), Level(2)
        for each in x: each.unit, each._own = "m", 1
        """,
        """
        assert [each.tolist() for each in x] == [[4, None], [3], [[1]], 2] and x[0].hardmask
        assert {(each.unit, each._own) for each in x} == {("m", 1)}
        """,
    )


@pytest.mark.parametrize("protocol", [2, 5])
def test_arrays_keep_their_byte_order(protocol):
    import numpy

    samples = numpy.arange(6, dtype=">u2")
    arrays = [samples, samples[::2], samples.reshape(2, 3).T, samples.astype(">M8[s]")]
    expected = [(array.dtype.str, array.tobytes()) for array in arrays]
    code = f"assert [(each.dtype.str, each.tobytes()) for each in x] == {expected}"
    check_loaded(anypickle.dumps(arrays, protocol), code, loader="pickle")
    masked = anypickle.loads(anypickle.dumps(numpy.ma.array(samples[:2], mask=[0, 1]), protocol))
    assert (masked.dtype.str, masked.tolist()) == (">u2", [0, None])


def test_what_numpy_makes_from_a_function(sends):
    sends(
        """
        import numpy
        add = numpy.frompyfunc(lambda a, b: a + b, 2, 1, identity=9)
        x = add, numpy.vectorize(lambda a: -a, "i")
        x[1]([1])
        """,
        "assert (x[0]([1], 2).tolist(), x[0].identity, x[1]([3]).tolist()) == ([3], 9, [-3])",
    )


@pytest.mark.engines
@needs("torch")
def test_tensors_keep_their_storage_and_every_dtype():
    import torch

    flat = torch.zeros(100_000)
    rare = [torch.ones(2).to(dtype) for dtype in (torch.float8_e4m3fn, torch.uint16)]
    data = anypickle.dumps([flat[:4], flat[2:], *rare])
    assert len(data) < 1.1 * flat.nbytes
    code = """
        assert "anypickle" not in sys.modules and x[0].fill_(1) is x[0]
        assert x[1][:3].tolist() == [1, 1, 0] and [t.float().sum() for t in x[2:]] == [2, 2]
    """
    check_loaded(data, code, loader="pickle")
    for allow in None, ["torch"]:
        copy, bits = anypickle.loads(anypickle.dumps([flat, flat.view(torch.int32)]), allow=allow)
        assert (bits.dtype, bits.data_ptr()) == (torch.int32, copy.data_ptr())


@pytest.mark.engines
@needs("cloudpickle", "torch")
def test_a_subclass_of_parameter():
    import torch

    class Quantized(torch.nn.Parameter):
        def __new__(cls, *, size):
            return super().__new__(cls, torch.ones(size))

    parameter = Quantized(size=2)
    parameter.bits = 4
    copy = anypickle.loads(anypickle.dumps(parameter))
    assert (type(copy), copy.tolist(), copy.bits, copy.requires_grad) == (
        Quantized,
        [1, 1],
        4,
        True,
    )
