"""Opens an archive without trusting it, and checks its files against the bag's manifests."""

import hashlib
import json
import re
import shutil
import stat
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from learnbounds import FORMAT_VERSION
from learnbounds.store import layout
from learnbounds.store.publishing import is_inside
from learnbounds.support.errors import InputError

VERSION_TAG = "format_version"
# The key of the manifest that lists the files with a marker for the author's home folder.
HOME_HIDDEN = "home_hidden"

_PAYLOAD = "data/"
_INFO = "bag-info.txt"
_MANIFEST = "manifest-sha256.txt"
_TAG_MANIFEST = "tagmanifest-sha256.txt"
# A file that marks the top of a bag, at the top of the zip or one folder down.
_BAG_MARK = re.compile(r"(?P<folder>[^/]+/)?(?:bagit|bag-info)\.txt")
# No more than this is read of a text file, so that a hostile zip cannot fill the memory.
_MAX_TAG_BYTES = 100_000_000
# One flipped bit can make `zipfile`, or the decompressor that it then picks, raise nearly anything.
_UNREADABLE = Exception


class Archive:
    """An open zip that holds a bag.

    Names are relative to the bag, which sits in one folder, or at the top of an older zip.
    """

    def __init__(self, path: Path, file: zipfile.ZipFile) -> None:
        self.path = path
        self._zip = file
        entries = [entry for entry in file.infolist() if not entry.filename.endswith("/")]
        prefix = _bag_folder([entry.filename for entry in entries])
        if prefix is None:
            raise InputError(f"{path} has no {_INFO}; give a zip made by `learnbounds archive`")
        self._outside = []
        named = []
        for entry in entries:
            if entry.filename.startswith(prefix):
                named.append((entry.filename.removeprefix(prefix), entry))
            else:
                self._outside.append(entry.filename)
        self._entries = dict(named)
        self._copies = Counter(name for name, _ in named)
        self._check_version()

    def faults(self) -> list[str]:
        """A line for each changed, missing, extra or unsafe file."""
        expected = self._digests(_MANIFEST) | self._digests(_TAG_MANIFEST)
        required = {*expected, _MANIFEST, _TAG_MANIFEST, _INFO}
        required |= {_PAYLOAD + name for name in self.results_files()}
        faults = [f"missing: {name}" for name in sorted(required - set(self._entries))]
        for name, entry in sorted(self._entries.items()):
            is_link = stat.S_ISLNK(entry.external_attr >> 16)  # The high bits are Unix's file mode.
            if is_link or not is_inside(name):
                faults.append(f"extra, and unsafe to extract: {name!r}")
            elif self._copies[name] > 1:
                faults.append(f"extra copy: {name}")
            elif name not in expected and name != _TAG_MANIFEST:
                faults.append(f"extra: {name}")
            elif name in expected and self._digest(name) != expected[name]:
                faults.append(f"changed: {name}")
        faults += [f"extra, outside the bag's folder: {name!r}" for name in sorted(self._outside)]
        return [_printable(fault) for fault in faults]

    def results_files(self) -> list[str]:
        """The files of the results folder, by the folder's own manifest."""
        try:
            manifest = json.loads(self._text(_PAYLOAD + layout.MANIFEST))
            self._refuse_if_newer(manifest["format_version"])
            return [*map(str, manifest["files"]), *map(str, manifest["shards"]), layout.MANIFEST]
        except (json.JSONDecodeError, KeyError, TypeError, RecursionError):
            return [layout.MANIFEST]

    def files_with_home(self) -> set[str]:
        """The files in which a marker stands for the author's home folder."""
        try:
            return set(map(str, json.loads(self._text(_PAYLOAD + layout.MANIFEST))[HOME_HIDDEN]))
        except (json.JSONDecodeError, KeyError, TypeError, RecursionError):
            return set()

    def extract(self, names: Iterable[str], folder: Path) -> None:
        """Copy files of the results folder into `folder`, which is new. Check `faults` first.

        This user's home folder takes the place of the author's.
        """
        entries = {name: self._entries[_PAYLOAD + name] for name in names}
        needed = sum(entry.file_size for entry in entries.values())
        if needed > shutil.disk_usage(folder).free:
            raise InputError(f"{self.path} unpacks to {needed / 1e6:,.0f} MB; free that much space")
        for name, entry in entries.items():
            top_folder, _, _ = name.partition("/")
            if not is_inside(name) or top_folder not in layout.ARCHIVED:
                raise InputError(
                    f"{self.path} holds {name!r}, which is no part of a results folder"
                )
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with self._zip.open(entry) as source, (folder / name).open("xb") as target:
                shutil.copyfileobj(source, target)
        for name in self.files_with_home() & entries.keys():
            self._put_home_in(folder, name)

    def _put_home_in(self, folder: Path, name: str) -> None:
        from learnbounds.archive.home import revealed, rewrite

        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            copy = Path(scratch, name)
            try:
                if rewrite(folder / name, copy, revealed):
                    copy.replace(folder / name)
            except _UNREADABLE as error:
                raise InputError(f"{self.path}: {name} cannot be unpacked ({error})") from None

    def _check_version(self) -> None:
        info = self._text(_INFO)
        if found := re.search(rf"^{VERSION_TAG}: *(\d{{1,9}})\s*$", info, re.MULTILINE):
            self._refuse_if_newer(int(found.group(1)))
        elif _PAYLOAD + layout.MANIFEST not in self._entries:
            raise InputError(f"{self.path} has no {VERSION_TAG}; give a zip made by learnbounds")

    def _refuse_if_newer(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format_version {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade learnbounds"
            )

    def _digests(self, manifest: str) -> dict[str, str]:
        """Read a manifest of the bag, each of whose lines is a digest and a file's name."""
        digests = {}
        for line in self._text(manifest).splitlines():
            match line.split(maxsplit=1):
                case [digest, name]:
                    digests[name] = digest.lower()
        return digests

    def _text(self, name: str) -> str:
        """A small text file. One that cannot be read is empty here, and `faults` names it."""
        try:
            with self._zip.open(self._entries[name]) as file:
                return file.read(_MAX_TAG_BYTES).decode(errors="replace")
        except _UNREADABLE:
            return ""

    def _digest(self, name: str) -> str | None:
        try:
            with self._zip.open(self._entries[name]) as file:
                return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        except _UNREADABLE:
            return None


def _bag_folder(names: list[str]) -> str | None:
    """Find the bag's folder, which is "" at the top of the zip. A damaged zip may have several."""
    matches = filter(None, map(_BAG_MARK.fullmatch, names))
    marks = Counter(match["folder"] or "" for match in matches)

    def evidence(folder: str) -> tuple[int, bool]:
        return marks[folder], any(name.startswith(folder + _PAYLOAD) for name in names)

    return max(marks, key=evidence, default=None)


def _printable(text: str) -> str:
    """Escape control characters, so that a file's name cannot forge a line of output."""
    return text if text.isprintable() else ascii(text)[1:-1]


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    try:
        stream = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the archive's zip file") from None
    with stream:
        try:
            file = zipfile.ZipFile(stream)
        except _UNREADABLE:
            raise InputError(
                f"{path} is not a zip file, or is damaged or cut short; fetch it again"
            ) from None
        yield Archive(path, file)
