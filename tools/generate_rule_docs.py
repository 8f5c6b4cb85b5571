"""Writes docs/rules.md from the rules: `python -m tools.generate_rule_docs`."""

from pathlib import Path

from inplacefix_rules.catalog import RULES

PAGE = Path(__file__).parent.parent / "docs" / "rules.md"


def render() -> str:
    head = "# Rules\n\n`make rule-docs` writes this page from the rules. `inplacefix rule CODE` shows one of them."
    return "\n\n".join([head, *(rule.page for rule in RULES.values())]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
