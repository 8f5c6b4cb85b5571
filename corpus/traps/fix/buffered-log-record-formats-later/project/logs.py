import logging.handlers


class TensorSummary(logging.Handler):
    def emit(self, record):
        print(record.msg % tuple(f"{a.max().item():.6g}" for a in record.args))


def setup():
    handler = logging.handlers.MemoryHandler(100, target=TensorSummary())
    logger = logging.getLogger("yolo")
    logger.addHandler(handler)
    logger.setLevel("INFO")
    return handler
