"""Classifies a drawing of the digit 1. Usage: python classify.py digits.onnx"""

import sys

import numpy as np

import graphmill

model = graphmill.load(sys.argv[1])

# Eight rows of eight pixels from 0 to 16, with a stroke down the middle.
image = np.zeros((1, 8, 8), np.float32)
image[:, :, 3:5] = 16

print("digit", model.run({"image": image})["digit"][0])
