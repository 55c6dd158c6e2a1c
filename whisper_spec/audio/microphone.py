"""Sound from a microphone, through sounddevice and PortAudio."""

from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self

from whisper_spec.audio.features import Samples
from whisper_spec.audio.resampler import Resampler
from whisper_spec.errors import AudioError, OptionError, first_line
from whisper_spec.times import moment

_MAX_DEFAULT_CHANNELS = 2  # a sound server's device claims dozens
_BLOCK_SECONDS = 0.05
_BUFFER_SECONDS = 0.5  # PortAudio's, for while another thread holds the GIL
_STALLED_SECONDS = 10.0
_MUTED_SECONDS = 5.0
_OVERRUN_NOTICE_SECONDS = 10.0  # between two notices


class InputDevice(NamedTuple):
    number: int
    name: str
    n_channels: int
    rate: int
    is_default: bool


def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise AudioError(
            "The microphone needs the PortAudio library. Install it, as with: sudo apt install libportaudio2"
        ) from error
    except Exception as error:  # importing starts PortAudio, and its error's class cannot be had without the module
        raise _unavailable(error) from error
    return sounddevice


def _unavailable(error: Exception) -> AudioError:
    return AudioError(
        f"PortAudio cannot reach the sound system: {first_line(error)}. "
        "Check that it is running, or pipe sound into whisper-spec listen."
    )


def input_devices() -> list[InputDevice]:
    """Raises if there is none."""
    sounddevice = _sounddevice()
    try:
        default_number = sounddevice.default.device[0]
        all_devices = sounddevice.query_devices()
    except sounddevice.PortAudioError as error:
        raise _unavailable(error) from error
    devices = []
    for number, device in enumerate(all_devices):
        if n_channels := device["max_input_channels"]:
            rate = round(device["default_samplerate"])
            devices.append(InputDevice(number, device["name"], n_channels, rate, number == default_number))
    if not devices:
        raise AudioError(
            "No microphone was found. Connect one and let this terminal use it, or pipe sound into whisper-spec listen."
        )
    return devices


def find_device(wanted: str | None) -> InputDevice:
    """wanted: a number, a name or a part of one, or None for the default."""
    devices = input_devices()
    if wanted is None:
        return next((device for device in devices if device.is_default), devices[0])

    if wanted.isdecimal():
        matches = [device for device in devices if device.number == int(wanted)]
    else:
        matches = [device for device in devices if wanted.casefold() in device.name.casefold()]
        matches = [device for device in matches if len(device.name) == len(wanted)] or matches
    if not matches:
        raise OptionError(f"There is no microphone {wanted!r}. --list-mics shows them.")
    if len(matches) > 1:
        numbers = ", ".join(str(device.number) for device in matches)
        raise OptionError(f"{wanted!r} names several microphones ({numbers}). Give --mic a number from --list-mics.")
    return matches[0]


class MicrophoneReader:
    """It records from when it is entered."""

    def __init__(self, device: InputDevice, rate: int | None, n_channels: int | None) -> None:
        self.name = device.name
        self.notices: list[str] = []
        self._number = device.number
        self._rate = rate or device.rate
        self._n_channels = n_channels or min(device.n_channels, _MAX_DEFAULT_CHANNELS)
        self._recorded: SimpleQueue[tuple[Samples, bool] | None] = SimpleQueue()  # None ends it

    def __enter__(self) -> Self:
        sounddevice = _sounddevice()
        try:
            self._stream = sounddevice.InputStream(
                device=self._number,
                samplerate=self._rate,
                channels=self._n_channels,
                dtype="float32",
                blocksize=round(_BLOCK_SECONDS * self._rate),
                latency=_BUFFER_SECONDS,
                callback=self._keep,
                finished_callback=lambda: self._recorded.put(None),
            )
            self._stream.start()
        except sounddevice.PortAudioError as error:
            raise AudioError(
                f"Cannot record from {self.name}: {first_line(error)}. "
                "Close any program that holds it, or try another --mic, --rate or --channels."
            ) from error
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(_sounddevice().PortAudioError):  # an unplugged device has been reported already
            self._stream.close()

    def blocks(self) -> Iterator[Samples]:
        """(channels, samples) at 16 kHz. Raises when the device stops, since it has no end of its own."""
        resampler = Resampler()
        seconds = 0.0
        next_notice_seconds = 0.0
        may_be_muted = True
        while recorded := self._next_recorded():
            block, follows_overrun = recorded
            if follows_overrun and seconds >= next_notice_seconds:
                next_notice_seconds = seconds + _OVERRUN_NOTICE_SECONDS
                self.notices.append(
                    f"Some sound was lost to an overrun at {moment(seconds)}. Use fewer --threads or a smaller --model."
                )
            seconds += block.shape[1] / self._rate
            may_be_muted = may_be_muted and not block.any()
            if may_be_muted and seconds >= _MUTED_SECONDS:
                may_be_muted = False
                self.notices.append("It gives only silence. Unmute it, and let this terminal use the microphone.")
            yield from resampler.feed_samples(block, self._rate)
        raise AudioError(f"{self.name} stopped giving sound at {moment(seconds)}. Check that it is still connected.")

    def _keep(self, samples: Samples, _n_frames: int, _times: Any, status: Any) -> None:
        """Runs in PortAudio's thread, which must not wait and which reuses its buffer. samples: (samples, channels)."""
        self._recorded.put((samples.T.copy(), status.input_overflow))

    def _next_recorded(self) -> tuple[Samples, bool] | None:
        try:
            return self._recorded.get(timeout=_STALLED_SECONDS)
        except Empty:
            return None
