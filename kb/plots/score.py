"""The figure of `kb score`: the best models' profiles, and all the scores by rank."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kb.plots import new_figure
from kb.tasks.score import Profile, Ranking

_SHOWN = 5
_WINDOW = 5


def plot_ranking(ranking: Ranking) -> Figure:
    models = ranking.models
    figure, panels = new_figure(1 + (len(models) > 1), panel=(9, 3.2))
    for rank, model in enumerate(models[:_SHOWN], start=1):
        assert model.profile is not None
        name = Path(model.file).name.replace("$", r"\$") + (
            f", model {model.model}" if model.model > 1 else ""
        )
        panels[0].plot(*_smoothed(model.profile), lw=1.8 if rank == 1 else 1.0, label=f"{rank}. {name}")
    panels[0].axhline(0, color="0.7", lw=0.8)
    panels[0].set(xlabel="residue (chains end to end)", ylabel=f"score, mean of {_WINDOW} residues")
    panels[0].legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    if len(models) > 1:
        ranks, scores = np.arange(1, len(models) + 1), np.array([model.score for model in models])
        flagged = np.array([bool(model.flags) for model in models])
        panels[1].plot(ranks[~flagged], scores[~flagged], "o", markersize=4)
        if flagged.any():
            panels[1].plot(ranks[flagged], scores[flagged], "x", color="C3", label="incomplete or different")
            panels[1].legend(frameon=False)
        panels[1].set(xlabel="rank", ylabel="score")
        panels[1].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _smoothed(profile: Profile) -> tuple[np.ndarray, np.ndarray]:
    """Places and running means, with NaN at each gap and between chains so that the line breaks there."""
    steps = np.diff(profile.number)
    new_chain = (profile.chain[1:] != profile.chain[:-1]) | (steps < 0)
    steps = np.where(new_chain, _WINDOW, np.maximum(steps, 1))
    places = profile.number[0] + np.append(0, np.cumsum(steps))
    first, last = np.searchsorted(places, [places - _WINDOW // 2, places + _WINDOW // 2 + 1])
    sums = np.append(0, np.cumsum(profile.score))
    gaps = np.flatnonzero(steps > 1) + 1
    means = (sums[last] - sums[first]) / (last - first)
    return np.insert(places.astype(float), gaps, np.nan), np.insert(means, gaps, np.nan)
