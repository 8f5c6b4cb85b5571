"""The smoke test on a GPU."""

import pytest

from tests.cuda.programs import HEALTHY, MODELS, assert_trains_like_the_right_repair, model, write_broken

CASES = [(name, "auto") for name in MODELS] + [(next(iter(MODELS)), device) for device in ("cuda", "cpu")]


@pytest.mark.parametrize(("name", "device"), CASES)
def test_a_model_is_repaired_and_verified(project, cli, name, device):
    program = MODELS[name]
    folder = write_broken(project, program)
    result = cli("apply", ".", "--device", device, "--format", "json", cwd=folder)
    [finding] = result.json["findings"]
    assert (result.returncode, finding["line"], finding["verdict"]) == (0, program.line, "verified"), result.stdout
    assert finding["training"]["device"] == device.replace("auto", "cuda")
    assert_trains_like_the_right_repair(folder, program)


def test_code_for_the_cpu_alone_is_verified_there(project, cli):
    code = model("self.layer = nn.Linear(8, 8)", "y = self.layer(x).relu()\ny += torch.ones(8)\nreturn y")
    folder = project({"main.py": code.partition("if __name__")[0]})
    [finding] = cli("apply", ".", "--format", "json", cwd=folder).json["findings"]
    assert (finding["verdict"], finding["training"]["device"]) == ("verified", "cpu")
    assert "CUDA did not confirm it" in finding["reason"] and "same device" in finding["reason"]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_model_is_run_and_gets_no_edit(project, cli, name):
    folder = project({"main.py": HEALTHY[name]})
    result = cli("apply", ".", "--device", "cuda", cwd=folder)
    assert (result.returncode, (folder / "main.py").read_text()) == (0, HEALTHY[name]), result.stdout
    assert "Ran 1 of 1" in result.stdout
