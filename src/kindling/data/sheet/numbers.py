"""Numbers as people write them: 1,234.5, 1.234,5, (12), 5 %, $3, 7 kg, <1."""

import numpy as np
import pandas as pd
import pyarrow as pa

from kindling.data.sheet.readings import Readings, normalize_cell

CURRENCY = r"[a-z]{0,2}\$|[€£¥₹₩₽₺₪₫฿]|usd|eur|gbp|chf|jpy|cny|inr"
BOUND = r"[<>] ?[.,]?\d"
NUMERAL = r"\pN|(?i:inf)"  # Every number and every date contains one.
SPELLING = (
    rf"^(?P<bound>[<>]?) ?(?P<sign>[-+(]?) ?(?P<currency>{CURRENCY}|) ?(?P<inner>[-+(]?) ?"
    r"(?P<digits>inf(?:inity)?|[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?(?:e[-+]?[0-9]+)?)"
    r" ?(?P<close>[-)]?) ?(?P<unit>[^-+()0-9 .,][^-+()0-9 ]{0,11}|)(?P<end>\)?)$"
)
NEGATIVE, POSITIVE = ["-", "()"], ["", "+"]


def read_numbers(cells: pd.Series) -> Readings:
    """Read text with a decimal point (first) and with a decimal comma (second)."""
    parts = normalize_cell(cells).str.extract(SPELLING).fillna("")
    sign = parts["sign"] + parts["inner"] + parts["close"] + parts["end"]
    factor = np.select([sign.isin(NEGATIVE), sign.isin(POSITIVE)], [-1.0, 1.0], np.nan)
    # A value below a limit of detection is usually given half of that limit. A value above a limit gets the limit.
    factor *= np.select([parts["bound"] == "", sign != "", parts["bound"] == "<"], [1.0, np.nan, 0.5], 1.0)
    point, comma = _value(parts["digits"], ".", ",") * factor, _value(parts["digits"], ",", ".") * factor

    # A column has one unit. A currency sign may be left off some cells; other units only off zeros.
    unit = parts["currency"] + parts["unit"]
    counts = pd.Series(Readings(point, comma).readable).groupby(unit.to_numpy(str)).sum()
    money = counts[counts.index.str.fullmatch(CURRENCY) & (counts > 0)]
    usual = money.idxmax() if len(money) else counts.idxmax()
    fits = (unit == usual).to_numpy(bool) | ((unit == "").to_numpy(bool) & ((point == 0) | (len(money) > 0)))
    divisor = np.where(fits, 100.0 if usual == "%" else 1.0, np.nan)
    return Readings(point / divisor, comma / divisor)


def _value(digits: pd.Series, decimal: str, thousands: str) -> np.ndarray:
    gap = f"[{thousands}' ]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:,\d\d)+{gap}\d{{3}}"  # the last is Indian: 12,34,567
    valid = digits.str.fullmatch(rf"(?:inf|infinity|(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?)")
    plain = digits.where(valid).str.replace(gap, "", regex=True).str.replace(decimal, ".")
    return pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False)
