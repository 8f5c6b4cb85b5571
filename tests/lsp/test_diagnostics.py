import pytest

from tests.lsp.client import PUBLISH, Editor
from tests.lsp.programs import NET, REPAIRED, SPREAD

# Alone, the block is healthy: only the script passes an activation that saves its result.
CALLED = {
    "block.py": NET.replace("(self):", "(self, act):")
    .replace("4, 4)\n", "4, 4)\n        self.act = act\n")
    .replace("torch.relu", "self.act"),
    "main.py": "import torch\nfrom block import Net\n\nNet(torch.nn.Tanh())(torch.ones(2, 4)).sum().backward()\n",
}


def related(diagnostic):
    places = (item["location"] for item in diagnostic["relatedInformation"])
    return {(place["uri"].rpartition("/")[2], place["range"]["start"]["line"] + 1) for place in places}


def test_opening_shows_the_write_and_the_save(editor, project):
    uri = editor.open(project({"net.py": NET}) / "net.py")
    [found] = editor.published(uri)
    assert (found["code"], found["source"], found["severity"]) == ("IPF001", "inplacefix", 1)
    assert found["range"] == editor.range_of(uri, "out += x")
    assert related(found) == {("net.py", 11)}


def test_typing_makes_and_removes_a_finding_without_saving(editor, project):
    uri = editor.open(project({"net.py": REPAIRED}) / "net.py")
    assert editor.published(uri) == []
    editor.type(uri, "= out +", "+=")
    assert len(editor.published(uri)) == 1
    editor.type(uri, "torch.relu", "torch.neg")
    assert editor.published(uri) == []


def test_closing_clears(editor, project):
    uri = editor.open(project({"net.py": NET}) / "net.py")
    assert editor.published(uri)
    editor.close(uri)
    assert editor.published(uri) == []


def test_related_locations_cross_files(editor, project):
    [found] = editor.published(editor.open(project(SPREAD) / "net.py"))
    assert (found["code"], related(found)) == ("IPF002", {("gate.py", 5), ("layers.py", 5)})


def test_editing_a_dependency_refreshes_and_discarding_the_edit_restores(editor, project):
    root = project(SPREAD)
    net, layers = editor.open(root / "net.py"), editor.open(root / "layers.py")
    assert editor.published(net)
    editor.type(layers, "True", "False")
    assert editor.published(net) == []
    editor.close(layers)
    assert editor.published(net)


def test_a_dependency_changed_on_disk_refreshes_without_a_watcher(editor, project):
    root = project(SPREAD)
    net = editor.open(root / "net.py")
    assert editor.published(net)
    project({"gate.py": "def gate(x):\n    return x + 1\n"})
    assert editor.published(net) == []


def test_a_finding_that_depends_on_the_caller(editor, project):
    root = project(CALLED)
    block, main = editor.open(root / "block.py"), editor.open(root / "main.py")
    assert editor.published(block)
    editor.type(main, "Tanh", "Identity")
    assert editor.published(block) == []


def test_in_a_large_project_callers_are_followed_later_and_then_kept(editor, project):
    root = project(CALLED | {"main.py": CALLED["main.py"] + "# padding\n" * 10_000})
    block = editor.open(root / "block.py")
    assert editor.published(block) == []
    assert editor.published(block)
    editor.type(block, "class", "\nclass")
    assert editor.published(block)


def test_half_typed_code_keeps_the_finding_in_its_new_place(editor, project):
    uri = editor.open(project({"net.py": NET}) / "net.py")
    editor.published(uri)
    editor.type(uri, "class", "def half(\n\nclass")
    [found] = editor.published(uri)
    assert found["range"] == editor.range_of(uri, "out += x")
    assert [action for action in editor.actions(uri, "out += x") if "edit" in action] == []


