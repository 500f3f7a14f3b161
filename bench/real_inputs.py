"""Made-up pictures, print, sound and tables, with enough structure that trained models respond to them."""

from typing import Any

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float32]

SAMPLE_RATE = 16_000
PRINTED_TEXT = "invoice total amount due 2041 north street order number 5738 shipping paid thank you"


def picture(height: int, width: int, count: int = 1, seed: int = 0) -> Floats:
    """Patches of colour at every scale, with a variance near 1. The channels come first."""
    random = np.random.default_rng(seed)
    sizes = (1, 4, 16, 64, 256)
    pixels = np.zeros((count, 3, height, width), np.float32)
    for size in sizes:
        patches = random.standard_normal((count, 3, height // size + 1, width // size + 1), np.float32)
        pixels += patches[:, :, np.arange(height)[:, None] // size, np.arange(width) // size]
    return pixels / np.float32(len(sizes) ** 0.5)


def clip(frames: int, size: int, count: int = 1, seed: int = 0) -> Floats:
    """A pan across a picture, with time as the third axis."""
    scene = picture(size, size + frames, count, seed)
    return np.stack([scene[..., frame : frame + size] for frame in range(frames)], 2)


def printed(height: int, width: int, line_height: int, count: int = 1, channels: int = 3) -> Floats:
    """Lines of black words on white, from -1 to 1."""
    from PIL import Image, ImageDraw, ImageFont

    random = np.random.default_rng(0)
    font = ImageFont.load_default(line_height * 2 // 3)
    pages = [Image.new("L", (width, height), 255) for _ in range(count)]
    for page in pages:
        for top in range(line_height // 8, height, line_height):
            words = " ".join(random.choice(PRINTED_TEXT.split(), width // line_height // 3 + 1))
            ImageDraw.Draw(page).text((line_height // 4, top), words, fill=0, font=font)
    return np.repeat(np.array(pages, np.float32)[:, None] / np.float32(127.5) - 1, channels, 1)


def voice(seconds: float, count: int = 1) -> Floats:
    """Syllables of a gliding tone with its harmonics, over some noise, within -1 and 1."""
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    phase = 2 * np.pi * np.cumsum(140 + 30 * np.sin(5 * time)) / SAMPLE_RATE
    tone = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 25))
    noise = np.random.default_rng(0).normal(0, 0.02, (count, len(time)))
    sound: Floats = (0.3 * tone * np.sin(11 * time) ** 2 + noise).astype(np.float32)
    return sound


def table(rows: int) -> Floats:
    return np.random.default_rng(rows).standard_normal((rows, 20), dtype=np.float32)


def table_labels(rows: Floats) -> npt.NDArray[Any]:
    return np.asarray(np.digitize(rows[:, 0] * rows[:, 1] + rows[:, 2:].sum(1) / 4, [-0.5, 0.5]))
