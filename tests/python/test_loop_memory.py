"""A loop's memory follows the data in use. Each loop here makes far more than its memory limit."""

import pytest

import graphmill as gm

TRIPS = 3000
WIDTH = 2000
# The trip's number as a long string, and as a long vector.
VALUES = f"""
%zero = Constant() {{value=int32[]{{0}}}}
%one = Constant() {{value=int32[]{{1}}}}
%three = Constant() {{value=int32[]{{3}}}}
%width = Constant() {{value=int64[1]{{{WIDTH}}}}}
%text = NumberToString(%i) {{flag="0", width={WIDTH}}}
%row = Expand(%i, %width)
"""
ROW = f"int32[{WIDTH}]"


def text(number):
    return str(number).zfill(WIDTH)


def loop(name, state, body, test="%more = Less(%i, %n)"):
    """The two graphs of a While over %i and %state, which captures %n. The body gives %next."""
    inputs = {"i": "int32[]", "state": state, "n": "int32[]"}
    parameters = "\n".join(f"%{label} = Input() {{type={kind}}}" for label, kind in inputs.items())
    return f"""
graph @{name}_test {{
{parameters}
{test}
Output(%more)
}}
graph @{name}_body {{
{parameters}
{VALUES}
{body}
%later = Add(%i, %one)
Output(%later)
Output(%next)
}}
"""


def root(start, loop_text, result):
    constants = f"""
%nought = Constant() {{value=int32[]{{0}}}}
%unit = Constant() {{value=int32[]{{1}}}}
%few = Constant() {{value=int32[]{{3}}}}
%length = Constant() {{value=int64[1]{{{WIDTH}}}}}
%first_text = Constant() {{value=string[]{{""}}}}
%first_row = Expand(%nought, %length)"""
    return "\n".join(
        ["%n = Input() {type=int32[]}", constants, start, loop_text, result, 'Output(%y) {name="y"}\n']
    )


def structured(state, start, body, result, graphs="", test="%more = Less(%i, %n)"):
    call = "%trips, %last = While(%nought, %start, %n) {graphs=[@outer_test, @outer_body]}"
    return graphs + loop("outer", state, body, test) + root(start, call, result)


def uncounted(*case):
    return structured(*case, test="%is_over = Equal(%i, %n)\n%more = Not(%is_over)")


def framed(state, start, body, result, graphs=""):
    # A constant runs in the frame of what it waits for, so these come in from outside.
    values = "\n".join(
        f'%{inner} = Enter(%{outer}) {{frame="f", is_constant=true}}'
        for inner, outer in {
            "zero": "nought",
            "one": "unit",
            "three": "few",
            "width": "length",
            "limit": "n",
        }.items()
    )
    frame = f"""{values}
%first_i = Enter(%nought) {{frame="f"}}
%first_state = Enter(%start) {{frame="f"}}
%any_i, %side = Merge(%first_i) {{back_edge="i"}}
%any_state, %other_side = Merge(%first_state) {{back_edge="state"}}
%less = Less(%any_i, %limit)
%more = LoopCond(%less)
%end_i, %i = Switch(%any_i, %more)
%end_state, %state = Switch(%any_state, %more)
{VALUES[VALUES.index("%text") :]}
{body}
%later = Add(%i, %one)
%next_i = NextIteration(%later) {{back_edge="i"}}
%next_state = NextIteration(%next) {{back_edge="state"}}
%last = Exit(%end_state)"""
    return graphs + root(start, frame, result)


def list_of(element, flags=""):
    return f"%start = SequenceNew(%few) {{type={element}{flags}}}"


def gathered(element):
    return f"%y = SequenceGather(%last) {{type={element}}}"


def rows(*numbers):
    return [[number] * WIDTH for number in numbers]


