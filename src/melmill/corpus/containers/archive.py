"""A tar or zip file, as a tree of names."""

import io
import marshal
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import BinaryIO

from melmill.audio import Gzipped, Lost, Member, Zipped
from melmill.audio.containers.members import Place
from melmill.audio.containers.skimming import skim
from melmill.audio.containers.stored import Stored, Window
from melmill.audio.formats import is_audio_name
from melmill.corpus.containers.remembered import remembered
from melmill.corpus.containers.scanning import Fault, Found, tidy
from melmill.corpus.containers.tar import scan_gzipped_tar, scan_tar
from melmill.corpus.containers.zip import scan_zip
from melmill.errors import CorpusError, Rejected

_OTHER_COMPRESSION = (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


class _Members(Mapping[str, Found]):
    """Unpacked when asked for: a shuffled listing opens another archive for each row."""

    def __init__(self, packed: dict[str, bytes]) -> None:
        self._packed = packed

    def __getitem__(self, name: str) -> Found:
        return Found._make(marshal.loads(self._packed[name]))

    def __contains__(self, name: object) -> bool:
        return name in self._packed

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)


class Archive:
    def __init__(self, file: Stored) -> None:
        self.file = file
        packed, self.repeated, fault, self._is_gzipped = remembered(_scan, file)
        self.members = _Members(packed)
        """In their order. Of those with one name the last counts, as it would when unpacked."""
        self.fault = Rejected(*fault) if fault else None

    @cached_property
    def folders(self) -> dict[str, dict[str, None]]:
        """A text that is lost is as good as absent, while audio stays to be rejected."""
        return folders_of(n for n, m in self.members.items() if not m.fault or is_audio_name(n))

    @cached_property
    def by_stem(self) -> dict[str, str]:
        """The names of the members other than labels, by what precedes their extension."""
        names = (name for name, member in self.members.items() if member.label is None)
        return {name.rpartition(".")[0]: name for name in names}

    def locate(self, name: str) -> Member | Lost:
        path = self.file.path
        if not (found := self.members.get(tidy(name))):
            return Lost.of(path, name, self.fault or Rejected("missing", f"{path} has no {name}"))
        if found.fault:
            return Lost.of(path, name, Rejected(*found.fault))
        kind = Gzipped if self._is_gzipped else Zipped if found.packing else Member
        return kind.at(Place(self.file, *found[:5]))

    def open(self, name: str) -> BinaryIO:
        if (found := self.members.get(tidy(name))) and found.label is not None:
            return io.BufferedReader(io.BytesIO(found.label))
        try:
            if isinstance(member := self.locate(name), Lost):
                raise member.why()
            return io.BufferedReader(Window(*member.extent(member.place)), 1 << 16)
        except Rejected as why:
            raise CorpusError(str(why)) from None


def folders_of(paths: Iterable[str]) -> dict[str, dict[str, None]]:
    """The names in each folder, from "" on. Those of folders end with a slash."""
    folders: dict[str, dict[str, None]] = defaultdict(dict, {"": {}})
    for path in paths:
        folder, _, name = path.rpartition("/")
        while folder not in folders:
            folders[folder][name] = None
            folder, _, inner = folder.rpartition("/")
            name = f"{inner}/"
        folders[folder][name] = None
    return dict(folders)


def _scan(file: Stored) -> tuple[dict[str, bytes], list[str], Fault, bool]:
    with skim(file) as stream:
        if (head := stream.read(8)).startswith(_OTHER_COMPRESSION):
            cause = f"{file.path} is compressed otherwise than by gzip"
            raise CorpusError(f"{cause}; make it a plain tar")
        stream.seek(0)
        is_gzipped = head.startswith(b"\x1f\x8b")
        if file.path.lower().endswith(".zip"):
            members, fault = scan_zip(file, stream)
        else:
            members, fault = scan_gzipped_tar(file) if is_gzipped else scan_tar(file, stream)
    names = [tidy(member.name) for member in members]
    packed = dict(zip(names, map(marshal.dumps, map(tuple, members)), strict=True))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    return packed, repeated, fault.args if fault else (), is_gzipped
