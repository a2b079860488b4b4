"""The first layer of every site network: fitted scaling, and the parts of a site vector."""

import numpy as np
import torch
from torch import Tensor, nn

from agent.features.frames import STATISTICS
from agent.features.site import STEP_WIDTH, SiteLayout
from firmware_bridge.samples import Floats

_SMALLEST_SPREAD = 1e-2
_TRAINING_NOISE = 0.3


class Scaling(nn.Module):
    spectrum_mean: Tensor
    order_mean: Tensor
    step_mean: Tensor
    step_gain: Tensor

    def __init__(self, layout: SiteLayout, vectors: Floats) -> None:
        super().__init__()
        self.layout = layout
        spectra, orders, steps = self.parts(torch.from_numpy(vectors[:: 1 + len(vectors) // 4000]))
        self.register_buffer("spectrum_mean", spectra.mean(0))
        self.register_buffer("order_mean", orders.mean(0))
        self.register_buffer("step_mean", steps.mean((0, 2), keepdim=True)[0])
        # One gain for a whole spectrum keeps a band that never moved from being magnified.
        self.spectrum_gain = 1 / max(float((spectra - self.spectrum_mean).std()), _SMALLEST_SPREAD)
        self.order_gain = 1 / max(float((orders - self.order_mean).std()), _SMALLEST_SPREAD)
        gain = np.ones(STEP_WIDTH, np.float32)
        spreads = steps[..., : len(STATISTICS)].std((0, 1, 2)).numpy()
        gain[: len(STATISTICS)] = 1 / np.maximum(spreads, _SMALLEST_SPREAD)
        self.register_buffer("step_gain", torch.from_numpy(gain))

    def parts(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        layout = self.layout
        spectra, orders, steps = vectors.reshape(-1, layout.channels, layout.channel_width).split(
            [2 * layout.bands, 2 * layout.order_cells, layout.steps * STEP_WIDTH], dim=2
        )
        return spectra, orders, steps.reshape(-1, layout.channels, layout.steps, STEP_WIDTH)

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Spectra and orders are (rows, channels, values); steps have a third axis for time."""
        spectra, orders, steps = self.parts(vectors)
        spectra = (spectra - self.spectrum_mean) * self.spectrum_gain
        orders = (orders - self.order_mean) * self.order_gain
        if self.training:
            spectra = spectra + _TRAINING_NOISE * torch.randn_like(spectra)
            orders = orders + _TRAINING_NOISE * torch.randn_like(orders)
        return spectra, orders, (steps - self.step_mean) * self.step_gain
