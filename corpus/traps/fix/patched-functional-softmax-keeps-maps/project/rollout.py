import contextlib


@contextlib.contextmanager
def capture(namespace, name):
    original, seen = getattr(namespace, name), []

    def spy(*args, **kwargs):
        seen.append(original(*args, **kwargs))
        return seen[-1]

    setattr(namespace, name, spy)
    try:
        yield seen
    finally:
        setattr(namespace, name, original)
