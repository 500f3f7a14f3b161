"""A model's files as they were at one moment, so that the same model can be loaded again later."""

import contextlib
import os
import pathlib
import shutil
import stat
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import NamedTuple

from graphmill import _native
from graphmill._options import encoded
from graphmill._types import Error, Path

# Up to this size a copy costs next to nothing.
_SMALL_BYTES = 16 << 20
# A model may have more files than a process can hold open.
_MOST_OPEN_FILES = 16
_PIECE_BYTES = 16 << 20


class _Stamp(NamedTuple):
    inode: int
    size: int
    modified: int


class _Place(NamedTuple):
    """Where a file's bytes are."""

    descriptor: int
    offset: int
    is_private: bool


def _stamp(status: os.stat_result) -> _Stamp:
    return _Stamp(status.st_ino, status.st_size, status.st_mtime_ns)


def _temporary_folder() -> str:
    # /tmp is often memory.
    prefers_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    return "/var/tmp" if prefers_disk else tempfile.gettempdir()


def _copy(
    source: int, offset: int, size: int, target: int, is_given_up: threading.Event | None = None
) -> None:
    """Leaves the source's position alone, which forked processes share."""
    end = offset + size
    while count := os.sendfile(target, source, offset, min(end - offset, _PIECE_BYTES)):
        offset += count
        if is_given_up is not None and is_given_up.is_set():
            raise InterruptedError


class KeptModel:
    """Holds a copy in a nameless temporary file where one is likely to be needed, and else the open files.

    These outlast being replaced or deleted. If one is overwritten in place, `restored` fails.
    """

    def __init__(self, path: Path) -> None:
        weight_files, self._is_likely_needed = _native.outline_model(encoded(path))
        self._path = pathlib.Path(os.fsdecode(path))
        self._stamps: dict[str, _Stamp] = {}
        for name in (self._path.name, *weight_files):
            # Loading reports what it misses. A name that leads out could not be restored in another folder.
            stays_inside = pathlib.Path(os.path.normpath(name)).parts[:1] not in (("..",), ("/",), ("//",))
            if stays_inside and (stamp := self._stamp_of(name)):
                self._stamps[name] = stamp
        self._places: dict[str, _Place] = {}
        self._open_files = contextlib.ExitStack()
        weakref.finalize(self, self._open_files.close)

    @contextlib.contextmanager
    def keeping(self) -> Iterator[None]:
        """Keeps the files while the caller loads them, and fails unless both have seen the same."""
        is_given_up = threading.Event()
        keeper = threading.Thread(target=self._keep, args=[is_given_up], name="graphmill")
        keeper.start()
        try:
            yield
            keeper.join()
        finally:
            is_given_up.set()
        for name, stamp in self._stamps.items():
            if self._stamp_of(name) != stamp:
                raise Error(f"{self._path.parent / name}: was changed while it was being read", "io")

    @contextlib.contextmanager
    def restored(self) -> Iterator[pathlib.Path]:
        """The path of the model as it was, in a folder of its own."""
        problem = f"{self._path}: these feeds need the model to be loaded again, but"
        if self._path.name not in self._places:
            raise Error(f"{problem} its files could not be kept", "io")
        try:
            with tempfile.TemporaryDirectory(prefix="graphmill-", dir=_temporary_folder()) as folder:
                for name, place in self._places.items():
                    file = pathlib.Path(folder, os.path.normpath(name))
                    file.parent.mkdir(parents=True, exist_ok=True)
                    with file.open("wb") as target:
                        _copy(place.descriptor, place.offset, self._stamps[name].size, target.fileno())
                    if not place.is_private and _stamp(os.fstat(place.descriptor)) != self._stamps[name]:
                        raise Error(f"{problem} '{name}' has been overwritten since", "io")
                yield pathlib.Path(folder, self._path.name)
        except OSError as error:
            raise Error(f"{problem} there is no place for its files: {error}", "io") from None

    def _stamp_of(self, name: str) -> _Stamp | None:
        try:
            status = (self._path.parent / name).stat()
        except (OSError, ValueError):
            return None
        return _stamp(status) if stat.S_ISREG(status.st_mode) else None

    def _keep(self, is_given_up: threading.Event) -> None:
        size = sum(stamp.size for stamp in self._stamps.values())
        are_few = len(self._stamps) <= _MOST_OPEN_FILES
        # A session that may never need its files must not fail for want of them.
        with contextlib.suppress(OSError):
            is_wanted = self._is_likely_needed or size <= _SMALL_BYTES or not are_few
            if is_wanted and size < shutil.disk_usage(_temporary_folder()).free / 2:
                self._keep_copy(is_given_up)
                return
        with contextlib.suppress(OSError):
            for name in self._stamps if are_few else ():
                descriptor = os.open(self._path.parent / name, os.O_RDONLY)
                self._open_files.callback(os.close, descriptor)
                self._places[name] = _Place(descriptor, 0, is_private=False)

    def _keep_copy(self, is_given_up: threading.Event) -> None:
        places = {}
        with contextlib.ExitStack() as on_failure:
            copy = on_failure.enter_context(tempfile.TemporaryFile(dir=_temporary_folder())).fileno()
            for name, stamp in self._stamps.items():
                places[name] = _Place(copy, os.lseek(copy, 0, os.SEEK_CUR), is_private=True)
                with (self._path.parent / name).open("rb") as file:
                    _copy(file.fileno(), 0, stamp.size, copy, is_given_up)
            self._open_files.push(on_failure.pop_all())
        self._places = places
