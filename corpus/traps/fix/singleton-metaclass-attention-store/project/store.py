class Singleton(type):
    def __call__(cls):
        if "_instance" not in vars(cls):
            cls._instance = super().__call__()
        return cls._instance


class AttentionStore(dict, metaclass=Singleton):
    pass
