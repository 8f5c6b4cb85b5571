"""Classes and their instances, the user's and those that the analysis implements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence

from inplacefix.analysis.interpreter import access, protocol, registries
from inplacefix.analysis.interpreter.constants import MISSING, Lean, Missing
from inplacefix.analysis.interpreter.core import Args, Body, Frame, Kwargs, Namespace, Object, Value, key_of, name_of
from inplacefix.analysis.interpreter.natives import NOT_IMPLEMENTED, Bound, Native, NativeMethod
from inplacefix.analysis.interpreter.unknowns import Unknown, contains, question


class Class(Object):
    """`members` are its methods; other class attributes belong to a pass, and are evaluated on first use."""

    shared = True
    node: ast.ClassDef | None = None
    namespace: Namespace | None = None
    closure: Frame | None = None
    unread_base = False  # it inherits from code that cannot be followed
    library_bases: Sequence[str] = ()  # the dotted names of such bases
    container: type[dict[Value, Value] | list[Value] | tuple[Value, ...]] | None = None  # the builtin that it extends
    is_record = False  # a dataclass or a named tuple
    own_fields: Sequence[str] = ()
    is_registered = False  # a decorator, a metaclass or a base class can call its methods

    def __init__(self, name: str, bases: Sequence[Class] = (), instance_type: type[Instance] | None = None) -> None:
        self.name = name
        self.key = hash(name)
        self.members: dict[str, Value] = {}
        self.variables: set[str] = set()
        self.mro = _linearise(self, bases)
        self.instance_type: type[Instance] = instance_type or max(
            (base.instance_type for base in bases), key=lambda kind: len(kind.__mro__), default=Instance
        )
        self._owners: dict[str, Class | None] = {}
        for base in bases:
            self.unread_base |= base.unread_base
            self.library_bases = (*self.library_bases, *base.library_bases)
            self.is_record |= base.is_record
            self.container = self.container or base.container

    def method(self, *names: str) -> Callable[[Body], Body]:
        """A decorator that adds a native method."""

        def add(body: Body) -> Body:
            self.members.update((name, NativeMethod(f"{self.name}.{name}", body)) for name in names)
            return body

        return add

    def dismantle(self) -> None:
        """Its cycles hold a syntax tree, which a collector that has been told to pass over it would never free."""
        self.mro, self.members, self._owners = [], {}, {}

    def owner_of(self, name: str) -> Class | None:
        if name not in self._owners:
            self._owners[name] = next((c for c in self.mro if name in c.members or name in c.variables), None)
        return self._owners[name]

    def find(self, frame: Frame, name: str) -> Value | Missing:
        """An attribute of this class or its bases, unbound."""
        if frame.state.has_patched_classes:
            for cls in self.mro:
                if name in frame.state.scopes.get(cls, ()) and name not in cls.members:
                    return frame.state.scopes[cls][name]
        owner = self._owners.get(name, MISSING)
        if owner is MISSING:
            owner = self.owner_of(name)
        return MISSING if owner is None else owner.own(frame, name)

    def own(self, frame: Frame, name: str) -> Value | Missing:
        if name in self.variables:
            return self._scope(frame).get(name, MISSING)
        return self.members.get(name, MISSING)

    def _scope(self, frame: Frame) -> dict[str, Value]:
        state = frame.state
        scope = state.scopes.get(self)
        if scope is None:
            scope = state.scopes[self] = dict(self.members)
            if self.node and self.namespace:
                inner = Frame(state, self.namespace, scope, frame)
                inner.closure = self.closure
                self._run_body(inner, self.node.body)
        elif state.loading:
            state.files |= state.origins.get((self, ""), frozenset())
        return scope

    def _run_body(self, frame: Frame, body: list[ast.stmt]) -> None:
        """The files that it reads are noted, for the globals that are made from its attributes."""
        state = frame.state
        state.loading += 1
        try:
            with state.noting_origin(self, ""):
                frame.namespace.execute([node for node in body if not isinstance(node, ast.FunctionDef)], frame)
        finally:
            state.loading -= 1
        for value in frame.variables.values():
            registries.note_global(frame, value)

    def get(self, frame: Frame, name: str) -> Value:
        if name in ("__name__", "__qualname__"):
            return self.name.rpartition(".")[2]
        found = self.find(frame, name)
        if found is MISSING:
            return NativeMethod(name, _initialise) if name == "__init__" else frame.state.opaque(self.key, name)
        return found.bind(frame, None, self) if isinstance(found, Object) else found

    def set(self, frame: Frame, name: str, value: Value) -> None:
        frame.state.has_patched_classes = True
        self._scope(frame)[name] = value

    def has(self, frame: Frame, name: str) -> Value:
        return self.owner_of(name) is not None

    def item(self, frame: Frame, index: Value) -> Value:
        return self  # Generic[T]

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        return name_of(cls).endswith(("type", "Callable"))

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        instance = self.instance_type(frame, self, (args, kwargs))
        initialiser = self.find(frame, "__init__")
        if isinstance(initialiser, Object):
            initialiser.call(frame, (instance, *args), kwargs)
        else:
            _initialise(frame, (instance, *args), kwargs)
        return instance

    def fields(self) -> Iterator[str]:
        """Those of a record, in order."""
        for cls in reversed(self.mro):
            yield from cls.own_fields


class Instance(Object):
    payload: dict[Value, Value] | Sequence[Value] | None = None  # what it is, where its class extends a container
    attributes: dict[str, Value]

    def __init__(self, frame: Frame, cls: Class, built_with: tuple[Args, Kwargs] = ((), {})) -> None:
        frame.state.serial += 1
        self.key = hash((cls.key, frame.state.serial))
        self.cls = cls
        self.attributes = {}
        self.built_with = built_with
        if cls.container:
            self.payload = cls.container()
        frame.observer.built(frame, self)

    def get(self, frame: Frame, name: str) -> Value:
        value = self.attributes.get(name, MISSING)
        if value is not MISSING:
            return value
        value = self.cls.find(frame, name)
        if value is not MISSING:
            return value.bind(frame, self, self.cls) if isinstance(value, Object) else value
        if name in ("__class__", "__dict__"):
            return self.cls if name == "__class__" else self.attributes
        if self.payload is not None and (hasattr(self.payload, name) or name in self.payload):
            return access.attribute(frame, self.payload, name)
        value = self.special(frame, "__getattr__", name)
        if value is MISSING and self.cls.library_bases and _is_command(frame, name):
            for base in self.cls.library_bases:
                if isinstance(method := frame.state.project.inherited(frame, base, name), Object):
                    return method.bind(frame, self, self.cls)
        return self.invent(frame, name) if value is MISSING else value

    def invent(self, frame: Frame, name: str) -> Value:
        """An attribute that something unseen must have set."""
        invented = frame.state.scopes.setdefault(self, {})
        if name not in invented:
            value = invented[name] = frame.state.opaque(self.key, "attribute").get(frame, name)
            if isinstance(value, Unknown):
                value.holder = self
        return invented[name]

    def set(self, frame: Frame, name: str, value: Value) -> None:
        if self.cls.owner_of(name) and self.special(frame, f"{name}.setter", value) is not MISSING:
            return
        frame.observer.stored(frame, self, name, value)
        self.attributes[name] = value
        if self.cls.is_record and isinstance(self.payload, dict) and self.cls.owner_of("__post_init__"):
            self.payload[name] = value

    def has(self, frame: Frame, name: str) -> Value:
        found = name in self.attributes or self.cls.owner_of(name) is not None
        return found or (self.cls.unread_base and question(False, self.key, "has", name))

    def special(self, frame: Frame, name: str, *args: Value) -> Value | Missing:
        """Call a method that the class may lack or leave unimplemented."""
        method = self.cls.find(frame, name)
        result = method.call(frame, (self, *args), {}) if isinstance(method, Object) else MISSING
        return MISSING if result is NOT_IMPLEMENTED else result

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        method = self.cls.find(frame, "__call__")
        if isinstance(method, Object):
            return method.call(frame, (self, *args), kwargs)
        return protocol.call(frame, self.invent(frame, "__call__"), args, kwargs)

    def item(self, frame: Frame, index: Value) -> Value:
        value = self.special(frame, "__getitem__", index)
        if value is not MISSING:
            return value
        if self.payload or not self.attributes:
            return access.item(frame, self.invent(frame, "items") if self.payload is None else self.payload, index)
        if type(index) is str:  # model outputs and configurations answer to names and positions alike
            return self.get(frame, index)
        return access.item(frame, [value for value in self.attributes.values() if value is not None], index)

    def set_item(self, frame: Frame, index: Value, value: Value) -> None:
        if self.special(frame, "__setitem__", index, value) is MISSING:
            access.set_item(frame, self.attributes if self.payload is None else self.payload, index, value)

    def items(self, frame: Frame, count: int | None) -> Sequence[Value]:
        source = self.special(frame, "__iter__")
        if source is self:
            return [access.call_method(frame, self, "__next__") for _ in range(frame.state.unknown_length)]
        if source is MISSING:
            source = self.payload
        return super().items(frame, count) if source is None else protocol.iterate(frame, source, count)

    def length(self, frame: Frame) -> Value:
        size = self.special(frame, "__len__")
        if size is MISSING:
            return super().length(frame) if self.payload is None else len(self.payload)
        return size

    def contains(self, frame: Frame, value: Value) -> Value:
        answer = self.special(frame, "__contains__", value)
        if answer is MISSING:
            return contains(frame, self.payload or self.attributes, value)
        return answer

    def truth(self, frame: Frame, lean: Lean) -> bool:
        is_sized = self.payload is not None or self.cls.owner_of("__len__")
        return protocol.truth(frame, self.length(frame), lean) if is_sized and not self.cls.is_record else True

    def unary(self, frame: Frame, operator: str) -> Value:
        result = self.special(frame, f"__{operator}__")
        return super().unary(frame, operator) if result is MISSING else result

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value | Missing:
        return self.special(frame, f"__{'r' * reflected}{operator}__", other)

    def augment(self, frame: Frame, operator: str, other: Value) -> Value | Missing:
        return self.special(frame, f"__i{operator}__", other)

    def within(self, frame: Frame, body: Callable[[Value], None]) -> None:
        entered = self.special(frame, "__enter__")
        try:
            body(self if entered is MISSING else entered)
        finally:
            self.special(frame, "__exit__", None, None, None)

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        python_type = cls.python_type if isinstance(cls, Object) else None
        if python_type is not None:
            is_callable = name_of(cls) == "Callable" and self.cls.owner_of("__call__") is not None
            return is_callable or python_type is object or isinstance(self.payload, python_type)
        if isinstance(cls, Class) and any(base.endswith(f".{cls.name}") for base in self.cls.library_bases):
            return True  # as one of that library's own methods asks
        is_unsure = self.cls.unread_base and not isinstance(cls, Class)
        return cls in self.cls.mro or (is_unsure and question(False, self.key, key_of(cls)))


class Super(Object):
    def __init__(self, after: Value, receiver: Value) -> None:
        self._after = after
        self._instance = receiver if isinstance(receiver, Instance) else None
        self._mro = mro_of(receiver)

    def get(self, frame: Frame, name: str) -> Value:
        instance = self._instance
        for cls in after(self._after, self._mro):
            found = cls.own(frame, name)
            if found is not MISSING:
                return found.bind(frame, instance, self._mro[0]) if isinstance(found, Object) else found
        if instance is None:
            return frame.state.opaque("super", name)
        if name in ("__init__", "__setattr__"):
            return Bound(Native(name, _initialise if name == "__init__" else _store), instance)
        if instance.payload is not None:
            return access.attribute(frame, instance.payload, name)
        return instance.invent(frame, name)


def mro_of(value: Value) -> list[Class]:
    """That of a class or of an instance's class; empty for anything else."""
    return value.mro if isinstance(value, Class) else value.cls.mro if isinstance(value, Instance) else []


