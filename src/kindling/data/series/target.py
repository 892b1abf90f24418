"""The next steps of a series, with an interval around each."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from kindling.core.batch import Batch
from kindling.core.member import Member
from kindling.core.target import Context, Predictions, Total, Validation, compute_sample_losses
from kindling.data.series.intervals import compute_conformal_widths, compute_coverage
from kindling.data.series.networks.linear_forecast import LinearForecast
from kindling.targets.regression import RegressionTarget

# Learned bounds fit the training errors, so validation may stretch them by one of these factors.
STRETCHES = 2 ** np.arange(-2, 3.01, 1 / 16)
NOTABLY = 1.25  # One series' interval is narrowed only if it was this much too wide in the test period.


@dataclass(frozen=True, kw_only=True)
class ForecastTarget(RegressionTarget):
    """Networks predict (value - level) / unit for each step ahead.

    The context holds each window's `level` and `unit`, its `origin` in time, the `floor` below which its series never
    was, the steps that are `closed` and so zero, the `weight` of its errors in the loss, and the `scale` that MASE
    divides them by. With `mixed_loss`, it also says whether the window is `intermittent`.
    """

    horizon: int
    coverage: float | None = None  # the share of true values that the interval should hold
    quantiles: bool = False  # Networks also predict the distances to the lower bounds, and then to the upper ones.
    # Per step ahead, it multiplies those distances, or stands for them.
    band: list[float] = field(default_factory=list)
    counts: bool = False  # The values are small whole numbers, and so are the bounds.
    rounded: bool = False  # So are the forecasts.
    partner_share: float = 0.5  # of the pretrained forecaster, in a blend
    many: bool = False  # There are several series, whose errors are not in the same units.
    mixed_loss: bool = False  # Intermittent windows are trained on squared errors, whatever the loss of the others.

    default_loss: ClassVar[str] = "mae"
    metric_names: ClassVar[tuple[str, ...]] = ("mae", "mase", "mse", "rmse", "r2")
    figures: ClassVar[tuple[str, ...]] = ("curve",)
    comparable_losses: ClassVar[bool] = False  # A window's unit depends on its length.

    @property
    def outputs(self) -> int:
        return 3 * self.horizon if self.quantiles else self.horizon

    def get_default_metric(self, loss: Any, targets: np.ndarray, own: list[str]) -> str:
        if loss not in (nn.L1Loss, nn.HuberLoss, nn.SmoothL1Loss):
            return "rmse"
        return "mase" if self.many else "mae"

    def encode(self, targets: np.ndarray, context: Context) -> Tensor:
        """Per sample: the `horizon` values, then with `mixed_loss` a 1 if it is intermittent, and last its weight."""
        scaled = (targets - context["level"]) / context["unit"]
        flags = [context["intermittent"]] if self.mixed_loss else []
        return torch.from_numpy(np.concatenate([scaled, *flags, context["weight"]], axis=-1, dtype=np.float32))

    def split_weights(self, encoded: Tensor) -> list[Tensor]:
        values, flags, weights = (part.contiguous() for part in encoded.tensor_split([self.horizon, -1], dim=1))
        return [values, weights, flags] if self.mixed_loss else [values, weights]

    def initialize_member(self, member: Member, targets: Tensor) -> None:
        known = ~targets[:, : self.horizon].isnan()
        weights = targets[:, -1:].expand(-1, self.horizon)[known]
        values = targets[:, : self.horizon][known]
        center = (values * weights**2).sum() / (weights**2).sum()
        spread = ((values - center) * weights).square().mean().sqrt()
        member.spread.fill_(spread if spread > 0 else 1)
        member.center[:, : self.horizon] = center
        if self.quantiles and self.coverage:
            lower, upper = np.quantile(values, [(1 - self.coverage) / 2, (1 + self.coverage) / 2])
            member.center[:, self.horizon : -self.horizon] = lower
            member.center[:, -self.horizon :] = upper

    def compute_losses(self, loss: Any, outputs: Tensor, batch: Batch, member: Member) -> Tensor:
        if not (self.quantiles and self.coverage):
            return self.compute_validation_losses(loss, outputs, batch, member)
        forecasts, bounds = outputs.split([self.horizon, 2 * self.horizon], dim=-1)
        assert batch.weights is not None
        with torch.no_grad():  # The pinball loss is each bound's error times a slope that follows from its sign.
            errors = (batch.targets - member.center[..., :1]) / member.spread[..., :1] - forecasts
            aims = torch.cat([errors, errors], dim=-1) - (member.center / member.spread)[..., self.horizon :]
            tail = (1 - self.coverage) / 2
            levels = torch.linspace(tail, 1 - tail, 2, device=aims.device).repeat_interleave(self.horizon)
            slopes = (levels * (aims >= bounds) + (levels - 1) * (aims < bounds)) * batch.weights / self.horizon
        pinball = (slopes * (aims.nan_to_num() - bounds)).sum(dim=-1)  # An unknown target has no slope.
        return self.compute_validation_losses(loss, forecasts, batch, member) + pinball

    def compute_validation_losses(self, loss: Any, outputs: Tensor, batch: Batch, member: Member) -> Tensor:
        """The loss of the forecasts alone, without their bounds."""
        assert batch.weights is not None
        forecasts = outputs[..., : self.horizon]
        values = (batch.targets - member.center[..., :1]) / member.spread[..., :1]
        if self.horizon > 1:  # A step without a value counts as predicted exactly, so it adds no gradient.
            values = torch.where(values.isnan(), forecasts.detach(), values)
        forecasts, values = forecasts * batch.weights, values * batch.weights
        losses = compute_sample_losses(loss, forecasts, values)
        if batch.flags is None:
            return losses
        return torch.where(batch.flags[:, 0] > 0, (forecasts - values).square().mean(dim=-1) / 2, losses)

    def calibrate(self, validations: list[Validation], *, metric: str, temperature_scaling: bool) -> Self:
        outputs, targets, context = self._average(validations)
        return self._for_metric(metric, targets)._fit_band(outputs, targets, context)

    def calibrate_blend(self, validations: list[Validation], partner: Tensor, *, metric: str) -> Self:
        """The partner's share starts at 1/3 for many series, and at 1 for a single one, whose history may be short."""
        outputs, targets, context = self._average(validations)

        def losses(share: float) -> np.ndarray:
            errors = np.abs(self.decode(outputs.lerp(partner.double(), share).numpy(), context).predicted - targets)
            errors = errors / context["scale"] if metric == "mase" else errors if metric == "mae" else errors**2
            return np.nansum(errors, axis=1)

        start = 1 / 3 if self.many else 1.0
        best = min(np.linspace(0, 1, 21), key=lambda share: losses(share).sum())
        share = float(start + (best - start) * estimate_confidence(losses(start) - losses(best), self.horizon))
        blended = replace(self._for_metric(metric, targets), partner_share=share)
        return blended._fit_band(blended.blend(outputs, partner.double()), targets, context)

    def recalibrate(self, targets: np.ndarray, predictions: Predictions) -> Self:
        """If a series changed in the validation period, its errors there were larger than a later model's will be."""
        if predictions.lower is None or predictions.upper is None:
            return self
        middle = predictions.predicted
        is_closed = (predictions.lower == predictions.upper) & (targets == 0)
        if not (self.counts or is_closed.all()):  # Rounded bounds can also coincide at a step that is not closed.
            targets = np.where(is_closed, np.nan, targets)
        for factor in np.arange(0.1, 1 if self.many else 1 / NOTABLY, 0.03):
            lower, upper = (middle + factor * (bound - middle) for bound in (predictions.lower, predictions.upper))
            if compute_coverage(targets, Predictions(middle, lower=lower, upper=upper)) >= self._wanted(targets):
                least = 0.0 if self.many or not self.quantiles else 1.0
                return replace(self, band=[max(least, float(factor) * width) for width in self.band])
        return self

    def copy_calibration(self, calibrated: Member, member: Member) -> None:
        if isinstance(calibrated.shortcut, LinearForecast) and isinstance(member.shortcut, LinearForecast):
            member.shortcut.residual_scale.copy_(calibrated.shortcut.residual_scale)

    def blend(self, outputs: Tensor, partner: Tensor) -> Tensor:
        return outputs.lerp(partner, self.partner_share)

    def _average(self, validations: list[Validation]) -> tuple[Tensor, np.ndarray, Context]:
        """The members of a series share their validation period, so their average can be scored on it."""
        outputs = torch.stack(
            [self.activate(validation.outputs, validation.member) for validation in validations]
        ).mean(dim=0)
        targets, context = validations[0].targets, validations[0].context
        return outputs.double(), mask_later_targets(targets, context["origin"]), context

    def _for_metric(self, metric: str, targets: np.ndarray) -> Self:
        """The median of a count is a whole number, which matters where it is often zero."""
        often_zero = np.mean(targets[~np.isnan(targets)] == 0) > 1 / 3
        return replace(
            self, rounded=bool(self.counts and often_zero and not self.mixed_loss and metric in ("mae", "mase"))
        )

    def _wanted(self, targets: np.ndarray) -> float:
        """As in conformal prediction, few values have to be held more often for the same promise."""
        return min(1, (self.coverage or 0) * (1 + 1 / len(targets)))

    def _fit_band(self, outputs: Tensor, targets: np.ndarray, context: Context) -> Self:
        """A copy whose interval holds the wanted share of these targets."""
        if not self.coverage:
            return self
        if not np.isnan(open_targets := np.where(context["closed"], np.nan, targets)).all():
            targets = open_targets  # Closed steps are always covered, which would narrow the other intervals.
        if not self.quantiles:
            errors = (self.decode(outputs.numpy(), context).predicted - targets) / context["unit"]
            return replace(self, band=compute_conformal_widths(errors, self.coverage))
        # One series may just have had a calm period, which is no reason to narrow its interval.
        for stretch in STRETCHES[(0 if self.many else 1) <= STRETCHES]:
            stretched = replace(self, band=[float(stretch)] * self.horizon)
            if compute_coverage(targets, stretched.decode(outputs.numpy(), context)) >= self._wanted(targets):
                break
        return stretched

    def decode(self, outputs: np.ndarray, context: Context) -> Predictions:
        return zero_closed_steps(self._decode_open(outputs, context), context["closed"])

    def _decode_open(self, outputs: np.ndarray, context: Context) -> Predictions:
        forecast = context["level"] + context["unit"] * outputs[:, : self.horizon]
        predicted = np.maximum(forecast.round() + 0 if self.rounded else forecast, context["floor"])
        if not self.band:
            return Predictions(predicted)
        below, above = np.split(outputs[:, self.horizon :], 2, axis=1) if self.quantiles else (-1, 1)
        width = np.array(self.band) * context["unit"]
        lower, upper = forecast + width * below, forecast + width * above
        if self.counts:
            lower, upper = lower.round(), upper.round()
        return Predictions(predicted, lower=lower.clip(context["floor"], predicted), upper=np.maximum(upper, predicted))

    def describe(self) -> dict[str, Any]:
        rule = "Per step ahead, predicted = level + unit * output. With a band, the interval is that ± unit * band."
        if self.quantiles:
            rule = (
                "The output has three parts, each with one value per step ahead. predicted = level + unit * first, "
                "lower = predicted + unit * band * second, and upper = predicted + unit * band * third."
            )
        if self.counts:
            rule += f" Round {'all' if self.rounded else 'the bounds'} to whole numbers."
        return {"horizon": self.horizon, "band": self.band, "rule": f"{rule} Keep predicted between the bounds."}

    def compute_metrics(
        self, targets: np.ndarray, predictions: Predictions, context: Context, total: Total
    ) -> dict[str, np.ndarray]:
        scaled = np.abs(predictions.predicted - targets) / context["scale"]
        mase = total(np.nansum(scaled, axis=1)) / total((~np.isnan(scaled)).sum(axis=1))
        return super().compute_metrics(targets, predictions, context, total) | {"mase": mase}

    def compute_residuals(self, targets: np.ndarray, predictions: Predictions, context: Context) -> np.ndarray:
        return np.nan_to_num((predictions.predicted - targets) / (context["scale"] if self.many else 1))

    def get_details(self, targets: np.ndarray, predictions: Predictions) -> tuple[dict[str, Any], list[str]]:
        if predictions.lower is None:
            return {}, []
        share = compute_coverage(targets, predictions)
        return {"coverage": share}, [f"The {self.coverage:.0%} forecast interval held {share:.0%} of the test values."]


def zero_closed_steps(predictions: Predictions, closed: np.ndarray) -> Predictions:
    """Set the forecast and its bounds to zero where `closed` [samples, horizon] is true."""
    arrays = {name: values for name, values in vars(predictions).items() if values is not None}
    return Predictions(**{name: np.where(closed, 0, values) for name, values in arrays.items()})


def estimate_confidence(gains: np.ndarray, horizon: int) -> float:
    """How far to believe in a gain that each of some forecasts had: 0 up to one standard error, and 1 from three."""
    cases = len(gains) / max(1, horizon / 2)  # Forecasts overlap.
    return float(np.clip((gains.mean() / (gains.std() + 1e-30) * np.sqrt(cases) - 1) / 2, 0, 1))


def mask_later_targets(targets: np.ndarray, origins: np.ndarray, last: int | None = None) -> np.ndarray:
    """Blank the targets after the step `last`, by default the last origin. They belong to the period that follows."""
    steps = origins + np.arange(targets.shape[1])
    return np.where(steps <= (origins.max() if last is None else last), targets, np.nan)
