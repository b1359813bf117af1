"""Controls tests/support/faults.cpp, which injects system call failures."""

import ctypes
import mmap

from product import PROGRAMS

LIBRARY = PROGRAMS.parent / "tests" / "bin" / "libfaults.so"


class Faults(ctypes.Structure):
    _fields_ = (
        *(
            (name, ctypes.c_int64)
            for name in ("countdown", "lasting", "strikes", "signal", "milliseconds", "tensor_heap_bytes")
        ),
        ("last_call", ctypes.c_char * 16),
        ("only_call", ctypes.c_char * 16),
        ("path_part", ctypes.c_char * 256),
    )

    @classmethod
    def install(cls, file, monkeypatch):
        """Enables fault injection for processes started from now on."""
        assert LIBRARY.exists()
        file.write_bytes(bytes(ctypes.sizeof(cls)))
        monkeypatch.setenv("TRAINYARD_FAULTS", str(file))
        monkeypatch.setenv("LD_PRELOAD", str(LIBRARY))
        with file.open("r+b") as stream:
            return cls.from_buffer(mmap.mmap(stream.fileno(), 0))

    def arm(self, path_part, call=0, signal=0, seconds=0, only=""):
        """Fails the `call`th write, fsync or rename on a matching path, or every one if `call` is 0.

        With `signal` or `seconds`, the call instead succeeds after raising the signal or sleeping."""
        self.disarm()
        self.path_part, self.signal, self.milliseconds = str(path_part).encode(), signal, seconds * 1000
        self.only_call, self.strikes = only.encode(), 0
        self.countdown, self.lasting = call, call == 0

    def stop_waiting(self):
        self.milliseconds = 1

    def disarm(self):
        self.countdown = self.lasting = 0

    def signal_after_steps(self, steps, signal):
        """Rank 0 receives the signal while it logs that step."""
        self.arm("samples.jsonl", steps, signal, only="write")