def after(cls: Value, mro: list[Class]) -> list[Class]:
    """The classes in which `super()` looks."""
    return mro[mro.index(cls) + 1 :] if isinstance(cls, Class) and cls in mro else []


def _is_command(frame: Frame, name: str) -> bool:
    """Whether the user's statement calls this method for its effect alone, and gives it nothing to work on."""
    match frame.statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=called), args=[], keywords=[])):
            return called == name and frame.namespace.is_users
    return False


def _linearise(cls: Class, bases: Sequence[Class]) -> list[Class]:
    """Each class after all that derive from it, which is Python's order for all but contrived hierarchies."""
    chain = [ancestor for base in bases for ancestor in base.mro]
    return [cls, *reversed(dict.fromkeys(reversed(chain)))]


def _store(frame: Frame, args: Args, kwargs: Kwargs) -> None:
    match args:
        case Instance(attributes=attributes), str(name), value:
            attributes[name] = value


def _initialise(frame: Frame, args: Args, kwargs: Kwargs) -> None:
    """What a class without a readable `__init__` does with its arguments."""
    instance, given = args[0] if args else None, args[1:]
    if not isinstance(instance, Instance):
        return
    cls = instance.cls
    if cls.is_record:
        names = list(dict.fromkeys(cls.fields()))
        values = dict(zip(names, given, strict=False)) | kwargs
        for name in names:
            value = values[name] if name in values else cls.find(frame, name)
            instance.attributes[name] = instance.invent(frame, name) if value is MISSING else value
        if cls.container is tuple:
            instance.payload = tuple(instance.attributes.values())
        if cls.container is not dict:
            instance.special(frame, "__post_init__")
        elif cls.owner_of("__post_init__"):  # a model's output, whose items are the fields that are set
            instance.payload = {name: value for name, value in instance.attributes.items() if value is not None}
    elif isinstance(instance.payload, dict):
        access.update(frame, instance.payload, *given[:1], **kwargs)
    elif cls.container and given:
        instance.payload = (list if cls.container is list else tuple)(protocol.listed(frame, given[0]))
    else:
        instance.attributes.update(kwargs)
        frame.observer.escaped(given)
