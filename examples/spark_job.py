"""A function that Spark's own pickler cannot move. Needs pyspark, pandas, pyarrow and Java."""

import functools

import pandas
from pyspark.sql import SparkSession
from pyspark.sql.functions import pandas_udf

from anypickle.workers import task


@functools.cache
def markup(cost):
    return cost * 2 + 10


with SparkSession.builder.master("local[1]").getOrCreate() as spark:

    @pandas_udf("long")
    @task
    def price(costs: pandas.Series) -> pandas.Series:
        return costs.map(markup)

    print([row[0] for row in spark.range(3).select(price("id")).collect()])
