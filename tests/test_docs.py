"""Run the manual's examples, and follow its links."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^|&& )(?:\$ )?(?:\S*/bin/)?speciate (.*)")
# In the page's own process, since loading the libraries takes longer than most commands do.
RUN_COMMAND = (
    "import click.testing as _t, speciate.cli as _c; "
    "_done = _t.CliRunner().invoke(_c._speciate, {}); "
    "assert _done.exit_code == 0, (_done.output, _done.exception)"
)


def script_of(page):
    """Return a page's examples as one script, each on the line that it has on the page."""
    text = page.read_text(encoding="utf-8")
    script = [""] * (text.count("\n") + 1)
    for block in BLOCK.finditer(text):
        indent, language, code = block.groups()
        is_shell = language in ("sh", "bash", "shell", "console")
        lines = (code.replace("\\\n", " ") if is_shell else code).splitlines()
        for number, line in enumerate(lines, text.count("\n", 0, block.start()) + 1):
            if language in ("python", "py"):
                script[number] = line.removeprefix(indent)
            elif is_shell and (command := COMMAND.search(line.strip())):
                words = shlex.split(re.split(r" [|>] ", command[1])[0], comments=True)
                script[number] = RUN_COMMAND.format(words)
    return "\n".join(script)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page).strip()], ids=name_of)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "page.py").write_text(script_of(page), encoding="utf-8")
    # Examples that start `python` must find the interpreter that has the package.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    finished = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "agg", "PATH": path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert finished.returncode == 0, finished.stderr[-3000:]


def test_examples_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Text\n```python\nx = 1\n```\n```sh\nls\nspeciate a 'b c' \\\n -d  # e\n```\n")
    lines = script_of(page).splitlines()
    assert lines[2] == "x = 1"
    assert lines[6] == RUN_COMMAND.format(["a", "b c", "-d"])


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", line.lower()).replace(" ", "-") for line in headings]
            assert anchor in slugs, f"{target}#{anchor}"
