"""XML whose bytes do not depend on the Python version or on the last bit of a float."""

from typing import TypeAlias

from lxml import etree

Element: TypeAlias = etree._Element


def add(parent: Element, tag: str, /, **attributes: str | float) -> Element:
    return etree.SubElement(parent, tag, {name: _text(value) for name, value in attributes.items()})


def serialise(root: Element) -> bytes:
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


def _text(value: str | float) -> str:
    if isinstance(value, str):
        return value
    # Cubic coefficients are tiny, so they need more places than lengths and angles do.
    places = 12 if abs(value) < 0.01 else 8
    # Adding zero turns -0.0 into 0.0.
    return f"{round(value, places) + 0.0:.{places}f}".rstrip("0").rstrip(".")
