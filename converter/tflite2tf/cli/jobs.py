"""Which models several arguments, a folder or a container stand for, and where each one's export goes."""

from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tflite2tf.cli.printing import warn
from tflite2tf.containers import Contents, ModelFile, open_contents
from tflite2tf.containers.kinds import ARCHIVE_SUFFIXES, MODEL_SUFFIXES, SOURCE_SUFFIXES
from tflite2tf.containers.opening import NoModelError, model_stem
from tflite2tf.errors import Tflite2tfError, UsageError
from tflite2tf.files.archives import contained_paths
from tflite2tf.files.destination import resolved
from tflite2tf.text.names import unused_file_name
from tflite2tf.text.quoting import printable, quoted


class Job(NamedTuple):
    path: Path
    member: str | None
    is_one_of_several: bool = False  # in its container

    @property
    def title(self) -> str:
        return printable(f"{self.path.name}/{self.member}" if self.is_one_of_several else self.path.name)

    @property
    def label(self) -> str:
        file = printable(str(self.path))
        return f"{quoted(self.member or '')} in {file}" if self.is_one_of_several else file

    def open(self) -> ModelFile:
        return contents_of(self.path).open(self.member)


@lru_cache(maxsize=1)
def contents_of(path: Path) -> Contents:
    """A container's jobs follow each other, and it need not be unpacked for each."""
    return open_contents(path)


def find_jobs(arguments: list[str], member: str | None) -> list[Job]:
    jobs: list[Job] = []
    for path in map(Path, arguments):
        files = _models_in(path) if path.is_dir() else []
        if path.is_dir() and not files and len(arguments) == 1:
            open_contents(path)  # raises, saying what the folder is
        jobs += (job for file in files or [path] for job in _jobs_of(file, member))
    contents_of.cache_clear()  # the workers need not inherit what was unpacked
    return list(dict.fromkeys(jobs))


def _models_in(folder: Path) -> list[Path]:
    """Archives and C source count if they hold a model. They come last, so that `m.tflite` gets the name `m`."""
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("._"))
    models = [path for suffix in MODEL_SUFFIXES for path in files if path.suffix.lower() == suffix]
    others = (path for path in files if path.suffix.lower() in (*ARCHIVE_SUFFIXES, *SOURCE_SUFFIXES) and path.is_file())
    return [*models, *filter(_holds_a_model, others)]


def _holds_a_model(path: Path) -> bool:
    try:
        contents_of(path)
    except Tflite2tfError as error:
        warn([] if isinstance(error, NoModelError) else [f"passed over: {error}"])
        return False
    return True


def _jobs_of(path: Path, member: str | None) -> list[Job]:
    try:
        names = contents_of(path).named(member) if path.is_file() else []  # a pipe can be read only once
    except Tflite2tfError:
        names = []  # the job will report it
    return [Job(path, name, True) for name in names] if len(names) > 1 else [Job(path, member)]


def destinations(jobs: list[Job], folder: Path, suffix: str, has_subfolders: bool) -> dict[Job, Path]:
    """With `has_subfolders`, the models of a container that holds several share a folder that is named after it."""
    if resolved(folder).exists() and not resolved(folder).is_dir():
        raise UsageError(f"{printable(str(folder))} is not a folder")
    by_file: dict[Path, list[Job]] = {}
    for job in jobs:
        by_file.setdefault(job.path, []).append(job)
    taken: set[str] = set()
    places: dict[Job, Path] = {}
    for path, members in by_file.items():
        name = unused_file_name(_file_stem(path), taken)
        if members[0].is_one_of_several:
            home = folder / name if has_subfolders else folder
            places |= {job: home / (stem + suffix) for job, stem in zip(members, _member_stems(members))}
        else:
            places[members[0]] = folder / (name + suffix)
    holding_a_model = {path for model in map(resolved, by_file) for path in (model, *model.parents)}
    for destination in places.values():
        if resolved(destination) in holding_a_model:
            raise UsageError(f"{printable(str(destination))} is, or holds, one of the models; choose another folder")
    return places


def _file_stem(path: Path) -> str:
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    return stem if stem.strip(".") else "_" + stem  # `...tflite` would name the parent of OUT


def _member_stems(members: list[Job]) -> list[str]:
    """One safe file name for each. Where names are alike, as in `small/model.tflite`, the folder's is put in front."""
    names = [job.member or "" for job in members]
    counts = Counter(model_stem(name).lower() for name in names)
    taken: set[str] = set()
    stems = []
    for name in names:
        parts = name.split("/")[-2 if counts[model_stem(name).lower()] > 1 else -1 :]
        stem = "_".join(map(model_stem, parts)).lstrip(".")
        stems.append(unused_file_name(contained_paths([stem])[stem], taken))
    return stems
