"""What a simulation leaves. Nothing here needs Brian2."""

from flycircuit.recording.recording import Recording

__all__ = ["Recording"]
