from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "examples/training"


def test_the_network_learns_to_read_digits_that_it_has_not_seen(graphmill):
    report = graphmill.json(
        *("train", FOLDER / "graph.pb", "--init", "init", "--step", "step"),
        *("--data", FOLDER / "train.npz", "--batch", "32", "--epochs", "30", "--shuffle", "1"),
        *("--logdir", "logs", "--save-checkpoint", "out/digits"),
        *("--inputs", FOLDER / "test.npz", "--fetch", "accuracy"),
    )
    assert (report["steps"], report["stopped_by"]) == (45 * 30, "end_of_data")
    [accuracy] = report["outputs"][0]["values"]
    assert accuracy > 0.88

    restored = graphmill.json(
        *("run", FOLDER / "graph.pb", "--checkpoint", "out/digits"),
        *("--inputs", FOLDER / "test.npz", "--fetch", "accuracy"),
    )
    assert restored["outputs"][0]["values"] == [accuracy]
