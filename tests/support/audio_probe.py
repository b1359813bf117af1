"""A client for tests/audio/probe.cpp, which exposes core/audio and the speech data to the tests."""

import contextlib
import io
import subprocess
from pathlib import Path

import numpy as np
import soundfile
from text_probe import Probe

PROGRAM = Path(__file__).resolve().parents[2] / "build/tests/bin/audio_probe"


class AudioProbe(Probe):
    def __init__(self, process, folder):
        super().__init__(process)
        self.floats = folder / "floats"

    def answer(self, action, **request):
        answer = self.ask(action, floats=self.floats, **request)
        assert "error" not in answer, answer["error"]
        return answer

    def features(self, waveform, **settings):
        waveform.astype(np.float32).tofile(self.floats)
        shape = self.answer("features", **settings)
        return np.fromfile(self.floats, np.float32).reshape(shape["rows"], shape["width"])

    def clips(self, source):
        """Returns each key's transcript and waveform, and the notices."""
        answer = self.answer("clips", source=source)
        ends = np.cumsum([samples for _, _, samples in answer["clips"]])
        *waveforms, rest = np.split(np.fromfile(self.floats, np.float32), ends)
        assert len(rest) == 0
        pairs = zip(answer["clips"], waveforms, strict=True)
        return {key: (transcript, waveform) for (key, transcript, _), waveform in pairs}, answer["notices"]

    def peak_bytes(self):
        # Not getrusage, whose peak RSS is inherited from the parent process.
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024


@contextlib.contextmanager
def audio_probe(folder):
    with subprocess.Popen([PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield AudioProbe(process, folder)


def chord(seconds, rate=16000):
    """The same sound at any sample rate. It fades in and out, so that resampling causes no ringing at the edges."""
    time = np.arange(round(seconds * rate)) / rate
    return np.sin(np.pi * time / seconds) ** 2 * sum(0.2 * np.sin(2 * np.pi * hz * time) for hz in (220, 587, 1319))


def encoded(waveform, rate=16000, kind="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, waveform, rate, format=kind, subtype=subtype)
    return file.getvalue()
