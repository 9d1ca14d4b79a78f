"""Recover a signal from a blurred, noisy copy, with alpha chosen in three ways; save deblur.png."""

import matplotlib.pyplot as plt
import numpy as np

import fastlr

N, BLUR, NOISE = 200, 0.03, 0.01
PEAKS = [(1.0, 0.3, 0.05), (0.7, 0.45, 0.04), (0.5, 0.75, 0.1)]  # height, position and width

position = np.linspace(0, 1, N)
signal = sum(height * np.exp(-(((position - at) / width) ** 2)) for height, at, width in PEAKS)
blur = np.exp(-0.5 * ((position[:, None] - position) / BLUR) ** 2)
blur /= blur.sum(axis=1, keepdims=True)
observed = blur @ signal + NOISE * np.random.default_rng(0).standard_normal(N)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
left.plot(position, observed, ".", markersize=4, label="blurred, with noise")
print(f"blurred data: error {np.std(observed - signal):.4f}")

for criterion in ("gcv", "lcurve", "discrepancy"):
    model = fastlr.TikhonovCV(
        R=fastlr.difference_matrix(N, order=2),
        criterion=criterion,
        noise_std=NOISE if criterion == "discrepancy" else None,
        fit_intercept=False,
    ).fit(blur, observed)
    right.plot(position, model.coef_, label=f"{criterion}, alpha = {model.alpha_:.2g}")
    print(
        f"{criterion}: alpha {model.alpha_:.3g}, {model.effective_dof_:.1f} degrees of freedom, "
        f"error {np.std(model.coef_ - signal):.4f}"
    )

for axes, title in ((left, "Observed"), (right, "Recovered")):
    axes.plot(position, signal, "k--", linewidth=1, label="true signal")
    axes.set(title=title, xlabel="position")
    axes.legend()
figure.savefig("deblur.png", dpi=120)
