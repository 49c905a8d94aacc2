"""`pytest.raises` for child processes, which start ten times faster without pytest."""


class raises:
    def __init__(self, kind, *words):
        self.kind, self.words = kind, words

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        assert isinstance(error, self.kind), f"expected {self.kind}, got {error!r}"
        assert all(word in str(error) for word in self.words), str(error)
        self.error = error
        return True
