"""MkDocs hooks: follow links that leave docs/, and keep private module names out of the pages.

A page may link to any text file of the repository, as it can on GitHub. The site gets a copy of
each such file as a page under repository/.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[2]
COPIES = "repository/"
# A fenced block, which is left alone, or the path in a relative link.
LINK = re.compile(r"(?ms)^```.*?^```|(?<=\]\()(?P<path>[\w./-]+)(?=[)#])")
PRIVATE_TOOLTIP = re.compile(r' title="[^"]*\bidxmap\._[^"]*"')


def _in_repository(uri):
    return uri.removeprefix(COPIES) if uri.startswith(COPIES) else f"docs/{uri}"


def _on_site(path):
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return COPIES + path + ("" if path.endswith(".md") else ".md")


def _target(uri, link):
    """The path in the repository that a page's link names."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(_in_repository(uri)), link))


def _as_page(path):
    text = (ROOT / path).read_text("utf-8")
    if path.endswith(".md"):
        return text
    return f"# `{path}`\n\n````{Path(path).suffix[1:]}\n{text}````\n"


def on_files(files, config):
    pages = list(files.documentation_pages())
    for page in pages:  # It grows, since a copy may have links of its own.
        for link in LINK.finditer(page.content_string):
            if not link["path"]:
                continue
            path = _target(page.src_uri, link["path"])
            uri = _on_site(path)
            is_outside = uri.startswith(COPIES) and (ROOT / path).is_file()
            if is_outside and uri not in files.src_uris:
                copy = File.generated(
                    config, uri, content=_as_page(path), inclusion=InclusionLevel.NOT_IN_NAV
                )
                files.append(copy)
                if path.endswith(".md"):
                    pages.append(copy)


def on_page_markdown(markdown, page, **_):
    uri = page.file.src_uri

    def relink(link):
        if not link["path"]:
            return link[0]
        return posixpath.relpath(_on_site(_target(uri, link["path"])), posixpath.dirname(uri))

    return LINK.sub(relink, markdown) if _in_repository(uri).endswith(".md") else markdown


def on_post_page(html, **_):
    return PRIVATE_TOOLTIP.sub("", html)
