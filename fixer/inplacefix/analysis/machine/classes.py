"""Classes and their instances, the user's and those that the analysis implements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from inplacefix.analysis.machine import containers, expressions, functions, operators, protocol, registries, statements
from inplacefix.analysis.machine.run import Frame
from inplacefix.analysis.machine.unknowns import question
from inplacefix.analysis.machine.values import MISSING, Args, Body, Kwargs, NativeMethod, Thing, Value, key_of

if TYPE_CHECKING:
    from inplacefix.analysis.machine.namespaces import Namespace

_INERT_BASES = ("object", "ABC", "Generic", "Protocol", "NamedTuple", "Enum", "Dataset")


class Class(Thing):
    """`members` are its methods; other class attributes belong to a run, and are evaluated on first use."""

    shared = True
    node: ast.ClassDef | None = None
    namespace: Namespace | None = None
    closure: Frame | None = None
    unread_base = False  # it inherits from code that cannot be followed
    container: type | None = None  # the builtin that it extends
    is_record = False  # a dataclass or a named tuple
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

    def find(self, frame: Frame, name: str) -> Value:
        """An attribute of this class or its bases, unbound; or MISSING."""
        if "patched classes" in frame.run.scopes:
            for cls in self.mro:
                if name in frame.run.scopes.get(cls, ()) and name not in cls.members:
                    return frame.run.scopes[cls][name]
        owner = self._owners.get(name, MISSING)
        if owner is MISSING:
            owner = self.owner_of(name)
        return MISSING if owner is None else owner.own(frame, name)

    def own(self, frame: Frame, name: str) -> Value:
        if name in self.variables:
            return self._scope(frame).get(name, MISSING)
        return self.members.get(name, MISSING)

    def _scope(self, frame: Frame) -> dict[str, Value]:
        run = frame.run
        scope = run.scopes.get(self)
        if scope is None:
            scope = run.scopes[self] = dict(self.members)
            if self.node and self.namespace:
                inner = Frame(run, self.namespace, scope, frame)
                inner.closure = self.closure
                self._run_body(inner, self.node.body)
        elif run.loading:
            run.files |= run.origins.get((self, ""), frozenset())
        return scope

    def _run_body(self, frame: Frame, body: list[ast.stmt]) -> None:
        """The files that it reads are noted, for the globals that are made from its attributes."""
        run = frame.run
        run.loading += 1
        try:
            with run.noting_origin(self, ""):
                statements.run_block([node for node in body if not isinstance(node, ast.FunctionDef)], frame)
        finally:
            run.loading -= 1
        for value in frame.variables.values():
            registries.note_global(frame, value)

    def get(self, frame: Frame, name: str) -> Value:
        if name in ("__name__", "__qualname__"):
            return self.name.rpartition(".")[2]
        found = self.find(frame, name)
        if found is MISSING:
            return NativeMethod(name, _initialise) if name == "__init__" else frame.run.opaque(self.key, name)
        return found.bind(frame, MISSING, self) if isinstance(found, Thing) else found

    def set(self, frame: Frame, name: str, value: Value) -> None:
        frame.run.scopes["patched classes"] = {}
        self._scope(frame)[name] = value

    def has(self, frame: Frame, name: str) -> Value:
        return self.owner_of(name) is not None

    def item(self, frame: Frame, index: Value) -> Value:
        return self  # Generic[T]

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        return getattr(cls, "name", "").endswith(("type", "Callable"))

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        instance = self.instance_type(frame, self, (args, kwargs))
        if frame.run.ledger and (self.is_registered or self.owner_of("__new__")) and self.instance_type is Instance:
            frame.run.ledger.watch(instance)  # it may be the one object that everyone gets
        initialiser = self.find(frame, "__init__")
        if isinstance(initialiser, Thing):
            initialiser.call(frame, (instance, *args), kwargs)
        else:
            _initialise(frame, (instance, *args), kwargs)
        return instance

    def fields(self) -> Iterator[tuple[Class, str]]:
        for cls in reversed(self.mro):
            for node in cls.node.body if cls.node else ():
                if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                    yield cls, node.target.id


class Instance(Thing):
    payload: Value = None  # the list, dict or tuple that it is, where its class extends one
    holders: tuple[tuple[Instance, str], ...] = ()  # the objects that have it as an attribute

    def __init__(self, frame: Frame, cls: Class, built_with: tuple[Args, Kwargs] = ((), {})) -> None:
        frame.run.serial += 1
        self.key = hash((cls.key, frame.run.serial))
        self.cls = cls
        self.attributes: dict[str, Value] = {}
        self.built_with = built_with
        if cls.container:
            self.payload = cls.container()

    def get(self, frame: Frame, name: str) -> Value:
        value = self.attributes.get(name, MISSING)
        if value is not MISSING:
            return value
        value = self.cls.find(frame, name)
        if value is not MISSING:
            return value.bind(frame, self, self.cls) if isinstance(value, Thing) else value
        if name in ("__class__", "__dict__"):
            return self.cls if name == "__class__" else self.attributes
        if self.payload is not None and (hasattr(self.payload, name) or name in self.payload):
            return containers.attribute(frame, self.payload, name)
        value = self.special(frame, "__getattr__", name)
        return self.invent(frame, name) if value is MISSING else value

    def invent(self, frame: Frame, name: str) -> Value:
        """An attribute that something unseen must have set."""
        invented = frame.run.scopes.setdefault(self, {})
        if name not in invented:
            invented[name] = frame.run.opaque(self.key, "attribute").get(frame, name)
            invented[name].holder = self
        return invented[name]

    def set(self, frame: Frame, name: str, value: Value) -> None:
        if self.cls.owner_of(name) and self.special(frame, f"{name}.setter", value) is not MISSING:
            return
        self.attributes[name] = value
        if frame.run.ledger is None:
            return
        if isinstance(value, Instance):
            value.holders += ((self, name),)
        else:
            frame.run.ledger.branches.note_built(frame, value)
        is_described = self.cls.owner_of(name) and isinstance(self.cls.find(frame, name), Instance)
        if is_described or self.cls.owner_of("__setattr__"):  # neither is run
            frame.run.escape(value)

    def has(self, frame: Frame, name: str) -> Value:
        found = name in self.attributes or self.cls.owner_of(name) is not None
        return found or (self.cls.unread_base and question(False, self.key, "has", name))

    def special(self, frame: Frame, name: str, *args: Value) -> Value:
        """Call a method that the class may lack, which gives MISSING."""
        method = self.cls.find(frame, name)
        return method.call(frame, (self, *args), {}) if isinstance(method, Thing) else MISSING

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        method = self.cls.find(frame, "__call__")
        if isinstance(method, Thing):
            return method.call(frame, (self, *args), kwargs)
        return protocol.call(frame, self.invent(frame, "__call__"), args, kwargs)

    def item(self, frame: Frame, index: Value) -> Value:
        value = self.special(frame, "__getitem__", index)
        if value is not MISSING:
            return value
        if self.payload or not self.attributes:
            return protocol.get_item(
                frame, self.invent(frame, "items") if self.payload is None else self.payload, index
            )
        if type(index) is str:  # model outputs and configurations answer to names and positions alike
            return self.get(frame, index)
        return protocol.get_item(frame, [value for value in self.attributes.values() if value is not None], index)

    def set_item(self, frame: Frame, index: Value, value: Value) -> None:
        if self.special(frame, "__setitem__", index, value) is MISSING:
            protocol.set_item(frame, self.attributes if self.payload is None else self.payload, index, value)

    def items(self, frame: Frame, count: int | None) -> Sequence[Value]:
        source = self.special(frame, "__iter__")
        if source is self:
            return [self.special(frame, "__next__") for _ in range(frame.run.unknown_length)]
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
            return operators.contains(frame, self.payload or self.attributes, value)
        return answer

    def truth(self, frame: Frame, hint: int) -> bool:
        is_sized = self.payload is not None or self.cls.owner_of("__len__")
        return protocol.truth(frame, self.length(frame), hint) if is_sized and not self.cls.is_record else True

    def unary(self, frame: Frame, operator: str) -> Value:
        result = self.special(frame, f"__{operator}__")
        return super().unary(frame, operator) if result is MISSING else result

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value:
        result = self.special(frame, f"__{'r' * reflected}{operator}__", other)
        return NotImplemented if result is MISSING else result

    def augment(self, frame: Frame, operator: str, other: Value) -> Value:
        result = self.special(frame, f"__i{operator}__", other)
        return NotImplemented if result is MISSING else result

    def within(self, frame: Frame, body: Callable[[Value], None]) -> None:
        entered = self.special(frame, "__enter__")
        try:
            body(self if entered is MISSING else entered)
        finally:
            self.special(frame, "__exit__", None, None, None)

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        python_type = getattr(cls, "python_type", None)
        if python_type is not None:
            is_callable = python_type is Callable and self.cls.owner_of("__call__") is not None
            return is_callable or python_type is object or isinstance(self.payload, python_type)
        is_unsure = self.cls.unread_base and not isinstance(cls, Class)
        return cls in self.cls.mro or (is_unsure and question(False, self.key, key_of(cls)))


class Super(Thing):
    def __init__(self, after: Value, receiver: Value) -> None:
        self._cls = receiver.cls if isinstance(receiver, Instance) else receiver
        self._after = after
        self._receiver = receiver

    def get(self, frame: Frame, name: str) -> Value:
        mro: list[Class] = getattr(self._cls, "mro", [])
        instance = self._receiver if isinstance(self._receiver, Instance) else MISSING
        for cls in mro[mro.index(self._after) + 1 :] if self._after in mro else ():
            found = cls.own(frame, name)
            if found is not MISSING:
                return found.bind(frame, instance, self._cls) if isinstance(found, Thing) else found
        if instance is MISSING:
            return frame.run.opaque("super", name)
        if name in ("__init__", "__setattr__"):
            return NativeMethod(name, _initialise if name == "__init__" else _store).bind(frame, instance, self._cls)
        if instance.payload is not None:
            return containers.attribute(frame, instance.payload, name)
        return instance.invent(frame, name)


def define(node: ast.ClassDef, frame: Frame, closure: Frame | None) -> Class:
    given = [expressions.evaluate(base, frame) for base in node.bases]
    bases = [base for base in given if isinstance(base, Class)]
    others = [base for base in given if not isinstance(base, Class)]
    names = [getattr(base, "name", "?") for base in others]
    methods = [member for member in node.body if isinstance(member, ast.FunctionDef)]
    container = next(
        (kind for base in others if (kind := getattr(base, "python_type", 0)) in (dict, list, tuple)), None
    )
    unread = not container and not all(name.endswith(_INERT_BASES) for name in names)
    if unread:
        bases += frame.run.project.likely_bases(names, [method.name for method in methods])
    cls = Class(node.name, bases)
    cls.node, cls.namespace, cls.closure, cls.shared = node, frame.namespace, closure, closure is None
    if cls.shared:
        frame.namespace.classes.append(cls)
    cls.unread_base |= unread
    has_metaclass = any("ABCMeta" not in ast.dump(keyword) for keyword in node.keywords)
    cls.is_registered = cls.unread_base or has_metaclass or bool(functions.decorator_names(node) - {"dataclass"})
    cls.is_registered |= any(base.is_registered or "__init_subclass__" in base.members for base in bases)
    cls.container = cls.container or container
    if any(name.endswith("NamedTuple") for name in names):
        cls.is_record, cls.container = True, tuple
    cls.is_record |= not functions.decorator_names(node).isdisjoint(("dataclass", "define"))
    for method in methods:
        function = functions.Function(method, frame.namespace, closure, cls)
        name = f"_{node.name.lstrip('_')}{method.name}" if _is_private(method.name) else method.name
        if function.decorators.isdisjoint(("overload", "_overload_method", "deleter")):
            cls.members[f"{name}.setter" if "setter" in function.decorators else name] = function
    for member in node.body:
        if isinstance(member, ast.ClassDef):
            cls.variables.add(member.name)
        elif isinstance(member, (ast.Assign, ast.AnnAssign)) and member.value is not None:
            for target in member.targets if isinstance(member, ast.Assign) else [member.target]:
                cls.variables.update(statements.bound_names(target))
    return cls


def _is_private(name: str) -> bool:
    return name.startswith("__") and not name.endswith("__")


def _linearise(cls: Class, bases: Sequence[Class]) -> list[Class]:
    """Each class after all that derive from it, which is Python's order for all but contrived hierarchies."""
    chain = [ancestor for base in bases for ancestor in base.mro]
    return [cls, *reversed(dict.fromkeys(reversed(chain)))]


def _store(frame: Frame, args: Args, kwargs: Kwargs) -> None:
    if len(args) == 3 and type(args[1]) is str:
        args[0].attributes[args[1]] = args[2]


def _initialise(frame: Frame, args: Args, kwargs: Kwargs) -> None:
    """What a class without a readable `__init__` does with its arguments."""
    instance, given = args[0] if args else None, args[1:]
    if not isinstance(instance, Instance):
        return
    cls = instance.cls
    if cls.is_record:
        names = list(dict.fromkeys(name for _, name in cls.fields())) or list(cls.members.get("_fields", ()))
        values = dict(zip(names, given, strict=False)) | kwargs
        for name in names:
            value = values[name] if name in values else cls.find(frame, name)
            instance.attributes[name] = instance.invent(frame, name) if value is MISSING else value
        if cls.container is tuple:
            instance.payload = tuple(instance.attributes.values())
        if cls.container is not dict:
            instance.special(frame, "__post_init__")
    elif cls.container is dict:
        containers.update(frame, instance.payload, *given[:1], **kwargs)
    elif cls.container and given:
        instance.payload = cls.container(protocol.listed(frame, given[0]))
    else:
        instance.attributes.update(kwargs)
        frame.run.escape(given)
