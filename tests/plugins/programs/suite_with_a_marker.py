import subprocess
import sys

import pytest

import anypickle
from anypickle.toolkit import spelling_of

BY_VALUE = anypickle.get_backend("auto", main="value")
CHILD = "import anypickle.toolkit as t, anypickle as a; print(t.spelling_of(a.current_backend()))"


@pytest.mark.pickle_backends()
def test_it(request, pickle_backend):
    assert anypickle.current_backend() is pickle_backend
    in_child = subprocess.check_output([sys.executable, "-c", CHILD], text=True, timeout=120)
    assert in_child.strip() == spelling_of(pickle_backend) == request.node.callspec.id
