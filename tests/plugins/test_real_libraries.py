"""A test under a library's backend tells the truth about that library."""

import pickle

import pytest

import anypickle
from tests.samples import Holder, Ordinary
from tests.support import needs


def test_the_pickle_backend_writes_what_pickle_writes():
    obj = [Ordinary(a=1), Holder(b={2}), len]
    assert anypickle.dumps(obj, backend="pickle").endswith(pickle.dumps(obj, 5))
    with pytest.raises(anypickle.DumpError, match="lambda"):
        anypickle.dumps(lambda: 1, backend="pickle")


@needs("cloudpickle")
def test_the_cloudpickle_backend_writes_what_cloudpickle_writes():
    import cloudpickle

    obj = [Ordinary(a=1), lambda: 1, {}.keys()]
    assert anypickle.dumps(obj, backend="cloudpickle").endswith(cloudpickle.dumps(obj))


def test_no_backend_changes_the_standard_library(site):
    site.run("""
        import copyreg, pickle, re, anypickle
        from multiprocessing import reduction
        def tables():
            return list(map(dict, (vars(pickle), pickle._Pickler.dispatch, copyreg.dispatch_table,
                                   vars(reduction), reduction.ForkingPickler._extra_reducers)))
        before = tables()
        for name in anypickle.available_backends():
            anypickle.loads(anypickle.dumps(re.compile("a"), backend=name))
        assert tables() == before
    """)
