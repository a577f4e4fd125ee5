"""Loads seeded mutations of our own files. ``test_damage`` runs it under limits.

Most mutations get a fresh checksum, or they would never reach the checks behind it.
"""

import faulthandler
import hashlib
import json
import random
import sys
import warnings
from pathlib import Path

import numpy as np

from arraywood import config_context, load, save
from arraywood._interop import container
from arraywood._interop.formats import FORMAT_VERSION
from tests.storage.models import INPUTS, fitted_models, stacked_proba

ODD_VALUES = [
    None,
    True,
    -1,
    0,
    2**40,
    1e308,
    "",
    "<f8",
    "|O",
    [],
    [2**31] * 2,
    {},
    {"array": 0},
    {"tuple": [1]},
]


def signed(header, blobs):
    body = (
        container.PREAMBLE.pack(container.MAGIC, FORMAT_VERSION, len(header), len(blobs))
        + header
        + blobs
    )
    return body + hashlib.sha256(body).digest()


def parts(path):
    with path.open("rb") as file:
        return container.read_checked(file)[1:]


def places(value):
    """Every (container, key) within a JSON value."""
    found, waiting = [], [value]
    while waiting:
        inner = waiting.pop()
        keys = (
            inner
            if isinstance(inner, dict)
            else range(len(inner))
            if isinstance(inner, list)
            else []
        )
        found += [(inner, key) for key in keys]
        waiting += [inner[key] for key in keys]
    return found


def mutated(header, blobs, rng):
    if rng.random() < 0.5:
        content = json.loads(header)
        owner, key = rng.choice(places(content))
        if rng.random() < 0.2:
            del owner[key]
        else:
            owner[key] = rng.choice(ODD_VALUES)
        return signed(json.dumps(content).encode(), blobs)
    content, arrays = container.decode(header, blobs)
    index = rng.choice([index for index, array in enumerate(arrays) if array.size])
    array = arrays[index]
    if rng.random() < 0.2:
        arrays[index] = rng.choice(
            [array.ravel()[1:], array.T, array[..., None][..., :0], array.astype(bool)]
        )
    else:
        array.reshape(-1).view(np.uint8)[rng.randrange(array.nbytes)] = rng.choice([0, 1, 127, 255])
    return b"".join(container.encode(content, arrays))


def main(folder, n_mutations):
    warnings.simplefilter("ignore")
    rng, path, outcomes = random.Random(0), folder / "mutant", {"refused": 0, "loaded": 0}
    with config_context(engine="numpy"):
        models = fitted_models()
    for name, model in models.items():
        save(model, path)
        header, blobs = parts(path)
        for _ in range(n_mutations):
            # The limit is on each file, so that it finds a hang on a machine of any speed.
            faulthandler.dump_traceback_later(120, exit=True)
            path.write_bytes(mutated(header, blobs, rng))
            try:
                mutant = load(path)
                proba = stacked_proba(mutant, name)
            except ValueError:
                outcomes["refused"] += 1
                continue
            # What passes every check is another valid model.
            is_tree_classifier = not name.startswith("logistic") and "regressor" not in name
            assert not is_tree_classifier or ((proba >= 0) & (proba <= 1 + 1e-12)).all()
            assert len(mutant.predict(INPUTS[name])) == len(proba)
            outcomes["loaded"] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    main(Path(sys.argv[1]), int(sys.argv[2]))
