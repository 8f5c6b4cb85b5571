"""The interpreter alone, with no model of torch, held against Python."""

import ast
import textwrap

import pytest

from inplacefix.analysis.interpreter import command_line  # noqa: F401 (it registers the standard library)
from inplacefix.analysis.interpreter.core import Frame, Observer, PathState, key_of
from inplacefix.analysis.interpreter.decisions import Decisions
from inplacefix.analysis.interpreter.project import Project
from inplacefix.analysis.interpreter.unknowns import Unknown
from inplacefix.index.layout import Layout
from inplacefix.sources.workspace import Workspace


class PlainState(PathState):
    def unknown(self, *parts):
        return Unknown(hash(parts))

    opaque = unknown


@pytest.fixture
def interpret(project):
    def variables_of(files, observer=PathState.unwatched):
        workspace = Workspace.discover([project(files)])
        modules = Project(workspace, Layout(workspace.files, ()))
        state = PlainState(modules, Decisions({}), observer, is_general=False)
        script = modules.namespace(workspace.root / "main.py")
        script.run_as_script(Frame(state, modules.nowhere, {}, None))
        return state.scopes[script]

    return variables_of


PROGRAMS = {
    "loop with else": """
        result = []
        for outer in (1, 2, 3):
            for inner in (1, 2):
                if inner == outer:
                    break
            else:
                continue
            result.append(outer)
        while len(result) < 3:
            result.append(0)
        else:
            result.append(-1)
    """,
    "reflected operator": """
        class Left:
            def __add__(self, other):
                return NotImplemented
        class Right:
            def __radd__(self, other):
                return "right"
        result = Left() + Right()
    """,
    "super and private names": """
        class Base:
            def __init__(self):
                self.__size = 1
            def size(self):
                return self.__size
        class Child(Base):
            def __init__(self):
                super().__init__()
                self.__size = 10
            def size(self):
                return super().size() + self.__size
        result = Child().size()
    """,
    "records and copies": """
        import copy, dataclasses
        @dataclasses.dataclass
        class Box:
            items: list
            size: int = 2
        box = Box([1])
        shallow, deep = copy.copy(box), copy.deepcopy(box)
        box.items += [2]
        result = shallow.items, deep.items, deep.size
    """,
    "closures and comprehensions": """
        adders = [lambda x, i=i: x + i for i in (1, 2)]
        result = {i: add(10) for i, add in enumerate(adders) if (last := i) >= 0}, last
    """,
}


@pytest.mark.parametrize("code", PROGRAMS.values(), ids=PROGRAMS)
def test_gives_what_python_gives(interpret, code):
    expected = {}
    exec(textwrap.dedent(code), expected)
    assert interpret({"main.py": code})["result"] == expected["result"]


def test_namesakes_are_different_definitions(interpret):
    module = "class Config:\n    def get(self): ...\n\ndef make():\n    return lambda: 0\n"
    main = """
        import first, second
        result = [first.Config, second.Config, first.Config.get, second.Config.get, first.make, second.make]
        result += [first.make(), first.make()]
    """
    result = interpret({"first.py": module, "second.py": module, "main.py": main})["result"]
    assert len(set(map(key_of, result))) == 8


def test_a_definition_keeps_its_identity_when_lines_move(interpret):
    code = "def make():\n    return lambda: 0\n\nresult = make, make()\n"
    before, after = (interpret({"main.py": text})["result"] for text in (code, f"size = 1\n\n{code}"))
    assert key_of(before) == key_of(after)


def test_an_observer_is_told_of_the_arm_that_does_not_run(interpret):
    class Arms(Observer):
        def forked(self, frame, taken, other):
            others.extend(map(ast.unparse, other))
            return super().forked(frame, taken, other)

    others = []
    variables = interpret({"main.py": "if True:\n    result = 1\nelse:\n    result = 2\n"}, Arms())
    assert (variables["result"], others) == (1, ["result = 2"])
