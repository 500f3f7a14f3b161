"""ONNX models with next to no arithmetic, which measure what a node and a loop trip cost."""

from pathlib import Path

import onnx.parser

CHAIN_NODES = 1000
LOOP_TRIPS = 10000
LINKS = ("Mul({}, scale)", "Add({}, start)", "Abs({})", "Sub({}, shift)")


def write_graph(nodes: str, path: Path) -> None:
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        tiny (float[4] start) => (float[4] end) <float scale = {{0.9999}}, float shift = {{0.001}}> {{
            {nodes}
        }}""")
    path.write_bytes(model.SerializeToString())


def write_chain(path: Path) -> None:
    names = ["start", *(f"link{index}" for index in range(1, CHAIN_NODES)), "end"]
    nodes = (
        f"{names[index + 1]} = {LINKS[index % len(LINKS)].format(names[index])}"
        for index in range(CHAIN_NODES)
    )
    write_graph("\n".join(nodes), path)


def write_loop(path: Path) -> None:
    nodes = f"""
        trips = Constant<value = int64 {{{LOOP_TRIPS}}}>()
        always = Constant<value = bool {{1}}>()
        end = Loop(trips, always, start) <
            body = step (int64 trip, bool goes, float[4] state) => (bool goes_on, float[4] next) {{
                goes_on = Identity(goes)
                scaled = Mul(state, scale)
                next = Add(scaled, shift)
            }}
        >"""
    write_graph(nodes, path)
