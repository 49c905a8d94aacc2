"""What travels by name, and what by value."""

import pickle

import anypickle
from tests.samples import Ordinary
from tests.support import check_roundtrip, needs


def test_what_can_be_imported_is_written_as_pickle_writes_it():
    obj = [Ordinary(a=1), Ordinary, Ordinary.__init__, len, type(None), [].append]
    assert anypickle.dumps(obj).endswith(pickle.dumps(obj, 5))


@needs("cloudpickle")
def test_the_rest_goes_by_value():
    class Local(Ordinary):
        @property
        def twice(self):
            return 2 * self.n

    check_roundtrip([Local(n=2), lambda: 1], "assert (x[0].twice, x[1]()) == (4, 1)")


@needs("cloudpickle")
def test_cloudpickle_is_imported_only_when_needed_and_dill_never(site):
    site.run("""
        import collections, sys, anypickle
        anypickle.loads(anypickle.dumps([collections.OrderedDict(a=1), len, ValueError("x")]))
        assert "cloudpickle" not in sys.modules
        anypickle.loads(anypickle.dumps(lambda: 1))
        assert "cloudpickle" in sys.modules and "dill" not in sys.modules
    """)


def test_without_cloudpickle_it_says_what_is_missing(site):
    site.run("""
        import sys, anypickle
        sys.modules["cloudpickle"] = None
        assert anypickle.loads(anypickle.dumps({1})) == {1}
        with raises(anypickle.DumpError, "pip install cloudpickle"):
            anypickle.dumps(lambda: 1)
    """)
