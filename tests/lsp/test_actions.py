import pytest

from tests.lsp.client import Editor
from tests.lsp.programs import NET, REPAIRED, SPREAD, TWICE
from tests.repair import test_keys
from tests.repair.training_loops import GAN, assert_trains_alike, program

BOTH_REPAIRED = TWICE.replace("out += x", "out = out + x").replace("gate *= 2", "gate = gate * 2")


def titled(actions, start):
    [action] = [action for action in actions if action["title"].startswith(start)]
    return action


def trained(code):
    """The output and the weight's gradient."""
    import torch

    torch.manual_seed(0)
    exec(code, scope := {})
    net = scope["Net"]()
    out = net(torch.linspace(-1, 1, 8).view(2, 4))
    out.square().sum().backward()
    return out.tolist(), net.fc.weight.grad.tolist()


def test_the_preferred_repair_comes_first_and_every_one_trains_alike(editor, project):
    uri = editor.open(project({"net.py": NET}) / "net.py")
    actions = editor.actions(uri, "out += x", only=["quickfix"])
    repairs = [action for action in actions if "edit" in action and not action["title"].startswith("Suppress")]
    assert [action["isPreferred"] for action in repairs] == [True] + [False] * (len(repairs) - 1)
    texts = [editor.edited(action["edit"])[uri] for action in repairs]
    assert texts[0] == REPAIRED
    assert len(set(texts)) == len(texts) > 1
    assert all(trained(text) == trained(REPAIRED) for text in texts)


def test_a_flag_is_switched_off_in_its_configuration_file(editor, project):
    folder = project({"main.py": test_keys.MAIN, "conf/net.yaml": test_keys.ON})
    action = titled(editor.actions(editor.open(folder / "main.py"), "self.thin(self"), "Set the flag")
    uri = (folder / "conf/net.yaml").as_uri()
    assert editor.edited(action["edit"], {uri: test_keys.ON}) == {uri: test_keys.ON.replace("true", "false")}


def test_a_repair_that_changes_values_is_not_offered(editor, project):
    code = NET.replace("out += x", "kept = out\n        out += x").replace("return out", "return kept")
    uri = editor.open(project({"net.py": code}) / "net.py")
    repairs = [action for action in editor.actions(uri, "out += x") if "isPreferred" in action][:-1]
    assert repairs
    assert all(trained(editor.edited(action["edit"])[uri]) == trained(REPAIRED) for action in repairs)


def test_each_choice_is_an_action_of_its_own_and_none_is_preferred(editor, project):
    folder = project({"main.py": program(GAN)})
    uri = editor.open(folder / "main.py")
    actions = [action for action in editor.actions(uri, "opt_d.step()") if "edit" in action]
    assert not any(action.get("isPreferred") or action["title"].startswith("Repair all") for action in actions)
    for name, reference in GAN.choices.items():
        text = editor.edited(titled(actions, f"Choose {name} (not run)")["edit"])[uri]
        assert_trains_alike(text, program(GAN, reference))


def test_other_lines_have_no_actions_and_no_hover(editor, project):
    uri = editor.open(project({"net.py": NET}) / "net.py")
    assert (editor.actions(uri, "import torch"), editor.hover(uri, "import torch")) == ([], None)


def test_suppressing_removes_the_finding(editor, project):
    uri = editor.open(project({"net.py": NET}) / "net.py")
    text = editor.edited(titled(editor.actions(uri, "out += x"), "Suppress")["edit"])[uri]
    assert text == NET.replace("+= x", "+= x  # inplacefix: ignore[IPF001]")
    editor.type(uri, NET, text)
    assert editor.published(uri) == []


@pytest.mark.parametrize("kind", ["source", "source.fixAll", "source.fixAll.inplacefix"])
def test_fix_all_repairs_this_file_alone(editor, project, kind):
    root = project({"net.py": TWICE, "other.py": "import net\n" + NET})
    uri = editor.open(root / "net.py")
    [action] = editor.actions(uri, "import torch", only=[kind])
    assert editor.edited(action["edit"]) == {uri: BOTH_REPAIRED}
    assert editor.actions(uri, "out += x", only=["source.organizeImports", "refactor"]) == []


def test_fix_all_is_resolved_against_the_latest_text(pulling_editor, project):
    editor = pulling_editor
    uri = editor.open(project({"net.py": TWICE}) / "net.py")
    action = titled(editor.actions(uri, "out += x"), "Repair all")
    assert "edit" not in action
    editor.type(uri, "import", "\nimport")
    assert editor.edited(editor.request("codeAction/resolve", **action)["edit"]) == {uri: "\n" + BOTH_REPAIRED}


@pytest.mark.parametrize("is_open", [False, True])
def test_a_repair_in_another_file(editor, project, is_open):
    root = project(SPREAD)
    net, layers = editor.open(root / "net.py"), (root / "layers.py").as_uri()
    if is_open:
        editor.type(editor.open(root / "layers.py"), "0.5", "0.25")
    edit = editor.actions(net, "self.drop(out)")[0]["edit"]
    expected = editor.texts.get(layers, SPREAD["layers.py"]).replace("True", "False")
    assert editor.edited(edit, closed={layers: SPREAD["layers.py"]}) == {layers: expected}


@pytest.mark.parametrize("header", [b"", b"# coding: gbk\n"])
def test_no_edit_is_made_to_a_closed_file_that_the_editor_may_decode_otherwise(editor, project, header):
    layers = header + SPREAD["layers.py"].replace("True)", "True)  # 残差连接").encode("gbk")
    actions = editor.actions(editor.open(project(SPREAD | {"layers.py": layers}) / "net.py"), "self.drop(out)")
    assert "clone()" in actions[0]["title"]
    assert "layers.py" not in str([action.get("edit") for action in actions])


def test_no_edit_is_made_from_a_stale_copy_of_a_closed_file(editor, project):
    root = project(SPREAD)
    net, layers = editor.open(root / "net.py"), (root / "layers.py").as_uri()
    editor.published(net)
    newer = "# moved down\n" + SPREAD["layers.py"]
    project({"layers.py": newer})
    edit = editor.actions(net, "self.drop(out)")[0]["edit"]
    assert editor.edited(edit, closed={layers: newer}) == {layers: newer.replace("True", "False")}


def test_hover_tells_the_story_and_keeps_code_as_text(editor, project):
    root = project(SPREAD | {"gate.py": SPREAD["gate.py"].replace("sigmoid(x)", "sigmoid(x)  # ``` ![](x)")})
    contents = editor.hover(editor.open(root / "net.py"), "self.drop(out)")["contents"]
    assert contents["kind"] == "markdown"
    for part in ("IPF002", "gate.py:5", "layers.py:5", "````python\nreturn torch.sigmoid(x)  # ``` ![](x)\n````"):
        assert part in contents["value"]
    assert "Repair: " in contents["value"]


def test_a_client_with_no_capabilities(project):
    root = project({"net.py": NET})
    with Editor(root, capabilities={}) as editor:
        uri = editor.open(root / "net.py")
        repair = editor.actions(uri, "out += x")[0]
        editor.replies["workspace/applyEdit"] = {"applied": True}
        editor.request("workspace/executeCommand", command=repair["command"], arguments=repair["arguments"])
        edit = editor.wait_for("workspace/applyEdit")["edit"]
        assert (list(edit), editor.edited(edit)) == (["changes"], {uri: REPAIRED})
        assert editor.hover(uri, "out += x")["contents"]["kind"] == "plaintext"
    assert editor.process.returncode == 1  # it was left without a shutdown
