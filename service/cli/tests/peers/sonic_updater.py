"""What becomes of a JSON patch on SONiC.

It follows generic_config_updater in sonic-net/sonic-utilities, branch by branch, and
orchagent/qosorch.cpp in sonic-net/sonic-swss.
"""

from typing import Any

Hashes = dict[str, dict[str, str]]
# A path, and the value to add there, or None to remove it.
Operation = tuple[list[str], Any]
GREEN = {
    "green_min_threshold": "SAI_WRED_ATTR_GREEN_MIN_THRESHOLD",
    "green_max_threshold": "SAI_WRED_ATTR_GREEN_MAX_THRESHOLD",
    "green_drop_probability": "SAI_WRED_ATTR_GREEN_DROP_PROBABILITY",
}


class Refusal(Exception):
    pass


def nested(hashes: Hashes) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for key, fields in hashes.items():
        table, _, name = key.partition("|")
        tables.setdefault(table, {})[name] = dict(fields)
    return tables


def apply_patch(hashes: Hashes, patch: list[Operation], release: int) -> Hashes:
    tables = nested(hashes)
    for (*parents, last), value in patch:
        node = tables
        for name in parents:
            if name not in node:
                raise Refusal(f"member '{name}' not found")
            node = node[name]
        if value is None:
            node.pop(last, None)
        else:
            node[last] = value
    check_wred(nested(hashes).get("WRED_PROFILE", {}), tables.get("WRED_PROFILE", {}), release)
    if not all(tables.values()):
        raise Refusal("given patch is not valid because it will result in empty tables")
    return {
        f"{table}|{name}": fields
        for table, entries in tables.items()
        for name, fields in entries.items()
    }


def check_wred(before: Hashes, after: Hashes, release: int) -> None:
    for name in before.keys() | after.keys():
        old, new = before.get(name, {}), after.get(name, {})
        for field in {field for field, _ in old.items() ^ new.items()}:
            is_replaced = field in GREEN and field in old and field in new
            is_listed = release >= 202505 or name == "AZURE_LOSSLESS"
            if release < 202511 and not (is_replaced and is_listed):
                raise Refusal("Modification of WRED_PROFILE table is illegal")
        low, high = new.get("green_min_threshold"), new.get("green_max_threshold")
        if low and high and int(low) > int(high):
            raise Refusal("Green max threshold must be greater than or equal to min threshold")


def orchestrate(databases: dict[str, Hashes]) -> None:
    """Sets the fields that a profile has. One that is gone keeps its value in the ASIC."""
    for name, fields in nested(databases["CONFIG_DB"]).get("WRED_PROFILE", {}).items():
        held = databases["ASIC_DB"].setdefault(f"ASIC_STATE:SAI_OBJECT_TYPE_WRED:oid:{name}", {})
        held.update({GREEN[field]: value for field, value in fields.items() if field in GREEN})
