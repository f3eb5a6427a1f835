"""Compares what the release gave with what today's build gives. Today's may say more, but nothing else."""


def kind(item):
    """Of an event or an audit entry; None for anything else."""
    if isinstance(item, dict) and ("timestamp" in item or "action" in item):
        return item.get("action") or (item.get("type"), item.get("name"))
    return None


def kinds_in(value):
    if isinstance(value, dict):
        return {kind(value)}.union(*map(kinds_in, value.values()))
    return {None}.union(*map(kinds_in, value)) if isinstance(value, list) else {None}


def json_type(value):
    return float if type(value) is int else type(value)


def differences(old, new, varies=lambda path: False):
    """Lists them, each with its path. Fields that are new do not count, nor do events and audit entries of
    a kind that `old` has nowhere. Under a path that `varies`, only types are compared."""
    known = kinds_in(old)

    def compare(old, new, path, is_exact):
        is_exact = is_exact and not varies(path)
        if json_type(old) is not json_type(new):
            yield f"{path}: was {old!r}, is {new!r}"
        elif isinstance(old, dict):
            for key in old:
                if key in new:
                    yield from compare(old[key], new[key], f"{path}/{key}", is_exact)
                else:
                    yield f"{path}/{key}: is gone, and was {old[key]!r}"
        elif isinstance(old, list):
            new = [item for item in new if kind(item) in known]
            if is_exact and len(old) != len(new):
                yield f"{path}: had {len(old)} items, has {len(new)}: {new!r:.500}"
            else:
                for index, pair in enumerate(zip(old, new, strict=False)):
                    yield from compare(*pair, f"{path}/{index}", is_exact)
        elif is_exact and old != new:
            yield f"{path}: was {old!r}, is {new!r}"

    return list(compare(old, new, "", True))


def assert_none(faults):
    assert not faults, "\n".join(map(str, faults))
