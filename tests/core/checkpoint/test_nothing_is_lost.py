"""Ways in which a save could return, or a restart begin afresh, with work gone."""

import http.server
import json
import os
import pickle
import sys
import threading
from urllib.parse import parse_qsl, urlsplit

import pytest

import anypickle
from anypickle import checkpoint
from tests.support import needs


@pytest.mark.parametrize("wrap", [pickle.PickleBuffer, lambda memory: memory])
def test_memory_that_keeps_changing_gives_a_whole_file(path, wrap):
    memory = bytearray(2 << 20)

    def change(frame, event, argument):  # between any two calls, as another thread could
        memory[0] = memory[-1] = (memory[0] + 1) % 251

    sys.setprofile(change)
    try:
        checkpoint.save(wrap(memory), path)
    finally:
        sys.setprofile(None)
    assert len(checkpoint.load(path)) == len(memory)


def test_a_dangling_link_is_no_fresh_start(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "unmounted")
    for place in link, link / "below":
        with pytest.raises(FileNotFoundError, match="unmounted"):
            checkpoint.try_load(place)
        with pytest.raises(FileNotFoundError, match="unmounted"):
            checkpoint.Checkpoints(place).load_latest()


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert checkpoint.Checkpoints("~/runs").save(1, 1).parent == home / "runs"
    assert checkpoint.try_load("~/runs/step-000000001.ckpt", loader=os.path.isfile) is True
    with pytest.raises(ValueError, match="own name"):
        checkpoint.remove_tree("~/")
    checkpoint.Checkpoints(tmp_path / "~/runs").save(2, 2)
    with pytest.raises(ValueError, match="may mean"):
        checkpoint.Checkpoints("~/runs")


@pytest.mark.parametrize("old", [b"\x82\xa4step\x64\xa1w\xc4\x01\0", pickle.dumps([1] * 9)[:-2]])
def test_what_try_load_cannot_read_survives_the_next_save(path, old, caplog):
    path.write_bytes(old)
    assert [checkpoint.try_load(path, "none") for _ in "ab"] == ["none", "none"]
    checkpoint.save(0, path)
    (copy,) = set(path.parent.iterdir()) - {path}
    assert copy.read_bytes() == old
    assert copy.name in caplog.text
    assert os.name == "nt" or not copy.stat().st_mode & 0o077


def test_text_of_python_2_is_not_guessed_at(path):
    path.write_bytes(b"\x80\x02U\x05caf\xc3\xa9q\x00.")
    for load in checkpoint.load, checkpoint.try_load, checkpoint.salvage:
        with pytest.raises(anypickle.LoadError, match="encoding='utf-8'"):
            load(path)
    assert checkpoint.load(path, encoding="utf-8") == "café"


def test_the_main_module_is_refused(path):
    with pytest.raises(anypickle.DumpError, match="without its variables"):
        checkpoint.save(sys.modules["__main__"], path)


@needs("fsspec")
def test_a_step_that_listing_misses_is_an_error(tmp_path):
    import fsspec

    class Unlisted(type(fsspec.filesystem("memory"))):
        def ls(self, *arguments, **options):
            return []

    fsspec.register_implementation("unlisted", Unlisted, clobber=True)
    with pytest.raises(OSError, match="not found again"):
        checkpoint.Checkpoints(f"unlisted://{tmp_path}").save(1, 1)


class WebHdfs(http.server.BaseHTTPRequestHandler):
    """As much of WebHDFS as a save needs. A rename that fails says so only in its answer's body."""

    def do_GET(self):
        url, files = urlsplit(self.path), self.server.files
        path, query = url.path.removeprefix("/webhdfs/v1"), dict(parse_qsl(url.query))
        data, op = self.rfile.read(int(self.headers.get("Content-Length", 0))), query["op"]
        status, answer = 200, {}
        if op in ("CREATE", "APPEND") and "data" not in query:
            status = 307
        elif op in ("CREATE", "APPEND"):
            files[path] = files.get(path, b"") + data
        elif op == "RENAME":
            may_replace = self.server.can_replace and query.get("renameoptions") == "OVERWRITE"
            if may_replace or query["destination"] not in files:
                files[query["destination"]] = files.pop(path)
        elif op == "DELETE":
            files.pop(path, None)
        elif path in files:
            answer = {"FileStatus": {"type": "FILE", "length": len(files[path])}}
        else:
            error = {"exception": "FileNotFoundException", "message": path}
            status, answer = 404, {"RemoteException": error}
        self.send_response(status)
        self.send_header("Location", f"http://{self.headers['Host']}{self.path}&data=1")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_PUT = do_POST = do_DELETE = do_GET


@pytest.mark.engines
@needs("fsspec", "requests")
def test_on_webhdfs_a_save_replaces_the_file_or_raises(path):
    with http.server.HTTPServer(("127.0.0.1", 0), WebHdfs) as server:
        server.files, server.can_replace = {}, True
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"webhdfs://127.0.0.1:{server.server_port}/last"
            checkpoint.save(1, url)
            checkpoint.save(2, url)
            server.can_replace = False
            with pytest.raises(OSError, match="was not saved"):
                checkpoint.save(3, url)
        finally:
            server.shutdown()
    path.write_bytes(server.files.pop("/last"))
    assert (checkpoint.load(path), server.files) == (2, {})
