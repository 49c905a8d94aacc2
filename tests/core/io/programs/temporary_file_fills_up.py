import errno
import resource
import tempfile

import anypickle

anypickle.dumps(None)  # its imports may write files
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
with tempfile.NamedTemporaryFile(buffering=0) as file:
    try:
        anypickle.dump("x" * 5000, file)
    except OSError as error:
        assert error.errno == errno.EFBIG
    else:
        raise AssertionError("the payload was cut short in silence")
