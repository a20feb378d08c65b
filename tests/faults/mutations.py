"""Mutate a model file's metadata and arrays, mend its checksum, and use whatever still loads.

Kernels check no bounds, so a fault here may be a crash: run it as a process of its own, with
`python -m tests.faults.mutations FILE SEED COUNT`. NUMBA_BOUNDSCHECK=1, with a NUMBA_CACHE_DIR of
its own, shows stray reads that would not crash.
"""

import hashlib
import json
import random
import resource
import sys
import warnings
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import orjson
import safetensors.numpy

from demur.app.serving.description import describe
from demur.app.serving.prediction_json import predictions
from demur.core.data.encoding import encode
from demur.core.data.rows import Rows
from demur.core.errors import DemurError
from demur.core.formats.model_file import read_model
from demur.core.records.record import CLASSES_BY_STORED_NAME

NUMBERS = [
    0,
    1,
    -1,
    2,
    3,
    64,
    1 << 17,
    2**31 - 1,
    -(2**31),
    2**63,
    10**400,
    0.5,
    -0.5,
    1e-320,
    1e308,
]
OTHERS = [None, True, False, "", "x", "\ud800", "\0", "blend", "committee", [], {}, [[]], {"x": 1}]


def unpack(data):
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return json.loads(header["__metadata__"]["demur"].split(" ", 2)[2]), safetensors.numpy.load(
        data
    )


def pack(description, tensors, version=1):
    """Written from the format's rules, and not by the code under test."""
    content = json.dumps(description, separators=(",", ":"), sort_keys=True)
    checksum = hashlib.sha256(content.encode()).hexdigest()
    return safetensors.numpy.save(tensors, {"demur": f"{version} {checksum} {content}"})


def store(array, tensors):
    array = np.ascontiguousarray(array)
    name = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes()).hexdigest()[:32]
    tensors[name] = array
    return name


def places(node, found, kind=""):
    """Every (container, key) by the field that it is of, so that rare fields get their turn."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        field = f"{node['@']}.{key}" if isinstance(node, dict) and "@" in node else f"{kind}[]"
        found[field].append((node, key))
        if isinstance(value, dict | list):
            places(value, found, field)
    return found


def mutated_array(array, rng):
    flat = array.flatten()
    if flat.size and rng.random() < 0.5:
        limits = (np.finfo if array.dtype.kind == "f" else np.iinfo)(array.dtype)
        near = [0, 1, -1, flat.size, flat.max().item() + 1, limits.max, limits.min]
        flat[rng.choice([rng.randrange(flat.size), -1, slice(None)])] = np.array(rng.choice(near))
        return flat.reshape(array.shape)
    shapes = [array[:0], array[:1], array[:-1], array[..., :0], array[..., :1], array[..., :-1]]
    vast = np.empty((2**40, 0), array.dtype)
    return rng.choice([*shapes, array[::-1], array.T, flat, array[None], np.tile(array, 2), vast])


def mutated(value, kin, tensors, rng):
    luck = rng.random()
    if luck < 0.1:
        return rng.choice(NUMBERS + OTHERS)
    if luck < 0.25:
        return json.loads(json.dumps(rng.choice(kin)))
    if isinstance(value, str):
        if value in tensors:
            return store(mutated_array(tensors[value], rng), tensors)
        return rng.choice([value * 99, value.upper(), "wta", "weighted", "logistic", "proportion"])
    if isinstance(value, list):
        return rng.choice([[], value[:1], value[1:], value[:-1], value[::-1], value * 2])
    if isinstance(value, dict):
        if "@" in value:
            return rng.choice([None, value | {"@": rng.choice(sorted(CLASSES_BY_STORED_NAME))}])
        return dict(rng.sample(list(value.items()), len(value) // 2))
    return not value if isinstance(value, bool) else rng.choice(NUMBERS)


def mutant(data, rng):
    description, tensors = unpack(data)
    fields, changed = places(description, defaultdict(list)), []
    for field in rng.sample(sorted(fields), rng.choice([1, 1, 1, 2])):
        node, key = rng.choice(fields[field])
        node[key] = mutated(node[key], [n[k] for n, k in fields[field]], tensors, rng)
        changed.append(f"{field}={str(node[key])[:60]!a}")
    return pack(description, tensors), changed


def use(model):
    """As the service would: warm it, describe it, decide, and turn the dial."""
    model.warm()
    orjson.dumps(describe("mutant", 1, model).to_json())
    example = encode(model.schema, [model.schema.example()]).cells
    scales = np.array([1, 0, np.nan, 1e6, -3, 0.5] * 6)[:, None]
    rows = Rows(np.where(model.schema.kinds == 0, example * scales, example))
    decision = model.decider()(model.answers(rows))
    assert len(orjson.loads(orjson.dumps(predictions(model, decision, slice(None))))) == len(scales)
    with suppress(DemurError):
        model.calibrate(reject_rate=0.1)


def main(path, seed, count):
    data, outcomes = Path(path).read_bytes(), Counter()
    use(read_model(pack(*unpack(data))))
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + (1 << 30),) * 2)
    warnings.simplefilter("ignore", RuntimeWarning)  # extreme weights overflow, and NaN rejects
    for case in range(int(seed), int(seed) + int(count)):
        content, changed = mutant(data, random.Random(case))
        print(case, *changed, file=sys.stderr, flush=True)  # the last line names a crash
        try:
            use(read_model(content))
            outcomes["used"] += 1
        except DemurError as error:
            outcomes["checksum" if "checksum" in str(error) else "refused"] += 1
        except Exception as error:
            outcomes["failed"] += 1
            print(case, *changed, ascii(error)[:200])
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
