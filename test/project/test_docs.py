"""The manual's links lead somewhere, and its commands use flags that exist."""

import re
import shlex
from functools import cache
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from typer.main import get_command

from driveagent_ros.cli.main import app

ROOT = Path(__file__).resolve().parents[2]
DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS]
CLI = get_command(app)
SHELL_LANGUAGES = ("sh", "bash", "console")
# `torchrun` names the package where a user would name the command.
COMMAND = re.compile(r"(?:(?<![\w./-])driveagent|-m (?:-- )?driveagent_ros) +(\S.*)")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@cache
def tokens(page):
    """The page's block tokens, each followed by its inline tokens."""
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def anchors(page):
    """The ids that GitHub gives the page's headings."""
    found = set()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            slug = anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{slug}-{repeats}"
            found.add(anchor)
    return found


def relative_links(page):
    """Each relative link or image as it is written, with the path and the anchor that it names."""
    for token in tokens(page):
        written = token.attrGet("href") or token.attrGet("src")
        if written and not (url := urlsplit(written)).scheme:
            target = (page.parent / unquote(url.path)).resolve() if url.path else page
            yield written, target, unquote(url.fragment)


def broken_links(page):
    return [
        written
        for written, target, anchor in relative_links(page)
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target))
    ]


def commands(page):
    """The arguments of each `driveagent` command in the page's shell blocks and inline code."""
    for token in tokens(page):
        if token.type == "code_inline":
            lines = [token.content] if token.content.startswith("driveagent ") else []
        elif token.type == "fence" and token.info in SHELL_LANGUAGES:
            # A command goes on after a backslash, and a synopsis on an indented line that opens a bracket.
            lines = re.sub(r"\\\n|\n +(?=\[)", " ", token.content).splitlines()
            if token.info == "console":
                lines = [line for line in lines if line.startswith("$ ")]
        else:
            continue
        for line in lines:
            if found := COMMAND.search(line):
                # A command inside quotes or `$(...)` ends where they do.
                closer = {"'": "'", '"': '"', "(": ")"}.get(line[: found.start()][-1:])
                text = found[1].partition(closer)[0] if closer else found[1]
                yield [word.strip("[]`") for word in shlex.split(text, comments=True)]


def unknown_words(arguments):
    """The subcommand, if it does not exist, or else those of the flags that it does not have."""
    name, *rest = arguments
    if name.startswith("-"):
        command, rest = CLI, arguments
    elif (command := CLI.commands.get(name)) is None:
        return [name]
    if hasattr(command, "commands") and command is not CLI and rest and not rest[0].startswith("-"):
        name, *rest = rest
        if (command := command.commands.get(name)) is None:
            return [name]
    if name == "official":  # All that follows the script's name is the script's own.
        rest = takewhile(lambda word: word.startswith("-"), rest)
    known = {"--help", *(flag for each in command.params for flag in (*each.opts, *each.secondary_opts))}
    flags = (word.partition("=")[0] for word in rest if word.startswith("--"))
    return [flag for flag in flags if flag not in known]


@each_page
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page) == []


@each_page
def test_every_command_and_flag_exists(page):
    assert [
        (arguments, unknown) for arguments in commands(page) if (unknown := unknown_words(arguments))
    ] == []


def test_the_readme_links_to_every_page():
    linked = {target for _, target, _ in relative_links(ROOT / "README.md")}
    assert DOCS and [page for page in DOCS if page not in linked] == []


def test_a_broken_link_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("# `run.json`, twice\n## `run.json`, twice\n```sh\n# A comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[a](#top) [b](other.md#runjson-twice-1) [c](https://example.invalid/x) `[d](code.md)`\n\n"
        "| A |\n|---|\n| [e](gone.md) ![f](gone.png) [g](#gone) [h](other.md#a-comment) |\n"
    )
    assert broken_links(page) == ["gone.md", "gone.png", "#gone", "other.md#a-comment"]


def test_an_unknown_command_or_flag_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "Try `driveagent rnu` or `driveagent --version`.\n"
        "```sh\n"
        "driveagent run --no-traffic --carla-command 'x --inner' \\\n    --polcy expert  # --comment\n"
        "driveagent check ROUTES.xml [--strict]\n     [--workers N]\n"
        "alias drive='driveagent run --sede=1'\n"
        'python evaluator.py --agent "$(driveagent agent-file)" --track MAP\n'
        "driveagent official evaluator.py --track MAP\n"
        "torchrun --nproc-per-node 8 -m -- driveagent_ros train data --recipy cpu\n"
        "```\n"
    )
    unknown = [word for arguments in commands(page) for word in unknown_words(arguments)]
    assert unknown == ["rnu", "--polcy", "--workers", "--sede", "--recipy"]
