import collections
import datetime
import decimal
import io
import pickle
import pkgutil
import re

import pytest

import anypickle
from anypickle import ForbiddenError, dumps, loads
from anypickle._allowlist.presets import anypickle_allow_presets
from tests.core.allowlist import samples
from tests.core.allowlist.test_allow import MARKING, MARKS, Calls, Color, Outer, mark
from tests.samples import Ordinary
from tests.support import needs


def check_admits(preset, objects, protocol=5):
    for obj in objects:
        data = dumps(obj, protocol)
        expected, found = loads(data), loads(data, allow=[preset])
        assert type(found) is type(expected)
        assert re.sub(r"0x\w+", "", repr(found)) == re.sub(r"0x\w+", "", repr(expected))


# numpy 2.5 deprecates chararray, but stored data still holds it.
@needs("numpy")
@pytest.mark.filterwarnings("ignore:The chararray class is deprecated:DeprecationWarning")
@pytest.mark.parametrize("protocol", [2, 5])
def test_numpy(pickle_backend, protocol):
    import numpy

    check_admits("numpy", samples.numpy_samples(), protocol)
    generator = numpy.random.default_rng(1)
    copy, masked = loads(dumps([generator, numpy.ma.masked], protocol), allow="numpy")
    assert copy.random() == generator.random()
    assert masked is numpy.ma.masked


@needs("numpy")
def test_a_generator_as_numpy_1_wrote_it():
    import numpy

    helpers = vars(pkgutil.resolve_name("numpy.random._pickle"))
    arguments = "PCG64", helpers["__bit_generator_ctor"]
    generator = numpy.random.default_rng(1)
    data = pickle.dumps(
        Calls(helpers["__generator_ctor"], arguments, generator.bit_generator.state)
    )
    assert loads(data, allow="numpy").random() == generator.random()


@needs("pandas")
@pytest.mark.parametrize("protocol", [2, 5])
def test_pandas(pickle_backend, protocol):
    check_admits("pandas", samples.pandas_samples(), protocol)


@pytest.mark.engines
@needs("torch")
def test_torch(pickle_backend):
    check_admits("torch", samples.torch_samples())


@pytest.mark.engines
@needs("sklearn")
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_sklearn():
    listed = set(anypickle_allow_presets()["sklearn"])
    # These keep a function that acts on whatever it is given.
    left_out = {"BisectingKMeans", "FeatureAgglomeration", "SplineTransformer"}
    fitted = [
        each
        for each in samples.sklearn_samples()
        if f"{type(each).__module__}.{type(each).__name__}" in listed
        and type(each).__name__ not in left_out
    ]
    assert len(fitted) > 150
    for name in "auto", "pickle":
        with anypickle.backend(name):
            check_admits("sklearn", fitted)
    rows = [[0.1, 0.5, 0.9], [0.7, 0.2, 0.3]]
    (forest,) = (each for each in fitted if type(each).__name__ == "RandomForestClassifier")
    assert (loads(dumps(forest), allow="sklearn").predict(rows) == forest.predict(rows)).all()


@needs("pandas")
@pytest.mark.parametrize(
    ("helper", "arguments"),
    [
        ("numpy.random._pickle:__bit_generator_ctor", (Ordinary,)),
        ("numpy.random._pickle:__generator_ctor", ("other", mark)),
        ("numpy.random._pickle:__randomstate_ctor", (Ordinary, mark)),
        ("pandas.core.indexes.base:_new_Index", (Ordinary, {})),
        ("pandas.core.indexes.interval:_new_IntervalIndex", (Ordinary, {})),
    ],
)
def test_no_helper_of_a_preset_calls_what_it_is_given(helper, arguments):
    data = pickle.dumps(Calls(pkgutil.resolve_name(helper), arguments))
    with pytest.raises(ForbiddenError):
        loads(data, allow=["pandas", Ordinary, mark])
    assert MARKS == []


@pytest.mark.parametrize("name", ["read_pickle", "eval", "DataFrame.apply", "io.common.get_handle"])
def test_a_preset_is_not_its_package(name):
    with pytest.raises(ForbiddenError, match=name):
        loads(
            f"\x80\4Vpandas\nV{name}\n\x93.".encode("latin-1"),
            allow=list(anypickle_allow_presets()),
        )


def missing_from(data, allow=()):
    with pytest.raises(ForbiddenError) as caught:
        anypickle.load(io.BytesIO(data), allow=allow)
    return re.findall(r"'(\w+\.[\w.]+)'", str(caught.value))


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("write", [dumps, pickle.dumps])
def test_one_error_lists_every_missing_name(write, protocol):
    day = datetime.date(2020, 1, 2)
    parts = [ValueError(), {day: {decimal.Decimal(1)}}, collections.OrderedDict(a=Color.RED)]
    parts += frozenset([Outer()]), Ordinary(a=KeyError(), b=day)
    for start in range(len(parts)):
        obj = parts[start:] + parts[:start]
        missing = missing_from(write(obj, protocol), [Ordinary])
        assert len(missing) == len(set(missing)) == 7
        assert len(loads(write(obj, protocol), allow=[Ordinary, *missing])) == len(obj)


def test_nothing_runs_after_the_first_missing_name_and_a_stream_ends_up_past_it():
    file = io.BytesIO(pickle.dumps([Ordinary(), MARKING, Color.RED]) + pickle.dumps("next"))
    with pytest.raises(ForbiddenError, match=r"Ordinary', '[\w.]+Color'"):
        anypickle.load(file, allow=[mark])
    assert (MARKS, anypickle.load(file)) == ([], "next")


def test_damage_after_a_missing_name_leaves_the_refusal():
    data = pickle.dumps([Ordinary(), Color.RED, "text"], 2)[:-6]
    assert missing_from(data) == ["tests.samples.Ordinary", f"{Color.__module__}.Color"]


@needs("pandas")
def test_the_error_points_to_presets():
    import pandas

    with pytest.raises(ForbiddenError) as caught:
        loads(dumps([pandas.Series([1]), collections.deque()]), allow=())
    assert re.findall(r"preset '(\w+)'", str(caught.value)) == ["pandas", "stdlib"]
