"""For the programs of test_torch.py."""


def workers(count, method="fork", **options):
    if count:
        options.update(multiprocessing_context=method, timeout=90)
    return dict(batch_size=None, num_workers=count, **options)
