"""Runs the file `cell` as a notebook does. Then writes its probes as WAY says, or prints them."""


def main(variables):
    import linecache
    import os
    import pathlib
    import pickle
    import warnings

    import anypickle
    from anypickle import checkpoint, workers

    warnings.simplefilter("error")
    text, name = pathlib.Path("cell").read_text("utf-8"), "<cell-1>"
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), variables)
    probes, way = variables["PROBES"], os.environ["WAY"]
    if way == "print":
        for name, probe in probes.items():
            print(name, ascii(probe()))
    elif way == "checkpoint":
        checkpoint.save(probes, "probes")
    else:
        with anypickle.backend("auto", code="source"):
            tasks = {name: workers.task(probe) for name, probe in probes.items()}
            data = pickle.dumps(tasks) if way == "task" else anypickle.dumps(probes)
        pathlib.Path("probes").write_bytes(data)


main(globals())
