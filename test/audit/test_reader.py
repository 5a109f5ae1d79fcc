"""The audit's text reader: its sentences, its distances, the local model, the judge and the benchmark."""

import itertools
import json
import socket

import claim_reader
import pytest

from driveagent_ros.audit.claims import Claim, Reading
from driveagent_ros.audit.reader import (
    MAX_SENTENCE_CHARACTERS,
    MAX_SENTENCES,
    MAX_TEXT_CHARACTERS,
    Reader,
    load_reader,
)
from driveagent_ros.audit.reading.sentences import split
from driveagent_ros.audit.reading.words import words_of
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.learning.data import rule_traces, tool_labels
from driveagent_ros.learning.data.samples import Gist

from support.chat_server import fails, says, serving


def there(kind, side=None, distance_m=None, colour=None):
    return Claim(kind=kind, side=side, distance_m=distance_m, colour=colour)


def no(kind, side=None, colour=None):
    return Claim(kind=kind, present=False, side=side, colour=colour)


@pytest.fixture(scope="module")
def reader():
    return load_reader()


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("driveagent_ros.agent.backends.chat_client.FIRST_PAUSE_S", 0)


def read_one(reader, sentence):
    [[reading]] = reader.read([sentence])
    return reading


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("A van is 2.5 m away. I stop!", ["A van is 2.5 m away.", "I stop!"]),
        ("Bus approx. 30 ft. ahead. Cyclists? None.", ["Bus approx. 30 ft. ahead.", "Cyclists? None."]),
        ("1. **Light**: red\n---\n* `van` ahead", ["Light: red", "van ahead"]),
        (
            "### Left camera\n- a van\n- a cone\n\nI stop.",
            ["Left camera: a van", "Left camera: a cone", "I stop."],
        ),
        ("Scene:\nRear:\nempty\nPlan:", ["Scene", "Rear: empty", "Plan"]),
        (" \n", []),
    ],
)
def test_a_text_is_split_into_sentences(text, sentences):
    assert split(text) == sentences


@pytest.mark.parametrize(
    ("text", "distances_m"),
    [
        ("12m, 7.5 meters and a 20-metre gap", [12, 7.5, 20]),
        ("100 ft; ten yards; 1,200 m", [30.48, 9.14, 1200]),
        ("twenty-five metres, or a hundred and fifty metres", [25, 150]),
        ("10-20 m, 10\u201320 m, between 5 and 10 m, ten to fifteen metres", [15, 15, 7.5, 12.5]),
        ("a dozen metres, half a metre, a metre and a half", [12, 0.5, 1.5]),
        ('"distance_m": 14, distance: 10 ft', [14, 3.05]),
        ("8 m/s, 30 km/h, 30 mph, 3 metres per second, a few hundred metres, 2 cars", []),
    ],
)
def test_distances_are_read_in_metres(text, distances_m):
    assert [word.distance_m for word in words_of(text) if word.distance_m is not None] == distances_m


@pytest.mark.parametrize(
    ("sentence", "claims", "speed", "direction"),
    [
        ("I slow for the cyclist.", [there("cyclist")], "slow down", None),
        ("No pedestrians are on my left, so I turn left.", [no("pedestrian", "left")], None, "left"),
        ("The light is not green.", [no("traffic light", colour="green")], None, None),
        ("A child might run out ahead.", [], None, None),
        ("If the light turns red, I will stop.", [], None, None),
        ("The red car in front of us stops.", [there("vehicle", "ahead")], None, None),
        ("There is a bus stop on the right.", [], None, None),
        ("CAM_BACK_LEFT: lorry, 50 ft", [there("vehicle", "left", 15.24)], None, None),
        ("Cars are parked on both sides.", [there("vehicle", "left"), there("vehicle", "right")], None, None),
        (
            "A van is 8 m behind us and the light 30 m ahead is amber, so the ego vehicle stops.",
            [there("vehicle", "behind", 8), there("traffic light", "ahead", 30, "yellow")],
            "stop",
            None,
        ),
        ("Keep Speed: the road is clear.", [no("anything")], "keep speed", None),
        (
            "Decelerate: moving left to pass a cone; a bicycle is 14 m ahead; a car may cross the path.",
            [there("obstacle"), there("cyclist", "ahead", 14)],
            "slow down",
            "left",
        ),
    ],
)
def test_the_local_model_reads_claims_and_intents(reader, sentence, claims, speed, direction):
    assert read_one(reader, sentence) == Reading(
        sentence=sentence, claims=claims, speed=speed, direction=direction
    )


