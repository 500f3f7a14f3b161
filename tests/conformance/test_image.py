"""Resizing, cropping, patches and non-maximum suppression."""

import itertools

import numpy as np


def test_resizing(shaped_cases):
    cases = shaped_cases
    ops = ["ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic"]
    placements = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    # From 26 to 22, a position that is whole in exact arithmetic is not so in float32.
    for op, placement, size in itertools.product(ops, placements, [[22, 13], [1, 41], [7, 3]]):
        cases.op(op, images=cases.floats(2, 26, 6, 3), size=size, **placement)
    for op in ops:
        cases.op(op, images=cases.integers(1, 3, 1, 2, low=0, dtype=np.uint8), size=np.int32([5, 2]))
    cases.check()


def test_cropping(shaped_cases):
    cases = shaped_cases
    boxes = np.float32([[0, 0, 1, 1], [0.9, 0.8, 0.1, 0.3], [-0.3, 0.2, 0.6, 1.4]])
    for method, size, count in itertools.product(["bilinear", "nearest"], [[4, 5], [1, 2]], [3, 0]):
        crops = {"boxes": boxes[:count], "box_ind": np.int32([1, 0, 1])[:count], "crop_size": size}
        cases.op(
            "CropAndResize", image=cases.floats(2, 7, 9, 3), **crops, method=method, extrapolation_value=7.0
        )
    cases.check()


def test_a_crop_from_a_missing_image_is_refused(cases):
    crops = {"boxes": cases.floats(1, 4), "box_ind": np.int32([2]), "crop_size": [2, 2]}
    assert "image 2" in cases.error(cases.build("CropAndResize", image=cases.floats(2, 3, 3, 1), **crops))


def test_patches(shaped_cases):
    cases = shaped_cases
    for padding in ["SAME", "VALID"]:
        for rates in [[1, 1, 1, 1], [1, 2, 3, 1]]:
            window = {"ksizes": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "rates": rates, "padding": padding}
            cases.op("ExtractImagePatches", images=cases.integers(2, 8, 7, 3), **window)
        window = {"ksizes": [1, 2, 3, 2, 1], "strides": [1, 1, 2, 2, 1], "padding": padding}
        cases.op("ExtractVolumePatches", input=cases.floats(1, 3, 5, 4, 2), **window)
    cases.check()


def test_non_maximum_suppression(shaped_cases):
    cases = shaped_cases
    for count, most in [(60, 50), (60, 4), (0, 3)]:
        # Rounded scores tie.
        boxes = {"boxes": cases.floats(count, 4), "scores": np.round(cases.floats(count), 1)}
        boxes |= {"max_output_size": most, "iou_threshold": 0.25}
        cases.op("NonMaxSuppression", **boxes)
        cases.op("NonMaxSuppressionV2", **boxes)
        boxes["score_threshold"] = 0.1
        cases.op("NonMaxSuppressionV3", **boxes)
        for is_padded in [False, True]:
            cases.op("NonMaxSuppressionV4", **boxes, pad_to_max_output_size=is_padded)
            for sigma in [0.0, 0.4]:
                cases.op(
                    "NonMaxSuppressionV5", **boxes, soft_nms_sigma=sigma, pad_to_max_output_size=is_padded
                )
    cases.check()