LAST_THREE = range(TRIPS - 3, TRIPS)
IN_TURN = "%place = FloorMod(%i, %three)\n"
# The state's type, its start, the body, the result and other graphs; and the value of the result.
CASES = {
    "a string": (
        ("string[]", "%start = Identity(%first_text)", "%next = Identity(%text)", "%y = Identity(%last)"),
        text(TRIPS - 1),
    ),
    "a string from an early trip": (
        (
            "string[]",
            "%start = Identity(%first_text)",
            "%early = Equal(%i, %three)\n%next = Where(%early, %text, %state)",
            "%y = Identity(%last)",
        ),
        text(3),
    ),
    "overwritten elements": (
        ("handle[]", list_of(ROW), IN_TURN + "%next = SequenceWrite(%state, %row, %place)", gathered(ROW)),
        rows(*LAST_THREE),
    ),
    "overwritten strings": (
        (
            "handle[]",
            list_of("string[]"),
            IN_TURN + "%next = SequenceWrite(%state, %text, %place)",
            gathered("string[]"),
        ),
        [text(number) for number in LAST_THREE],
    ),
    "the first version": (
        (
            "handle[]",
            f"%empty = SequenceNew(%unit) {{type={ROW}}}\n%ones = Add(%first_row, %unit)\n"
            "%start = SequenceWrite(%empty, %ones, %nought)",
            "%next = SequenceWrite(%state, %row, %zero)",
            f"%old = After(%start, %last)\n%y = SequenceGather(%old) {{type={ROW}}}",
        ),
        rows(1),
    ),
    "a queue": (
        (
            "handle[]",
            f"%empty = SequenceNew(%nought) {{type={ROW}}}\n%single = SequencePush(%empty, %first_row)\n"
            "%start = SequencePush(%single, %first_row)",
            "%longer = SequencePush(%state, %row)\n%next = SequenceErase(%longer, %zero)",
            gathered(ROW),
        ),
        rows(TRIPS - 2, TRIPS - 1),
    ),
    "a new array on each trip": (
        (
            "handle[]",
            list_of(ROW, ", mutable=true"),
            f"%size = After(%one, %i)\n%new = SequenceNew(%size) {{type={ROW}, mutable=true}}\n"
            "%next = SequenceWrite(%new, %row, %zero)",
            gathered(ROW),
        ),
        rows(TRIPS - 1),
    ),
    "lists of strings in a list": (
        (
            "handle[]",
            list_of("handle[]"),
            IN_TURN + "%new = SequenceNew(%place) {type=string[]}\n%inner = SequencePush(%new, %text)\n"
            "%next = SequenceWrite(%state, %inner, %place)",
            "%head, %tail = SequencePop(%last) {type=handle[]}\n"
            "%rest, %y = SequencePop(%tail) {type=string[]}",
        ),
        text(TRIPS - 1),
    ),
    "an inner loop": (
        (
            "handle[]",
            list_of("string[]"),
            IN_TURN + "%count, %next = While(%place, %state, %three) {graphs=[@inner_test, @inner_body]}",
            gathered("string[]"),
            loop("inner", "handle[]", "%next = SequenceWrite(%state, %text, %i)"),
        ),
        [text(number) for number in range(3)],
    ),
}


def run(model, trips=TRIPS, memory_limit="1M", **options):
    loaded = gm.load(f"gmir 1\n{model}".encode(), memory_limit=memory_limit, **options)
    return loaded.run({"n": trips})["y"].tolist()


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("form", [structured, uncounted, framed])
@pytest.mark.parametrize("name", CASES)
def test_a_loop_frees_what_it_drops_and_keeps_the_rest(name, form, reference):
    case, expected = CASES[name]
    assert run(form(*case), reference=reference) == expected


@pytest.mark.parametrize("reference", [False, True])
def test_an_array_from_outside_keeps_the_strings_that_a_loop_gives_it(reference):
    """The loop passes the array on, so all its trips' strings stay, through several collections."""
    start = "%start = SequenceNew(%n) {type=string[], mutable=true}"
    model = structured("handle[]", start, "%next = SequenceWrite(%state, %text, %i)", gathered("string[]"))
    assert run(model, memory_limit="30M", reference=reference) == [text(number) for number in range(TRIPS)]
    with pytest.raises(gm.Error, match="memory limit"):
        run(model, reference=reference)


@pytest.mark.parametrize("reference", [False, True])
def test_a_string_outlives_the_parsed_example_that_it_lies_in(reference):
    body = r"""
%record = Constant() {value=string[]{"\n\016\n\014\n\001k\022\007\n\005\n\003abc"}}
%key = Constant() {value=string[]{"k"}}
%default = Constant() {value=string[0]{}}
%this_record = After(%record, %text)
%example = ParseExamples(%this_record)
%feature = DenseFeature(%example, %key, %default)
%early = Equal(%i, %three)
%next = Where(%early, %feature, %state)"""
    model = structured("string[]", "%start = Identity(%first_text)", body, "%y = Identity(%last)")
    assert run(model, reference=reference) == "abc"


@pytest.mark.parametrize("reference", [False, True])
def test_a_loop_frees_the_datasets_iterators_and_elements_of_its_trips(reference):
    body = """
%dataset = ListDataset(%text) {types=1, types0=string[]}
%iterator = Iterator()
%started = MakeIterator(%dataset, %iterator)
%ready = After(%iterator, %started)
%element, %ended = GetNext(%ready) {types=1, types0=string[]}
%early = Equal(%i, %three)
%next = Where(%early, %element, %state)"""
    model = structured("string[]", "%start = Identity(%first_text)", body, "%y = Identity(%last)")
    assert run(model, reference=reference) == text(3)