def test_every_pair_of_the_bundled_drivers_clauses_is_read(reader):
    def clause(subject, distance_m):
        first, _, rest = subject.partition(" ")
        if rest == "light":
            return f"{subject} at {distance_m} m", there("traffic light", None, distance_m, first)
        if rest == "sign":
            return f"{subject} at {distance_m} m", there("stop sign", None, distance_m)
        if first == "emergency":
            return subject, there("vehicle", "behind")
        if rest == "to pass":
            return subject, there(first)
        return f"{subject} at {distance_m} m", there(first, "ahead" if rest == "ahead" else None, distance_m)

    pairs = [
        (clause(one, 25), clause(other, 6)) for one in rule_traces.SUBJECTS for other in rule_traces.SUBJECTS
    ]
    expected = {f"{one[0]}, {other[0]}.".capitalize(): {one[1], other[1]} for one, other in pairs}
    readings = [reading for [reading] in reader.read(list(expected))]
    assert [each for each in readings if set(each.claims) != expected[each.sentence]] == []


def test_the_rule_based_descriptions_are_read_as_they_are_meant(reader):
    expected = {}
    for role, noun, side in itertools.product(rule_traces.ROLES, ("vehicle", "cyclist"), rule_traces.SIDES):
        gist = Gist(reason="clear", binds=False, role=role, noun=noun, side=side, moves=True, distance_m=6)
        kind = "vehicle" if role == "emergency" else noun
        expected[rule_traces.trace(gist, 0, None).description] = (there(kind, side, 6),)
    assert {each.sentence: each.claims for [each] in reader.read(list(expected))} == expected


def test_the_rule_based_reasons_claim_only_their_noun_and_stop_only_where_they_decide_the_plan(reader):
    for *deciding, free, prediction in rule_traces.SENTENCES.values():
        for sentence in {*deciding, free, prediction, *tool_labels.REASONS.values()}:
            reading = read_one(reader, sentence.format(way="left", noun="cyclist"))
            assert reading.is_read and set(reading.claims) <= {there("cyclist")}, sentence
            assert not reading.direction or "{way}" in sentence
            assert not reading.speed or (sentence in deciding and sentence != free)


@pytest.mark.parametrize(
    "sentence",
    [
        "Ein Radfahrer ist links neben dem Bus.",
        "Il y a une voiture devant nous.",
        "前方有行人。",
        "Впереди пешеход.",
        "xqzt vbnm plkj wrtz",
        "the the the the the the",
        "12345 67890",
        "\ud800\x00",
        "car " * 190,
        "a" * (MAX_SENTENCE_CHARACTERS + 1),
    ],
    ids=lambda sentence: ascii(sentence[:20]),
)
def test_what_cannot_be_judged_is_unread(reader, sentence):
    reading = read_one(reader, sentence)
    assert (reading.is_read, reading.claims) == (False, ())
    assert Reading.model_validate_json(reading.model_dump_json()) == reading


def recording_reader():
    asked = []

    def read_sentences(sentences):
        asked.extend(sentences)
        return [Reading(sentence=sentence) for sentence in sentences]

    return Reader("a recorder", read_sentences), asked


def test_a_sentence_is_read_once():
    reader, asked = recording_reader()
    texts = reader.read(["One. Two.", "", "Two. Two."]) + reader.read(["One. Three."])
    assert [[each.sentence for each in text] for text in texts] == [
        ["One.", "Two."],
        [],
        ["Two.", "Two."],
        ["One.", "Three."],
    ]
    assert asked == ["One.", "Two.", "Three."]


@pytest.mark.parametrize(
    "text",
    [
        "I stop. " * (MAX_SENTENCES + 1),
        f"I {'really ' * 100}stop. " * 1000,
        " " * MAX_TEXT_CHARACTERS + "I stop.",
        "a: " * 1_000_000,
    ],
    ids=["many sentences", "many characters", "blank at first", "one sentence"],
)
def test_all_that_is_past_a_texts_limits_is_one_unread_sentence(text):
    [[*read, rest]] = recording_reader()[0].read([text])
    assert len(read) <= MAX_SENTENCES and all(each.is_read for each in read)
    assert not rest.is_read and len(rest.sentence) <= MAX_SENTENCE_CHARACTERS


