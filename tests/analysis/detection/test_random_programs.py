from collections import Counter

from tests.analysis.detection.random_trials import GOOD, trial


def test_it_reports_exactly_when_torch_raises_and_repairs_keep_the_numbers(tmp_path):
    outcomes = {seed: trial(seed, tmp_path.resolve(), rewrite_all=seed % 4 == 0) for seed in range(300)}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome not in GOOD} == {}
    tally = Counter(outcomes.values())
    assert min(tally["repaired"], tally["quiet"]) >= 40
