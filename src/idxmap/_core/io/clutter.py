"""The files and folders that systems put among people's own."""

_BY_SYSTEMS = {
    ".ds_store",
    "__macosx",
    "icon\r",
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "@eadir",
}


def is_by_system(name: str) -> bool:
    return name.startswith("._") or name.lower() in _BY_SYSTEMS


def is_clutter(name: str) -> bool:
    """Whether a search of a folder passes it over."""
    return name.startswith(".") or is_by_system(name)