def test_a_file_typed_from_nothing(editor, project):
    uri = editor.open(project({"net.py": ""}) / "net.py", "#END")
    for line in NET.splitlines(keepends=True):
        for piece in (line[: len(line) // 2], line[len(line) // 2 :]):
            editor.type(uri, "#END", f"{piece}#END")
        if len(line) % 3 == 0:
            editor.pull(uri)
    assert [found["range"] for found in editor.pull(uri)] == [editor.range_of(uri, "out += x")]


def test_a_burst_of_keystrokes_is_checked_once_it_ends(editor, project):
    uri = editor.open(project({"net.py": NET}) / "net.py")
    editor.published(uri)
    for _ in range(200):
        editor.type(uri, "class", "\nclass")
    assert editor.published(uri)[0]["range"] == editor.range_of(uri, "out += x")
    assert len([sent for sent in editor.received(PUBLISH) if sent["uri"] == uri]) < 20


@pytest.mark.parametrize("text", ["\0", "(" * 5000, "x = '\ud800'\n", "print 'old'\n"], ids=range(4))
def test_text_that_is_not_python_gives_nothing(editor, project, text):
    assert editor.published(editor.open(project({"net.py": ""}) / "net.py", text)) == []


def test_new_and_untitled_buffers(editor, project):
    assert editor.published(editor.open(project({}) / "new folder" / "né #1.py", NET))
    assert editor.published(editor.open("untitled:Untitled-1", NET))
    assert editor.pull(editor.open("git:/old/net.py", NET)) == []


def test_installed_packages_are_left_alone(editor, project):
    root = project({"env/site-packages/lib/net.py": NET})
    assert editor.published(editor.open(root / "env/site-packages/lib/net.py")) == []


@pytest.mark.parametrize("setting", ['ignore = ["IPF001"]', 'exclude = ["net.py"]'])
def test_settings_apply_and_reload(editor, project, setting):
    uri = editor.open(project({"net.py": NET, "pyproject.toml": f"[tool.inplacefix]\n{setting}\n"}) / "net.py")
    assert editor.published(uri) == []
    project({"pyproject.toml": "[tool.inplacefix]\n"})
    assert editor.published(uri)


def test_bad_settings_are_reported_once_and_mending_them_recovers(editor, project):
    uri = editor.open(project({"net.py": NET, "pyproject.toml": "[tool.inplacefix]\nignor = []\n"}) / "net.py")
    assert "pyproject.toml" in editor.wait_for("window/showMessage")["message"]
    editor.type(uri, "class", "\nclass")
    assert editor.pull(uri) == editor.received("window/showMessage") == []
    project({"pyproject.toml": ""})
    assert editor.published(uri, bool)


def test_a_client_that_pulls_is_told_to_refresh_and_never_pushed_to(pulling_editor, project):
    editor, root = pulling_editor, project(SPREAD)
    net, layers = editor.open(root / "net.py"), editor.open(root / "layers.py")
    assert len(editor.pull(net)) == 1
    editor.type(layers, "True", "False")
    editor.wait_for("workspace/diagnostic/refresh")
    assert editor.pull(net) == editor.received(PUBLISH) == []


def test_a_file_that_appears_is_imported(pulling_editor, project):
    editor, root = pulling_editor, project({name: SPREAD[name] for name in ("net.py", "layers.py")})
    net = editor.open(root / "net.py")
    assert editor.pull(net) == []
    project(SPREAD)
    editor.notify("workspace/didChangeWatchedFiles", changes=[{"uri": (root / "gate.py").as_uri(), "type": 1}])
    assert len(editor.pull(net)) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_positions_with_wide_characters_crlf_and_form_feeds(project, encoding):
    text = (
        NET.replace("out += x", "note = 'é漢😀\u2028'; out += y").replace("\nclass", "\f\nclass").replace("\n", "\r\n")
    )
    root = project({"net.py": text.encode()})
    with Editor(root, encoding=encoding) as editor:
        assert editor.capabilities["positionEncoding"] == encoding
        uri = editor.open(root / "net.py")
        editor.type(uri, "+= y", "+= x")
        assert editor.published(uri)[0]["range"] == editor.range_of(uri, "out += x")
        repaired = editor.edited(editor.actions(uri, "out += x")[0]["edit"])
        assert repaired == {uri: text.replace("out += y", "out = out + x")}
        editor.request("shutdown")
        editor.notify("exit")
        assert editor.process.wait(60) == 0
