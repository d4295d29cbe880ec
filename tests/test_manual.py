"""The manual keeps up with the code."""

import re
from pathlib import Path

PROJECT = Path(__file__).parents[1]
PAGES = [*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md"), PROJECT / "examples/README.md"]


def test_every_finding_and_warning_has_an_entry_and_every_entry_is_used():
    source = "".join(path.read_text() for path in PROJECT.glob("src/**/*.py"))
    listed = set(re.findall(r"^\| `([a-z-]+)` \|", (PROJECT / "docs/messages.md").read_text(), re.MULTILINE))
    given = set(re.findall(r"(?:warn\w*|finding_about|Notice|Finding)\(\s*(?:id=)?\"([a-z-]+)\",", source))
    assert len(given) > 25
    assert given - listed == set()
    assert {name for name in listed if f'"{name}"' not in source} == set()


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page.name, file, anchor)


def test_the_readme_lists_every_page():
    readme = (PROJECT / "README.md").read_text()
    assert [page.name for page in PROJECT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
