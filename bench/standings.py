"""What the race of the real models comes to, and its JSON form."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

HEADS = ["Models", "Threads", "Geometric mean", "Worst", "Slower than a peer", "Above ONNX Runtime's memory"]


@dataclass(frozen=True)
class Entry:
    model: str
    is_held_out: bool
    threads: int
    # By contender. A peer that dropped out is absent.
    milliseconds: dict[str, list[float]]
    peak_bytes: dict[str, int]
    error: float

    @property
    def speed_up(self) -> float:
        """Against the faster peer, by the fastest runs."""
        best = {contender: min(times) for contender, times in self.milliseconds.items()}
        ours = best.pop("Graphmill")
        return min(best.values()) / ours


def mean(entries: list[Entry]) -> float:
    return geometric_mean(entry.speed_up for entry in entries)


def worst(entries: list[Entry]) -> Entry:
    return min(entries, key=lambda entry: entry.speed_up)


@dataclass(frozen=True)
class Standings:
    hardware: str
    peers: str
    entries: list[Entry]

    def by_threads(self) -> dict[int, list[Entry]]:
        counts = sorted({entry.threads for entry in self.entries})
        return {count: [entry for entry in self.entries if entry.threads == count] for count in counts}

    def rows(self) -> Iterator[list[str]]:
        for group, kinds in {"Tuned": [False], "Held out": [True], "All": [False, True]}.items():
            for threads, all_entries in self.by_threads().items():
                if entries := [entry for entry in all_entries if entry.is_held_out in kinds]:
                    slower = sum(entry.speed_up < 1 for entry in entries)
                    peaks = [entry.peak_bytes for entry in entries]
                    larger = sum(peak["Graphmill"] > peak["ONNX Runtime"] for peak in peaks)
                    last = f"{worst(entries).speed_up:.2f} ({worst(entries).model})"
                    figures = [str(threads), f"{mean(entries):.2f}", last, str(slower), str(larger)]
                    yield [f"{group} ({len(entries)})", *figures]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)) + "\n")

    @staticmethod
    def load(path: Path) -> "Standings":
        saved = json.loads(path.read_text())
        return Standings(saved["hardware"], saved["peers"], [Entry(**entry) for entry in saved["entries"]])
