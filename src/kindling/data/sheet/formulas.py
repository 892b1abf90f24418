"""Formulas in an XLSX file that have no stored result, because a program wrote them and nothing calculated them."""

import io
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

RECALCULATE_ADVICE = "Open the workbook in Excel or LibreOffice, recalculate it and save it again."


def find_uncached_formulas(path: Path, title: str) -> list[tuple[int, int]]:
    """The 0-based row and column of each such cell in the sheet `title`. Other formats always store results."""
    if path.suffix.lower() not in (".xlsx", ".xlsm") or not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return []
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        content = archive.read(_find_sheet_entry(archive, workbook, title))
    if not re.search(rb"<(\w+:)?f[ >/]", content):
        return []

    results = _read_formula_results(content)
    # XlsxWriter stores 0 for every formula, and asks for a calculation when the file is opened.
    recalculates = workbook.find("{*}calcPr[@fullCalcOnLoad]") is not None
    if recalculates and set(results.values()) == {"0"}:
        return list(results)
    return [cell for cell, result in results.items() if result is None]


def _find_sheet_entry(archive: zipfile.ZipFile, workbook: ElementTree.Element, title: str) -> str:
    sheet = next(sheet for sheet in workbook.iterfind(".//{*}sheet") if sheet.get("name") == title)
    relation_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(relation.attrib["Target"] for relation in relations if relation.get("Id") == relation_id)
    return target.removeprefix("/") if target.startswith(("/", "xl/")) else f"xl/{target}"


def _read_formula_results(content: bytes) -> dict[tuple[int, int], str | None]:
    """The stored result of each formula cell, or None. An empty string is a result."""
    results: dict[tuple[int, int], str | None] = {}
    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(content)):
        if element.tag.rpartition("}")[2] != "row":
            continue
        row, column = int(element.get("r", row + 2)) - 1, -1
        for cell in element:
            column = _parse_column_index(cell.attrib["r"]) if "r" in cell.attrib else column + 1
            if cell.find("{*}f") is not None:
                result = cell.findtext("{*}v")
                results[row, column] = result if result or cell.get("t") == "str" else None
        element.clear()
    return results


def _parse_column_index(reference: str) -> int:
    """The 0-based column of a reference such as AB12."""
    letters = reference.rstrip("0123456789").upper()
    return sum(26**power * (ord(letter) - ord("A") + 1) for power, letter in enumerate(reversed(letters))) - 1
