"""A conf file's sections, read with configparser. No error here quotes a line: it may be secret."""

import configparser
import os
import re
from pathlib import Path

from spider_base.errors import ConfigError
from spider_base.text import read_lines, sure_of

_QUOTED = re.compile(r"""(?:"(.*?)"|'(.*?)'|“(.*?)”)\s*(?:[;#；].*)?""")
_COMMENT = re.compile(r"(?:^|\s)[;#].*|；.*|;$")
_NUMBER_AND_COMMENT = re.compile(r"([\d.]+)[;#].*")
_FIELD = re.compile(r"(?i)^\s*field\.[^\s=]*[^\s=:](?=\s+=)")  # Its name may have colons.
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


def read_sections(path: Path) -> dict[str, dict[str, str]]:
    """Section name -> key -> text. The part of a name before its colon is put in lower case."""
    parser = configparser.ConfigParser(
        interpolation=None,
        delimiters=("=", ":", "："),
        comment_prefixes=("#", ";", "；"),
        default_section="\0",
    )
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read_file(_FIELD.sub(_hide_colons, line) for line in read_lines(path))
    except configparser.MissingSectionHeaderError as error:
        cause = "expected [spider] first; a comment starts with ; or #"
        raise ConfigError(f"{path}, line {error.lineno}: {cause}") from None
    except configparser.DuplicateOptionError as error:
        raise ConfigError(f"{path}, line {error.lineno}: {error.option} is set twice") from None
    except configparser.DuplicateSectionError as error:
        raise ConfigError(f"{path}, line {error.lineno}: a second [{error.section}]") from None
    except configparser.ParsingError as error:
        cause = "expected key = value; a list's further lines are indented"
        raise ConfigError(f"{path}, line {error.errors[0][0]}: {cause}") from None
    except AttributeError:  # What configparser raises for an indented line below a keyless one.
        raise ConfigError(f"{path}: a line has a value but no key") from None
    sections: dict[str, dict[str, str]] = {}
    for title in parser.sections():
        kind, colon, name = title.partition(":")
        tidy = kind.strip().lower() + colon + name.strip()
        if tidy in sections:
            raise ConfigError(f"{path}: a second [{tidy}]")
        sections[tidy] = {key.replace("\0", ":"): text for key, text in parser[title].items()}
    return sections


def _hide_colons(match: re.Match[str]) -> str:
    return match[0].replace(":", "\0")


def bare_value(text: str) -> str:
    """A value of [spider] without its quotes, inline comments and closing semicolons."""
    return "\n".join(filter(None, map(_bare_line, text.split("\n"))))


def _bare_line(text: str) -> str:
    if match := _QUOTED.fullmatch(text) or _NUMBER_AND_COMMENT.fullmatch(text):
        return match[match.lastindex or 0]
    return _COMMENT.sub("", text).strip().removesuffix(";")


def has_variable(text: str) -> bool:
    return bool(_VARIABLE.search(text))


def expand(text: str) -> str:
    """Fill in each ${NAME} from the environment. Raises ValueError."""
    try:
        return _VARIABLE.sub(lambda match: os.environ[match[1]], sure_of(text))
    except KeyError as error:
        raise ValueError(f"the environment variable {error.args[0]} is not set") from None
