"""The notes that pimae writes into a cloud file, and finds there again."""

import json
from typing import Any

from pimae.core.cloud import Cloud

_KEYS = ("note", "tags", "range_is_relative", "camera_axes")


def notes_text(cloud: Cloud) -> str:
    """As JSON, which is one line of ASCII whatever they hold."""
    notes = {key: each for key, each in cloud.notes.items() if key != "camera_axes"}
    notes |= {"camera_axes": True} if cloud.turned else {}
    return json.dumps(notes) if notes else ""


def own_notes(text: str) -> dict[str, Any]:
    """Empty for another program's comments."""
    try:
        found = json.loads(text)
    except ValueError:
        return {}
    return {key: found[key] for key in _KEYS if key in found} if isinstance(found, dict) else {}