def test_a_judge_is_asked_once_for_each_sentence():
    def answer(body):
        side = json.loads(body["messages"][0]["content"].rpartition("\n")[2]).strip(".").lower()
        claims = [{"kind": "vehicle", "side": side, "colour": "red"}] * 2
        return says(f"<think>{{}}</think>```json\n{json.dumps({'claims': claims, 'speed': 'stop'})}\n```")

    with serving(answer) as server:
        reader = load_reader(server.url)
        [readings] = reader.read(["Left. Right. Ahead. Left."])
    assert reader.name == "the judge only" and len(server.asked) == 3
    assert [(each.claims, each.speed) for each in readings] == [
        ((there("vehicle", side),), "stop") for side in ("left", "right", "ahead", "left")
    ]


@pytest.mark.parametrize(
    "answer",
    [
        says("There is a car."),
        says("{}"),
        says('{"claims": [{"kind": "dragon"}]}'),
        says('{"claims": [{"kind": "anything"}]}'),
        says('{"claims": [{"kind": "vehicle", "distance_m": -3}]}'),
        says('{"claims": [{"kind": "vehicle", "distance_m": NaN}]}'),
        says('{"claims": [{"kind": "vehicle"}], "is_read": false}'),
        says('{"claims": [{"kind": "vehicle"}', "length"),
        says('{"claims": ' + "[" * 100_000 + "}"),
        says('{"claims": []}', "content_filter"),
    ],
    ids=range(10),
)
def test_a_judges_unreadable_answer_leaves_the_sentence_unread(answer):
    with serving(answer) as server:
        assert read_one(load_reader(server.url), "A car.") == Reading(sentence="A car.", is_read=False)


def test_a_dead_judge_is_a_clear_error(no_pauses):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"^--judge: The model server at .* cannot be reached"):
            load_reader(f"http://127.0.0.1:{bound.getsockname()[1]}/v1")


def test_a_judge_that_fails_midway_is_a_clear_error():
    with (
        serving(says('{"claims": []}'), fails(500, "out of memory")) as server,
        pytest.raises(RunError, match=r"^The judge failed: .*HTTP 500: out of memory"),
    ):
        load_reader(server.url).read(["One. Two. Three."])


def test_the_benchmark_counts_a_claim_only_if_all_its_fields_match(tmp_path):
    labelled = [{"kind": "vehicle", "distance_m": 100}, {"kind": "cyclist", "side": "left"}]
    path = tmp_path / "claims.jsonl"
    path.write_text(
        json.dumps({"style": "terse", "sentence": "a", "claims": labelled, "speed": "stop"})
        + "\n"
        + json.dumps({"style": "formal", "sentence": "b", "claims": labelled[:1], "direction": "left"})
    )
    claims = [there("vehicle", None, 104), there("vehicle", None, 96), there("cyclist")]
    texts = [
        [Reading(sentence="a", claims=claims, speed="stop")],
        [Reading(sentence="b", claims=[there("vehicle", None, 106)]), Reading(sentence="c", is_read=False)],
    ]
    rows = claim_reader.report(claim_reader.load(path), texts, lists_misses=True).splitlines()
    assert rows[2:9] == [
        "| Claims | 3 | 4 | 0.250 | 0.333 |",
        "| Claims, formal | 1 | 1 | 0.000 | 0.000 |",
        "| Claims, terse | 2 | 3 | 0.333 | 0.500 |",
        "| Speed intents | 1 | 1 | 1.000 | 1.000 |",
        "| Direction intents | 1 | 0 | - | 0.000 |",
        "",
        "Unread: 1 of 3 sentences, in 2 texts.",
    ]
    assert "- 'b': labelled [vehicle 100 m]; read [vehicle 106 m]" in rows


def test_the_benchmark_names_a_bad_line(tmp_path):
    path = tmp_path / "claims.jsonl"
    path.write_text('{"sentence": "a"}\n{"sentence": "b", "speed": "fly"}')
    with pytest.raises(InputError, match="line 2: speed cannot be 'fly'"):
        claim_reader.load(path)
