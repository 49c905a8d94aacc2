"""For each preset, objects of the kinds that it should admit."""

import datetime
import decimal
import warnings


def numpy_samples():
    import numpy as np

    kinds = (
        np.random.PCG64,
        np.random.PCG64DXSM,
        np.random.MT19937,
        np.random.Philox,
        np.random.SFC64,
    )
    return [
        *(np.random.Generator(kind(1)) for kind in kinds),
        *(np.random.RandomState(1), np.random.SeedSequence(1), np.random.PCG64(1)),
        *(np.ma.masked, np.ma.array([1, 2], mask=[0, 1]), np.ma.array([(1, 2)], "i4,i4")[0]),
        *(np.longdouble(1), np.clongdouble(1), np.longlong(1), np.void(b"a"), np.char.array(["a"])),
        *(np.longdouble, np.longlong, np.void, np.dtype([("a", "i4", 2)]), np.zeros(2, "M8[s]")),
    ]


def pandas_samples():
    import numpy as np
    import pandas as pd

    days = pd.date_range("2020-01-01", periods=2)
    columns = {
        "int": [1, 2],
        "text": ["a", None],
        "objects": [decimal.Decimal(1), datetime.date(2020, 1, 1)],
        "category": pd.Categorical(["a", "b"], ordered=True),
        "day": days,
        "zoned": days.tz_localize("Europe/Paris"),
        "utc": days.tz_localize("UTC"),
        "span": days - days[0],
        "month": days.to_period("M"),
        "interval": pd.interval_range(0, 2),
        "sparse": pd.arrays.SparseArray([0, 1]),
        "blocks": pd.arrays.SparseArray([0, 1], kind="block"),
        "cut": pd.cut([1, 2], 2),
    }
    nullable = [f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)]
    for dtype in *nullable, "Float32", "Float64", "boolean", "string":
        columns[dtype] = pd.array([1, None], dtype=dtype)
    frame = pd.DataFrame(columns)
    frequencies = "D", "B", "W", "MS", "BMS", "SMS", "QS", "YS", "h", "min", "s", "ms", "us", "ns"
    return [
        *(frame, frame.set_index(["int", "text"]), frame.iloc[:0], frame["text"], frame.dtypes),
        *(frame.set_index(name)["day" if name == "int" else "int"] for name in list(columns)[:10]),
        *(pd.date_range("2020", periods=2, freq=each) for each in frequencies),
        *(
            pd.bdate_range("2020", periods=2, freq="C", holidays=["2020-01-02"]),
            pd.DateOffset(days=1),
        ),
        *(pd.Timestamp(0, tz="UTC"), pd.Timedelta(1), pd.Period("2020"), pd.Interval(0, 1)),
        *(
            pd.NA,
            pd.NaT,
            pd.array(np.ones(2), dtype=float),
            pd.RangeIndex(3),
            days.to_period().freq,
        ),
    ]


def sklearn_samples():
    """Every estimator that can be fitted with its defaults, and some that hold others."""
    import numpy as np
    from sklearn import compose, ensemble, model_selection, pipeline, preprocessing, tree
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.utils import all_estimators

    rows, labels = np.random.default_rng(0).random((30, 3)), np.arange(30) % 2
    leaf = tree.DecisionTreeClassifier()
    scale = compose.make_column_transformer((preprocessing.OneHotEncoder(), [0]))
    fitted = [
        pipeline.make_pipeline(scale, leaf).fit(rows, labels),
        ensemble.VotingClassifier([("a", leaf)]).fit(rows, labels),
        model_selection.GridSearchCV(leaf, {"max_depth": [1]}, cv=2).fit(rows, labels),
        TfidfVectorizer().fit(["some words", "more words"]),
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _, kind in all_estimators():
            try:
                fitted.append(kind().fit(rows, labels))
            except (TypeError, ValueError, AttributeError):
                continue  # it needs arguments, or data of another form
    return fitted


def torch_samples():
    import torch
    from torch.optim import lr_scheduler

    model = torch.nn.Linear(2, 2)
    states = [torch.__version__, torch.get_rng_state(), torch.amp.GradScaler("cpu").state_dict()]
    states += torch.strided, torch.Generator().manual_seed(1)
    for name in "SGD", "Adam", "AdamW", "Adagrad", "RMSprop", "NAdam", "Adafactor", "LBFGS":
        optimizer = getattr(torch.optim, name)(model.parameters(), lr=0.1)
        model(torch.ones(2)).sum().backward()
        optimizer.step(lambda: 1.0)
        states += optimizer.state_dict(), dict(optimizer.state), optimizer.state
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    steps = [lr_scheduler.StepLR(optimizer, 1), lr_scheduler.MultiStepLR(optimizer, [1])]
    schedulers = [
        *steps,
        lr_scheduler.SequentialLR(optimizer, steps, [1]),
        lr_scheduler.LambdaLR(optimizer, lambda epoch: 1),
        lr_scheduler.OneCycleLR(optimizer, 1.0, total_steps=3),
        lr_scheduler.CyclicLR(optimizer, 0.1, 1.0),
        lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 2),
        lr_scheduler.ReduceLROnPlateau(optimizer),
        torch.optim.swa_utils.SWALR(optimizer, 0.1),
    ]
    return [*states, *(scheduler.state_dict() for scheduler in schedulers)]
