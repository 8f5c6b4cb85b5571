import pytest

from inplacefix.runner.interpreter import find_python


@pytest.mark.parametrize("text", ["name: lab  # ours\n", "\ufeffchannels: [a]\r\n'name': \"lab\"\r\n", "{name: lab}"])
def test_the_conda_environment_that_the_project_names_is_used(project, monkeypatch, text):
    files = {"code/environment.yml": text.encode(), "code/environment-broken.yaml": "name: ["}
    root = project(files | {"envs/lab/bin/python": "", "envs/lab/lib/python3.9/site-packages/torch/__init__.py": ""})
    (root / ".conda").mkdir()
    (root / ".conda/environments.txt").write_text(f"{root / 'envs/other'}\n{root / 'envs/lab'}\n")
    monkeypatch.setenv("HOME", str(root))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    assert find_python(root / "code") == root / "envs/lab/bin/python"
