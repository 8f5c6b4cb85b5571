import pytest

from inplacefix.index.configuration import configured_values
from inplacefix.index.project import Index
from inplacefix.sources.workspace import Workspace

EXPECTED = {"lr": ["0.0001"], "sizes": ["[1, 2]"], "act": ["'relu'"], "use_bn": ["True"]}
FILES = {
    "conf/a.yaml": "net: !Net\n  lr: 1e-4  # small\n  sizes:\n  - 1\n  - 2\n  act: relu\n  use-bn: yes\n  head: null\n",
    "a.yml": "\ufeff{lr: .0001, sizes: [1, 2], act: 'relu', use_bn: True, path: a/b, top: inf}\r\n",
    "a.json": '{"nets": [{"lr": 1e-4, "sizes": [1, 2], "act": "relu", "use_bn": true, "head": null}]}',
    "a.toml": "[net]\nlr = 1e-4\nsizes = [\n1, 2]\nact = 'relu'\nuse_bn = true\n",
    "a.ini": "[net]\nlr = 1e-4 ; small\nsizes = [1, 2]\nact: relu\nuse_bn = True\n",
    "config.py": "lr: float = 1e-4\ncfg.sizes = [1, 2]\nnet = dict(act='relu', more={'use_bn': True})\n# lr = 1\n",
    "train.py": "p.add_argument('-l', '--lr', help='(a rate)', default=1e-4)\n"
    "p.add_argument('--sizes', default=[1, 2])\n"
    "p.add_argument('--act', default='relu')\np.add_argument('--use-bn', action='store_false')\n",
}
BROKEN = {"b.yaml": "a: [", "c.yaml": "[" * 50_000, "d.yaml": "&a [*a]", "b.json": "{", "b.toml": "=", "b.ini": b"\xff"}


def values(root):
    return configured_values(Index(Workspace.discover([root])))


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_values(project, name):
    assert values(project({name: FILES[name].encode()})) == EXPECTED


def test_options_come_first_and_broken_files_are_passed_over(project):
    files = {"a.yaml": "width: 8", "train.py": "p.add_argument('--width', default=4)", "options.py": "print 'x'"}
    assert values(project(files | BROKEN)) == {"width": ["4", "8"]}


def test_aliases_are_not_multiplied_out(project):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    assert values(project({"a.yaml": "\n".join(["a0: &a0 {width: 4}", *levels])})) == {"width": ["4"]}
