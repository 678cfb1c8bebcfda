"""Downloads one file from the first mirror that delivers it soundly."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from idxmap._catalog.download_check import check_download
from idxmap._catalog.download_failures import BadRange, Failure, Transient, without_secrets
from idxmap._catalog.http_client import Client, host_of
from idxmap._catalog.transfer import Transfer
from idxmap._errors import DownloadError, printable
from idxmap._io.atomic import atomic_write
from idxmap._io.progress import progress_bar

_TIMEOUT_SECONDS = 30
_PAUSES = (1, 2, 4)  # Seconds before each further attempt.
_LONGEST_PAUSE = 60
_MAX_BYTES = 1 << 30  # Twice the largest published file.
_SAME_CALL_SECONDS = 60

# By folder and mirrors: when the last file arrived, and the hosts that had timed out by then.
_recent: dict[tuple[Path, frozenset[str]], tuple[float, set[str]]] = {}


@contextmanager
def _timed_out_hosts(folder: Path, urls: Sequence[str]) -> Iterator[set[str]]:
    """The hosts that have timed out in the user's call, which may fetch several files and splits.

    Its files follow one another closely, from the same mirrors to the same folder. An error ends
    it, so whoever tries again starts afresh.
    """
    key = folder, frozenset(map(host_of, urls))
    arrived, hosts = _recent.pop(key, (0.0, set()))
    if time.monotonic() - arrived >= _SAME_CALL_SECONDS:
        hosts = set()
    yield hosts
    if hosts:
        _recent[key] = time.monotonic(), hosts


def _persist(transfer: Transfer, name: str, checksum: str | None) -> None:
    """Try one address until the file is sound or the attempts stop gaining ground.

    urllib3's own retries do not serve: they end with the headers, and read error bodies to the end.
    """
    pauses = iter(_PAUSES)
    while True:
        try:
            transfer.attempt()
            check_download(transfer, name, checksum)
            return
        except BadRange:
            transfer.start_again()
        except Transient as failure:
            if failure.wait > _LONGEST_PAUSE:
                wait = f"it asks for a wait of more than {_LONGEST_PAUSE} seconds"
                raise Failure(f"{failure}, and {wait}") from None
            if transfer.gained_ground():
                pauses = iter(_PAUSES)
            if (pause := next(pauses, None)) is None:
                raise Failure(f"{failure}, after {transfer.attempts} attempts") from None
            time.sleep(max(pause, failure.wait))


def download_file(
    path: Path, urls: Sequence[str], checksum: str | None, by_hand: str, progress: bool | None
) -> None:
    """The file gets its name only once its checksum is right."""
    failures = ""
    with _timed_out_hosts(path.parent, urls) as timed_out:
        for url in urls:
            client = Client(url, _TIMEOUT_SECONDS, timed_out)
            try:
                with (
                    closing(client),
                    atomic_write(str(path)) as file,
                    progress_bar(path.name, progress) as report,
                ):
                    # Only a checksum can show that the parts of a resumed file belong together.
                    transfer = Transfer(client, file, report, _MAX_BYTES, resume=bool(checksum))
                    _persist(transfer, path.name, checksum)
                return
            except Failure as failure:
                where = f" (redirected to {client.host})" if client.host != host_of(url) else ""
                failures += "\n  " + printable(f"{without_secrets(url)}: {failure}{where}")
        raise DownloadError._about(path.name, f"no mirror delivered it:{failures}\n{by_hand}")
