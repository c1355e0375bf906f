"""Cobrix's options, as the request that reads a file in the same way."""

import re
from collections import defaultdict
from typing import Any

from nybble._errors import OptionError

# Any of these makes a job Cobrix's, with Cobrix's defaults for the rest.
OPTIONS = {
    "ascii_charset",
    "bdw_adjustment",
    "block_length",
    "drop_group_fillers",
    "drop_value_fillers",
    "ebcdic_code_page",
    "file_end_offset",
    "file_start_offset",
    "floating_point_format",
    "generate_record_id",
    "improved_null_detection",
    "input_split_size_mb",
    "is_bdw_big_endian",
    "is_rdw_big_endian",
    "is_rdw_part_of_record_length",
    "is_record_sequence",
    "is_text",
    "is_xcom",
    "pedantic",
    "rdw_adjustment",
    "record_format",
    "record_length_field",
    "records_per_block",
    "schema_retention_policy",
    "segment_field",
    "string_trimming_policy",
    "variable_size_occurs",
    "with_input_file_name_col",
}
SEGMENT_MAP = re.compile(r"redefine[-_]segment[-_]id[-_]map(:\d+)?")
FIELD_CODE_PAGE = re.compile(r"field_code_page:(.+)")
# What to use in place of the options that nybble lacks.
INSTEAD = {
    "segment_filter": "filter the DataFrame with where()",
    "segment-children": "use `record` with `parent` and `carry`, and read each table by `table`",
    "segment_id_level": "use `record` with `parent` and `carry`, and read each table by `table`",
    "segment_id_root": "use `record` with `parent` and `carry`, and read each table by `table`",
    "copybooks": "write one copybook that has a COPY for each",
    "data_paths": "give load() a list of paths",
    "input_split_records": "use input_split_size_mb",
    "record_start_offset": "describe those bytes as FILLER",
    "record_end_offset": "describe those bytes as FILLER",
    "non_terminals": "use `raw`, which keeps a group as bytes",
}


def is_cobrix(key: str, value: str) -> bool:
    is_numbered = SEGMENT_MAP.fullmatch(key) or FIELD_CODE_PAGE.fullmatch(key)
    return key in OPTIONS or bool(is_numbered) or (key, value.lower()) == ("encoding", "ebcdic")


class Given:
    """A job's options, each of which is checked as it is asked for."""

    def __init__(self, texts: dict[str, str]) -> None:
        self.texts = texts

    def choice(self, key: str, *choices: str) -> str:
        """The first choice is the default."""
        word = self.texts.get(key, choices[0]).strip().lower()
        if word not in choices:
            raise OptionError(f"{key}: nybble takes {', '.join(choices)}, and not {self.texts[key]!r}")
        return word

    def flag(self, key: str) -> bool:
        return self.choice(key, "false", "true") == "true"

    def number(self, key: str) -> int:
        try:
            return int(self.texts.get(key, "0"))
        except ValueError:
            raise OptionError(f"{key}: {self.texts[key]!r} is not a whole number") from None


def descriptor(given: Given, word: str) -> tuple[bool, int]:
    """Whether an RDW or BDW is big-endian, and what to add to the length in it."""
    adjustment = given.number(f"{word}_adjustment") - 4 * (word == "rdw" and given.flag("is_rdw_part_of_record_length"))
    if adjustment not in (0, -4):
        raise OptionError(f"{word}_adjustment: a descriptor word counts its own four bytes or none of them")
    return given.flag(f"is_{word}_big_endian"), adjustment


