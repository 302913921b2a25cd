"""The classic filters, one pixel at a time, in float64."""

from itertools import product

import numpy as np


def around(radius):
    return list(product(range(-radius, radius + 1), repeat=2))


def nonlocal_means(image, scale, log_likelihood, gamma, patch_radius, search_radius, mu_1):
    """Equations 4 and 13 with preselection. `log_likelihood` takes residuals in working levels."""
    frame = 3 * patch_radius + search_radius
    raw = np.pad(image.astype(float), frame, constant_values=np.nan)
    known = ~np.isnan(raw)

    def patch(y, x):
        return np.s_[
            y - patch_radius : y + patch_radius + 1, x - patch_radius : x + patch_radius + 1
        ]

    values = raw.copy()
    for y, x in np.argwhere(~known):
        if known[patch(y, x)].any():
            values[y, x] = np.nanmean(raw[patch(y, x)])
    levels = np.maximum((values - scale.zero) / scale.unit, 0) + 0.01
    guide = np.log(levels) if gamma == 1 else levels ** (1 - gamma) / (1 - gamma)

    total, count = np.zeros(raw.shape), np.zeros(raw.shape)
    for y, x in np.argwhere(known):
        own, weights, candidates = patch(y, x), [], []
        for dy, dx in around(search_radius):
            other = patch(y + dy, x + dx)
            if (dy or dx) and known[y + dy, x + dx]:
                sums = levels[own].sum(), levels[other].sum()
                if min(sums) / max(sums) >= mu_1 * (1 - 1e-5):
                    weights.append(np.exp(log_likelihood(guide[own] - guide[other]).mean()))
                    candidates.append(values[other])
        weights.append(max([*weights, 2.0**-30]))
        total[own] += np.average([*candidates, values[own]], axis=0, weights=weights)
        count[own] += 1
    return np.where(known, total / np.maximum(count, 1), np.nan)[frame:-frame, frame:-frame]


def exponential(rate):
    return lambda residual: -rate * np.abs(residual)


def gaussian(sigma):
    return lambda residual: -(residual**2) / (2 * sigma**2)


def blocks(shape, side):
    return [
        np.s_[top : top + side, left : left + side]
        for top, left in product(range(0, shape[0], side), range(0, shape[1], side))
    ]


def entropy(levels):
    """Equation 14, over bins of 1/32."""
    _, counts = np.unique(np.floor(levels[~np.isnan(levels)] * 32), return_counts=True)
    shares = counts / counts.sum()
    return -np.sum(shares * np.log2(shares))


def fuse(estimates):
    """Equations 10 to 12."""
    weights = np.exp(-np.abs(estimates - np.mean(estimates)))
    return np.sum(weights * estimates) / weights.sum()


def cooccurrence(image, bins, radius, sigma_px):
    """`bins` holds each pixel's grey level."""
    pairs = [
        ((y, x), (y + dy, x + dx), np.exp(-(dy**2 + dx**2) / (2 * sigma_px**2)))
        for y, x in np.argwhere(~np.isnan(image))
        for dy, dx in around(radius)
        if 0 <= y + dy < image.shape[0]
        and 0 <= x + dx < image.shape[1]
        and not np.isnan(image[y + dy, x + dx])
    ]
    together = np.zeros((bins.max() + 1,) * 2)
    for p, q, nearness in pairs:
        together[bins[p], bins[q]] += nearness
    frequency = together.sum(axis=1)
    total, weights = np.zeros(image.shape), np.where(np.isnan(image), np.nan, 0.0)
    for p, q, nearness in pairs:
        weight = nearness * together[bins[p], bins[q]] / (frequency[bins[p]] * frequency[bins[q]])
        total[p] += weight * image[q]
        weights[p] += weight
    return total / weights
