"""The addresses of a file on its mirrors. Any of them may be malformed, or hold a secret."""

import os
import re

from idxmap._open.catalog.published import Published


def add_to_path(address: str, text: str) -> str:
    """Append `text` to the path of an address, before any query or fragment."""
    before, *after = re.split(r"([?#])", address, maxsplit=1)
    return before + text + "".join(after)


def mirror_urls(published: Published, name: str, mirror: str | None) -> list[str]:
    """Where to look for a file. Mirrors that the user names replace the public ones."""
    own_mirrors = (mirror or os.environ.get("IDXMAP_MIRROR", "")).split()
    if not own_mirrors:
        return [address + name for address in published.mirrors]
    urls = []
    for address in own_mirrors:
        address = re.sub(r"^([^?#]*?)/*(?=[?#]|$)", r"\1/", address)  # End the path in one slash.
        urls.append(add_to_path(address, name))
        # Three datasets share their file names, so a mirror may have a folder for each.
        urls.append(add_to_path(address, f"{published.folder}/{name}"))
    return urls


def without_secrets(url: str) -> str:
    """An address without its login and its query, even if it is too malformed to parse."""
    rest = re.sub(r"^\w+://", "", url)
    scheme = url.removesuffix(rest)
    login, _, rest = rest.rpartition("@")
    if "?" in login:  # Either a password holds a "?", or a query holds an "@".
        return f"{scheme}..."
    if "/" in login:  # Either a password holds a "/", or a path holds an "@".
        scheme += "..."
    return scheme + rest.partition("?")[0]
