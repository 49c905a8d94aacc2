"""One switch for pickle, dill and cloudpickle. Run it with: python examples/quickstart.py"""

import pickle

import anypickle


def make_scaler(factor):
    return lambda x: x * factor


class Dataset(anypickle.Serializable):
    def __init__(self, transform, token):
        self.transform, self.token = transform, token


def main():
    usable = anypickle.available_backends()
    print("backends here:", ", ".join(usable))

    # The caller chooses the backend, and the payload says who wrote it.
    for name in "auto", "dill", "pickle":
        if name not in usable:
            print(f"{name} is not installed, so it is skipped (pip install {name})")
            continue
        try:
            with anypickle.backend(name):
                data = anypickle.dumps(make_scaler(2))
        except anypickle.DumpError as error:
            print(f"{name} refuses a closure: {type(error.__cause__).__name__}")
        else:
            writer = anypickle.describe(data).backend
            print(f"{writer} wrote a closure, and it turns 21 into {anypickle.loads(data)(21)}")

    # A Serializable takes the backend and the state hook with it, even into plain pickle.
    if "cloudpickle" in usable:
        with anypickle.state_hook(lambda obj, state: {**state, "token": None}):
            dataset = pickle.loads(pickle.dumps(Dataset(make_scaler(3), token="secret")))
        print(f"plain pickle moved a Dataset: {dataset.transform(14)}, token {dataset.token}")


if __name__ == "__main__":
    main()
