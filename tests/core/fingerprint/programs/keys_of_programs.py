"""Prints the key and the parts of `obj` in each of the programs on standard input.

Each runs in a fork and a folder of its own, as a script or statement by statement as in a notebook.
"""


def main(variables):
    import ast
    import json
    import os
    import pathlib
    import sys
    import tempfile
    import traceback

    import anypickle

    anypickle.fingerprint(0)
    for name in filter(None, os.environ["PRELOAD"].split()):
        __import__(name)
    for number, files in enumerate(json.load(sys.stdin)):
        if os.fork():
            os.wait()
            continue
        os.chdir(tempfile.mkdtemp(dir="."))
        sys.path[:0] = os.getcwd(), os.path.abspath("site-packages")
        for name, text in files.items():
            pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
            pathlib.Path(name).write_text(text, "utf-8")
        try:
            body = ast.parse(files["cell"]).body
            for part in [[each] for each in body] if os.environ["AS"] == "notebook" else [body]:
                exec(compile(ast.Module(part, []), f"<cell-{os.getpid()}>", "exec"), variables)
            obj = variables["obj"]
            key, parts = anypickle.fingerprint(obj), anypickle.fingerprint_parts(obj)
            assert key == anypickle.fingerprint(obj), "taking it has changed it"
            print(json.dumps([number, key, parts]), flush=True)
        except BaseException:
            print(json.dumps([number, None, traceback.format_exc()]), flush=True)
        os._exit(0)


globals().pop("main")(globals())
