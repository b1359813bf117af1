"""Imports packages that are installed apart (see packaging/requirements-apart.txt)."""

import os
import sys
from pathlib import Path

FOLDER = Path(sys.prefix) / "apart"


def enable_trl():
    """Makes `trl` and `datasets` importable. Call it before transformers' Trainer is imported."""
    if str(FOLDER) in sys.path:
        return
    # Last, so that the environment's own tokenizers wins. None hides DeepSpeed from transformers and accelerate.
    sys.path.append(str(FOLDER))
    sys.modules.setdefault("deepspeed", None)
    os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"