def framing(given: Given) -> dict[str, Any]:
    implied = (
        "d" if given.flag("is_text") else "v" if given.flag("is_record_sequence") or given.flag("is_xcom") else "f"
    )
    form = given.choice("record_format", implied, *sorted({"f", "fb", "v", "vb", "d", "d2"} - {implied}))
    if field := given.texts.get("record_length_field"):
        return {"format": "length-field", "length_field": field, "length_adjustment": given.number("rdw_adjustment")}
    if form in ("d", "d2"):
        return {"format": "text"}
    # With a stated size, blocks have no descriptor words.
    if form == "f" or (form == "fb" and (given.number("block_length") or given.number("records_per_block"))):
        return {}
    if form == "vb" and descriptor(given, "bdw") != descriptor(given, "rdw"):
        raise OptionError("nybble needs BDWs and RDWs of one byte order and one adjustment")
    if form == "fb" and "record_length" not in given.texts:
        raise OptionError("record_format FB needs record_length")
    is_big_endian, adjustment = descriptor(given, "bdw" if form == "fb" else "rdw")
    order = "big" if is_big_endian else "little"
    return {"format": "rdw" if form == "v" else "bdw", "rdw_order": order, "rdw_excludes_header": adjustment == 0}


def code_page(name: str) -> str:
    # Cobrix's own default has only the characters that all pages share, and cp037 has them too.
    name = name.strip().lower().removesuffix("_extended")
    return "cp037" if name == "common" else name


def encodings(given: Given, is_text: bool) -> dict[str, Any]:
    family = given.texts.get("encoding", "ascii" if is_text else "ebcdic").lower()
    pages = {
        "ebcdic": code_page(given.texts.get("ebcdic_code_page", "common")),
        "ascii": given.texts.get("ascii_charset", "ascii").lower().replace("us-ascii", "ascii"),
    }
    matches = [(FIELD_CODE_PAGE.fullmatch(key), fields) for key, fields in given.texts.items()]
    own = {field.strip(): code_page(match[1]) for match, fields in matches if match for field in fields.split(",")}
    return {"encoding": pages.get(family, family), "field_encodings": own}


def rules(given: Given) -> list[str]:
    values: dict[str, list[str]] = defaultdict(list)
    for key, text in given.texts.items():
        if SEGMENT_MAP.fullmatch(key):
            group, arrow, ids = text.partition("=>")
            if not arrow or "segment_field" not in given.texts:
                raise OptionError(f"{key} needs the form GROUP => ID[,ID], and segment_field")
            values[group.strip()] += [f"{given.texts['segment_field']}={id.strip()}" for id in ids.split(",")]
    return [f"{group}:{','.join(tests)}" for group, tests in values.items()]


def translate(texts: dict[str, str]) -> dict[str, Any]:
    """The `options`, `shape`, `before` and `after` of a request."""
    given = Given(texts)
    given.flag("pedantic")
    given.flag("drop_group_fillers")
    given.choice("drop_value_fillers", "true")
    given.choice("improved_null_detection", "true")
    options = framing(given)
    slides = given.choice("variable_size_occurs", "false", "max_size", "true", "shift_record", "pad_record")
    if slides in ("true", "shift_record") and not options and "record_length" not in texts:
        options["format"] = "odo"
    options |= encodings(given, options.get("format") == "text")
    options |= {
        "skip_head": given.number("file_start_offset"),
        "skip_tail": given.number("file_end_offset"),
        "float": "hex" if given.choice("floating_point_format", "ibm", "ieee754") == "ibm" else "ieee",
        "odo": "padded" if slides in ("false", "max_size") else "slide",
        "occurs": "list",
        "when": rules(given),
        "alternatives": "all",
    }
    trimming = given.choice("string_trimming_policy", "both", "right", "left", "none")
    shape = {
        "structs": True,
        "capitals": True,
        "keeps_root": given.choice("schema_retention_policy", "collapse_root", "keep_original") == "keep_original",
        "trims_start": trimming in ("both", "left"),
        "keeps_padding": trimming in ("left", "none"),
    }
    ids = [("File_Id", "file_id"), ("Record_Id", "record_from_zero"), ("Record_Byte_Length", "length")]
    before = ids if given.flag("generate_record_id") else []
    if name := texts.get("with_input_file_name_col"):
        before.append((name, "file"))
    return {"options": options, "shape": shape, "before": before}
