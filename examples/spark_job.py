"""A function that Spark's own pickler would change, on Spark. Needs pyspark, pandas and Java."""

import dataclasses

import pandas
from pyspark.sql import SparkSession
from pyspark.sql.functions import pandas_udf

from anypickle.workers import task


@dataclasses.dataclass
class Prices:
    markup: int = 10
    tags: list[str] = dataclasses.field(default_factory=list)


def main():
    prices = Prices()

    @pandas_udf("long")
    @task
    def price(cost: pandas.Series) -> pandas.Series:
        return cost + prices.markup

    with SparkSession.builder.master("local[1]").getOrCreate() as spark:
        print([row[0] for row in spark.range(3).select(price("id")).collect()])


if __name__ == "__main__":
    main()
