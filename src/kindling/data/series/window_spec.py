"""What a window holds, and in which order. A window is one row of inputs, from which one forecast is made."""

from dataclasses import dataclass, field
from typing import Any

from kindling.data.series.columns import Columns
from kindling.data.series.frequency import Frequency
from kindling.data.series.timestamps import DAY

CYCLES = {"hour": 24, "weekday": 7, "month": 12}  # calendar inputs that are categories, with their levels
CALENDAR = (*CYCLES, "year", "last_year")
HARMONICS = 52  # of the calendar input "year". They are enough to single out a holiday.
CONTEXT = 2048  # past steps that a pretrained forecaster reads
FURTHEST_ANCHOR = 5.0  # in units. Further away, its distance says nothing about the next steps.
LARGEST_EFFECT = 20.0  # in units
RESPONSE_STEPS = 1000  # The target's slope on a driver is taken over this many steps before the origin.
LONG_SEASON = 24  # In a very regular series, the changes over such a season are too small to see among the lags.
HOLIDAYS = ["public holiday", "public holiday on a workday"]
BLANK_CHANNEL = "{} is blank"  # 1 where the known number's cell is blank, and else 0
FILL_CHANNEL = "{} where blank"  # the scaled, forward-filled number where its cell is blank, and else 0


@dataclass(frozen=True)
class FeatureGroup:
    """Neighbouring inputs. If they follow a column through time, they hold `past` steps and then the future ones."""

    name: str
    kind: str
    start: int
    size: int
    past: int = 0

    @property
    def stop(self) -> int:
        return self.start + self.size


