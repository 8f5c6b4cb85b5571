class Processor:
    available = {}

    def __init_subclass__(cls):
        Processor.available[cls.__name__.lower()] = cls


class BanPad(Processor):
    def __call__(self, scores):
        scores[..., 0] = -20.0
        return scores
