from tests.support import needs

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
