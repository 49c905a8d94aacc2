"""Real local PySpark, which `tox -e spark` installs."""

import sys

from tests.support import ROOT, needs, program, python

pytestmark = needs("pyspark", "pandas", "pyarrow")

ENVIRONMENT = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}


def test_a_task_in_each_kind_of_operation(site):
    site.write("private/helpers.py", "SCALE = 2\ndef times(n): return n * SCALE")
    site.run_script(program("spark_session"), env=ENVIRONMENT)


def test_the_example(tmp_path):
    output = python(ROOT / "examples/spark_job.py", env=ENVIRONMENT, cwd=tmp_path)
    assert output.endswith("[10, 12, 14]")
