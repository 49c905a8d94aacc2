import dataclasses
import functools
import sys
from collections.abc import Iterator

import numpy
import pandas
import pytest
from pyspark.sql import SparkSession
from pyspark.sql.functions import pandas_udf, udf

import anypickle
from anypickle.workers import task


class Weights(numpy.ndarray):
    scale = 1


weights, marker = numpy.ones(1).view(Weights), dataclasses.MISSING
weights.scale = 10


def scaled(n):
    """Spark's pickler drops the attribute and copies the marker."""
    return n * weights.scale + (marker is dataclasses.MISSING)


@functools.cache
def cached(n):
    return scaled(n)


def of_series(numbers: pandas.Series) -> pandas.Series:
    return numbers.map(cached)


def of_batches(batches: "Iterator[pandas.Series]") -> "Iterator[pandas.Series]":
    return map(of_series, batches)


def of_group(numbers: pandas.Series) -> int:
    return cached(int(numbers.sum()))


def with_key(key, frame):
    return pandas.DataFrame({"id": [cached(int(key[0]))]})


def column(frame):
    return sorted(row[0] for row in frame.collect())


builder = SparkSession.builder.master("local[1]").config("spark.sql.shuffle.partitions", 1)
with builder.config("spark.ui.enabled", False).getOrCreate() as spark:
    expected, rows = [1, 11, 21], spark.range(3)
    numbers = spark.sparkContext.parallelize(range(3))
    assert numbers.map(scaled).collect() == [0, 1, 2]

    assert numbers.map(task(cached)).collect() == expected
    assert numbers.filter(task(lambda n: cached(n) > 5)).count() == 2
    assert numbers.mapPartitions(task(lambda part: map(cached, part))).collect() == expected
    assert numbers.reduce(task(lambda a, b: a + b * weights.scale)) == 30
    pairs = numbers.map(task(lambda n: ("k", n))).reduceByKey(task(lambda a, b: a + cached(b)))
    assert pairs.collect() == [("k", 32)]

    for uses_arrow in False, True:
        assert column(rows.select(udf(task(cached), "long", useArrow=uses_arrow)("id"))) == expected
    for function in of_series, of_batches:
        assert column(rows.select(pandas_udf(task(function), "long")("id"))) == expected
    assert column(rows.select(pandas_udf(task(of_group), "long")("id"))) == [31]
    for function in with_key, lambda frame: frame.assign(id=of_series(frame["id"])):
        assert column(rows.groupBy("id").applyInPandas(task(function), "id long")) == expected

    sys.path.insert(0, "private")  # which Spark's workers never hear of
    import helpers

    offset = spark.sparkContext.broadcast(100)
    shifted = task(lambda n: helpers.times(n) + offset.value)
    for helpers.SCALE in 2, 3:
        assert numbers.map(shifted).collect() == [100 + n * helpers.SCALE for n in range(3)]

    with anypickle.backend("pickle"):
        name = task(anypickle.current_backend)
    assert numbers.map(lambda _: name().name).first() == "pickle"
    pending = (n for n in ())
    with pytest.raises(Exception, match=r"fn\.<global pending>"):
        numbers.map(task(lambda _: pending)).collect()
