import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """(language, text) for each fenced block of code. Data, such as JSON, is left out.

    So is `pycon`, which comes from docstrings and is run with them.
    A block of `text` holds pieces of what the commands before it print.
    """
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(kind, text) for kind, text in blocks if kind not in ("", "json", "yaml", "pycon")]