@dataclass(kw_only=True)
class WindowSpec(Columns):
    """Plain data, so that a checkpoint can hold it. With its defaults, a window holds lags and a calendar alone."""

    frequency: dict[str, Any]
    lags: int
    horizon: int
    calendar: list[str]
    history: int  # the known steps that a forecast needs. If it is below `lags`, windows are padded.
    fill_back: int  # A short gap takes the value this many steps before it.
    holidays: str | None = None
    dated_weekends: bool = False  # A holiday's weekend is that of its date. Formats 1 and 2 use one for all years.
    # Known columns in which a blank is a value, with the number that replaces it. None is forward filling.
    blank_fills: dict[str, float | None] = field(default_factory=dict)
    # Known channels that force the target to zero when nonzero (True) or zero (False). None disables closures.
    closures: dict[str, bool] | None = None
    relative_band: list[float] = field(default_factory=list)  # per step ahead, a short history's least half-width
    never_negative: bool = False  # Then a series that has not been negative is not forecast to be.
    has_shortcut: bool = False  # Networks only correct a linear forecast.
    forecasts_mean: bool = False  # The loss asks for the expected value, and not for the median.
    pretrained: str | None = None  # whether a pretrained forecaster reads the history: "alone", or in a "blend"
    anchor: float | None = None  # an input that shows where this fixed value lies in the window's own terms

    # A window shows the target as (value - level) / unit.
    least_unit: float  # It is added to each window's amplitude. If it is 0, the level is `offset` and the unit 1.
    offset: float = 0.0

    # It shows another column as (value - centre) / spread, after dividing a relative one by its past mean.
    scaling: dict[str, list[float]] = field(default_factory=dict)
    events: list[str] = field(default_factory=list)  # known channels of 0 or 1, whose effect a year before is shown
    relative: list[str] = field(default_factory=list)
    drivers: list[str] = field(default_factory=list)  # known numbers that move all the time, such as a temperature
    spiky: bool = False  # The shortcut clips its inputs, so that a spike is not carried into the next forecasts.

    @property
    def season(self) -> int:
        return Frequency(**self.frequency).season

    @property
    def year(self) -> int:
        """The steps in 52 weeks, which lead back to the same weekday."""
        frequency = Frequency(**self.frequency)
        if frequency.open:
            return 52 * len(frequency.open)
        return round(364 * DAY / frequency.length)

    @property
    def many(self) -> bool:
        return bool(self.id) or self.wide

    @property
    def steady_unit(self) -> bool:
        """Whether the amplitude is measured from the window's mean, and not from its last value.

        The effect of a known column is learned in units, so those should not jump from one window to the next.
        """
        return bool(self.many or self.known or self.holidays)

    @property
    def adapts(self) -> bool:
        """Whether intervals follow the latest errors. A pretrained forecaster sees to that itself, and is slow."""
        return self.pretrained is None

    @property
    def known_channels(self) -> list[str]:
        holidays = HOLIDAYS if self.holidays else []
        return [*self.channels(self.known), *self.blank_channels, *self.fill_channels, *holidays]

    @property
    def blank_channels(self) -> dict[str, str]:
        """Each `BLANK_CHANNEL` with its column. A category needs none, as its blanks match no level."""
        return {BLANK_CHANNEL.format(name): name for name in self.blank_fills if name not in self.levels}

    @property
    def fill_channels(self) -> dict[str, str]:
        """Each `FILL_CHANNEL` with its column. With it, a linear model can cancel forward filling or keep it."""
        names = [name for name in self.blank_channels.values() if self.blank_fills[name] is None]
        return {FILL_CHANNEL.format(name): name for name in names}

    @property
    def known_lags(self) -> int:
        """The past of a known column only has to show what was usual, so it is shorter than the target's."""
        seasons = max(1, 28 // self.season)
        return min(self.lags, seasons * self.season)

    @property
    def usual_span(self) -> int:
        """The past steps whose mean a relative column is divided by. They span four weeks, if steps are short."""
        return 28 * self.season if 0 < Frequency(**self.frequency).seconds < DAY else self.known_lags

    @property
    def category_levels(self) -> list[int]:
        """How many levels each of the last inputs has. They are category codes, and all others are numbers."""
        cycles = [CYCLES[name] for name in self.calendar if name in CYCLES]
        return cycles + [len(self.levels[name]) for name in self.attributes if name in self.levels]

    def blocks(self) -> list[FeatureGroup]:
        blocks: list[FeatureGroup] = []

        def add(name: str, kind: str, size: int, past: int = 0) -> None:
            blocks.append(FeatureGroup(name, kind, blocks[-1].stop if blocks else 0, size, past))

        add("value" if self.wide else self.values[0], "target", self.lags, self.lags)
        for name in self.channels(self.features):
            add(name, "feature", self.lags, self.lags)
        if self.many and self.has_shortcut and LONG_SEASON <= self.season < self.lags:
            past = min(2 * self.season, self.lags - self.season)
            add("changes over a season", "changes", past + 1, past)
        if "last_year" in self.calendar:
            add("a year before", "last_year", self.season + 1 + self.horizon, self.season + 1)
        for name in self.known_channels:
            add(name, "known", self.known_lags + self.horizon, self.known_lags)
        for name in self.drivers:
            add(name, "response", self.known_lags + self.horizon, self.known_lags)
        for name in self.events:
            add(name, "effect", self.horizon)
        if self.anchor is not None:
            add("level", "anchor", 1)
        if self.many:
            add("length of the history", "padding", 1)
        for name in self.attributes:
            if name not in self.levels:
                add(name, "attribute", 1)
        if "year" in self.calendar:
            add("day of year", "year", 2 * HARMONICS)
        for name in self.calendar:
            if name in CYCLES:
                add(name, name, 1)
        for name in self.attributes:
            if name in self.levels:
                add(name, "attribute", 1)
        return blocks

    @property
    def width(self) -> int:
        return self.blocks()[-1].stop

    @property
    def history_shape(self) -> list[int]:
        """Of what a pretrained forecaster reads for one sample."""
        return [1 + len(self.channels(self.features)) + len(self.known_channels), CONTEXT + self.horizon]

    def in_words(self) -> str:
        parts = [f"{self.lags} lags of " + " and ".join([self.blocks()[0].name, *self.features])]
        if self.pretrained == "alone":
            parts = [f"up to {CONTEXT:,} past values of " + " and ".join([self.blocks()[0].name, *self.features])]
        parts += [f"{name} (known ahead)" for name in self.known]
        if self.holidays:
            parts.append(f"holidays of {self.holidays}")
        if self.pretrained == "alone":
            return ", ".join(parts)
        calendar_titles = {"year": "day of year", "last_year": "the values of a year before"}
        parts += [calendar_titles.get(name, name) for name in self.calendar]
        return ", ".join(parts + self.attributes)
