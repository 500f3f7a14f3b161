"""Trains a small convolutional network on handwritten digits, and writes the files beside this script.

digits.onnx  takes `image`, float32 [batch, 8, 8] with ink from 0 to 16; gives `digit` and `probabilities`
sample.npy   one image that training did not see
sample.txt   a picture of that image

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning
Repository, CC BY 4.0), in the copy that scikit-learn bundles. The script needs the packages in
bench/requirements.txt.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).parent
HELD_OUT = 360
EPOCHS = 20
BATCH = 32
MOST_INK = 16
SHADES = " .:*#"


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(32 * 2 * 2, 10)),
        )

    def logits(self, image: torch.Tensor) -> torch.Tensor:
        return self.layers(image.unsqueeze(1) / MOST_INK)

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        logits = self.logits(image)
        return logits.argmax(1), logits.softmax(1)


def train(images: torch.Tensor, labels: torch.Tensor) -> Classifier:
    model = Classifier()
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model.logits(images[batch]), labels[batch]).backward()
            optimiser.step()
    model.eval()
    return model


def picture(image: torch.Tensor) -> str:
    """Two characters a pixel, since a character is twice as tall as wide."""
    levels = (image / MOST_INK * (len(SHADES) - 1)).round().int().tolist()
    return "".join("".join(SHADES[level] * 2 for level in row).rstrip() + "\n" for row in levels)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32)
    labels = torch.tensor(digits.target)
    model = train(images[:-HELD_OUT], labels[:-HELD_OUT])

    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    correct = int((model(images)[0] == labels).sum())
    print(f"{correct} of {HELD_OUT} held-out digits are right; the sample is a {int(labels[0])}")

    sample = images[:1]
    np.save(FOLDER / "sample.npy", sample.numpy())
    (FOLDER / "sample.txt").write_text(picture(sample[0]))
    torch.onnx.export(
        model,
        (sample,),
        FOLDER / "digits.onnx",
        input_names=["image"],
        output_names=["digit", "probabilities"],
        dynamic_axes={name: {0: "batch"} for name in ["image", "digit", "probabilities"]},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
