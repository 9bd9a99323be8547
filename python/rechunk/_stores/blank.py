"""Whether a node is just as zarr creates it, with no member, chunk or attribute."""

from __future__ import annotations

import json

from . import keys
from .backends import backend_for
from .held import Held
from .loop import Loop


def is_blank(held: Held, may_be_array: bool) -> bool:
    loop = Loop()
    try:
        return loop.start(holds_nothing(held, may_be_array)).result()
    except Exception:
        # The job is about to meet the same trouble, and say so in its own way.
        return False
    finally:
        loop.close()


async def holds_nothing(held: Held, may_be_array: bool) -> bool:
    backend = backend_for(held.store)
    try:
        found = {name: await backend.get(keys.join(held.folder, name)) for name in keys.DOCUMENTS}
        documents = {name: json.loads(text) for name, text in found.items() if text}
        v3 = documents.get("zarr.json", {})
        is_group = ".zgroup" in documents or v3.get("node_type") == "group"
        # A new member counts too, for a job that replaces its target also enters it in the consolidated metadata above.
        may_be_blank = is_group or may_be_array if documents else held.folder
        if documents.get(".zattrs") or v3.get("attributes") or not may_be_blank:
            return False
        children = await backend.children(held.folder)
        return children is not None and not children[0] and all(keys.name(key) in documents for key in children[1])
    finally:
        await backend.close()
