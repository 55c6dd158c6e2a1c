"""One input's outputs, and the stored record of what made them."""

import hashlib
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from whisper_spec.archive.plan import Input, Outcome, Plan
from whisper_spec.archive.stored import output_settings, read_record, write_record
from whisper_spec.audio.source import check_audio
from whisper_spec.errors import AudioError, FileError, first_line
from whisper_spec.system.atomic import file_digest, may_hold_work, replacing
from whisper_spec.transcript.formats import render_file
from whisper_spec.transcript.transcript import Transcript

_AUTOMATIC = ("model", "device", "precision", "prune")  # what `auto` may settle differently next time


class Record:
    """Anyone may read it. Only the holder of its lock writes it, the outputs or the journal."""

    def __init__(self, plan: Plan, given: Input) -> None:
        self.plan = plan
        self.given = given
        name = os.fsencode(given.output_name.as_posix())
        self._key = hashlib.sha256(name).hexdigest()[:32]
        self._path = plan.state_dir / self._key[:2] / f"{self._key}.json"
        self.journal_path = self._path.with_suffix(".windows.jsonl")
        self._stored, self._was_upgraded = read_record(self._path, plan, given)
        self._stamp: list[int] | None = None  # None for a pipe, which is transcribed every time
        self._real_path: str | None = None
        with suppress(OSError, ValueError):  # reading it will say what is wrong
            if isinstance(given.source, str) and Path(given.source).is_file():
                status = Path(given.source).stat()
                self._stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
                self._real_path = os.path.realpath(given.source)

    @property
    def _stamp_changed(self) -> bool:
        """Whether the input's size or times are not those on record, so that it must be read to be known."""
        return self._stamp != self._stored["input"].get("stamp")

    @property
    def is_outdated(self) -> bool:
        """Whether saving it would spare later runs work: reading the input whole, or transcribing it again."""
        return self._stamp_changed or self._was_upgraded

    @cached_property
    def input_digest(self) -> str | None:
        if self._stamp is None:
            return None
        if not self._stamp_changed:
            return self._stored["input"]["sha256"]
        try:
            return file_digest(Path(str(self.given.source)))
        except OSError as error:
            raise FileError(f"Cannot read {self.given.source}: {first_line(error)}.") from error

    @property
    def was_written_by_this_run(self) -> bool:
        return any(made["run"] == self.plan.run for made in self._stored["outputs"].values())

    @property
    def notices(self) -> tuple[str, ...]:
        """What was amiss with the recording, such as damage, when the outputs that are asked for were made."""
        made = [self._stored["outputs"][suffix] for suffix in self.plan.formats]
        return tuple(dict.fromkeys(notice for output in made for notice in output["warnings"]))

    def missing_formats(self) -> list[str]:
        """The formats still to be written. Nobody watches a job, so unless it is told to overwrite, this raises
        where writing them would set someone's work aside."""
        self.plan.settings_for(self.given)  # raises if the file of turns lacks this recording
        missing = [suffix for suffix in self.plan.formats if not self._is_done(suffix)]
        if self.plan.overwrite or not missing:
            return missing
        for suffix in missing:
            path = self._output(suffix)
            if may_hold_work(path, self._our_digests(suffix)):
                raise FileError(
                    f"{path} was not written by this job, or was edited since. Move it, or use --overwrite."
                )
        if other := self._other_recording():
            raise FileError(
                f"{self._output(missing[0])} belongs to {other}, not {self.given.source}. "
                "Use another --output-dir, or --overwrite."
            )
        return missing

    def _other_recording(self) -> str | None:
        """Another file, still in its place, that the outputs of this name were made from."""
        known = self._stored["input"]
        path = known.get("path")
        if path in (None, self._real_path) or not os.path.isfile(path):  # noqa: PTH113
            return None
        has_outputs = any(os.path.lexists(self._output(suffix)) for suffix in self._stored["outputs"])
        if has_outputs and known["sha256"] != self.input_digest:
            return path
        return None

    def _output(self, suffix: str) -> Path:
        return Path(f"{self.plan.output_dir / self.given.output_name}.{suffix}")

    def _is_done(self, suffix: str) -> bool:
        made = self._stored["outputs"].get(suffix)
        if not made:
            return False
        if self.plan.overwrite and made["run"] != self.plan.run:
            return False
        settings = output_settings(made, self.plan, self.given, suffix)
        if made["ran_as"]["prune"] == "off":  # the whole encoder's text is never worth replacing
            settings["prune"] = self.plan.model_options.prune
        if not self.plan.agrees_with(settings, self.given, suffix):
            return False
        if not os.path.isfile(self._output(suffix)):  # noqa: PTH113 (Path's raises on a name that is too long)
            return False
        return bool(self.input_digest) and made["input_sha256"] == self.input_digest

    def _our_digests(self, suffix: str) -> list[str]:
        made = self._stored["outputs"].get(suffix)
        if made:
            return [made["sha256"]]
        return list(self._stored["replacing"].get(suffix, ()))

    def try_lock(self) -> bool:
        """Takes the lock, unless another run has it. The system frees it when its holder dies."""
        self._lock = FileLock(self._path.with_suffix(".lock"), blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            return False
        except OSError as error:
            raise FileError(f"Cannot lock {self._lock.lock_file}: {first_line(error)}.") from error
        self._stored, self._was_upgraded = read_record(self._path, self.plan, self.given)
        return True

    def unlock(self) -> None:
        self._lock.release()

    def write(self, transcript: Transcript, notices: list[str]) -> None:
        """The record names the new contents before they are written, and calls them done after.
        So wherever this is cut off, what stands there is known to be ours."""
        plan = self.plan
        outputs = self._stored["outputs"]
        under_way = self._stored["replacing"]
        contents = {}
        for suffix in self.missing_formats():
            text = render_file(transcript, suffix, plan.layout)
            contents[suffix] = text.encode(errors="replace")

        for suffix, data in contents.items():
            under_way[suffix] = [*self._our_digests(suffix), hashlib.sha256(data).hexdigest()]
            outputs.pop(suffix, None)
        self._save()

        for suffix, data in contents.items():
            with replacing(self._output(suffix), under_way[suffix], self._key) as file:
                file.write(data)
            outputs[suffix] = {
                "sha256": under_way.pop(suffix)[-1],
                "input_sha256": self.input_digest,
                "settings": plan.settings_for(self.given, suffix),
                "warnings": notices,
                "ran_as": {name: getattr(transcript.stats, name) for name in _AUTOMATIC},
                "release": plan.release,
                "run": plan.run,
            }
        self.mark_done()

    def mark_done(self) -> None:
        self._save()
        self.journal_path.unlink(missing_ok=True)

    def _save(self) -> None:
        self._stored["input"] = {"path": self._real_path, "stamp": self._stamp, "sha256": self.input_digest}
        write_record(self._path, self.given, self._stored)


def skip_finished(plan: Plan, given: Input) -> Outcome | None:
    """The outcome of an input that is done or unreadable. None if there is work to do."""
    try:
        record = Record(plan, given)
        if record.missing_formats():
            check_audio(given.source, track=plan.options.audio_track)
            return None
    except (AudioError, FileError) as error:
        return Outcome(given, "failed", str(error))
    outcome = Outcome(given, "already done", notices=record.notices)
    with suppress(FileError):
        if record.is_outdated and record.try_lock():
            try:
                record.mark_done()
            finally:
                record.unlock()
    return outcome
