"""From conflicts to findings with repairs, in four stages: `candidates`, `choose`, `search` and `to_findings`.

Each takes values and returns new ones; `pipeline/apply.py` calls them in order. All that they share is a `Prover`,
which remembers the analysis's answers.
"""
