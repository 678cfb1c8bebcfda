"""The files and folders that systems put among people's own."""

_SYSTEM_FILES = {
    ".ds_store",
    "__macosx",
    "icon\r",
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "@eadir",
}


def is_system_file(name: str) -> bool:
    return name.startswith("._") or name.lower() in _SYSTEM_FILES


def is_clutter(name: str) -> bool:
    """Whether a search of a folder skips it."""
    return name.startswith(".") or is_system_file(name)
