class Instances:
    ALIASES = {"scores": ["nms_key"]}

    def __init__(self):
        object.__setattr__(self, "_fields", {})

    def __setattr__(self, name, value):
        self._fields[name] = value
        for other in self.ALIASES.get(name, ()):
            self._fields.setdefault(other, value)

    def __getattr__(self, name):
        try:
            return self._fields[name]
        except KeyError:
            raise AttributeError(name) from None
