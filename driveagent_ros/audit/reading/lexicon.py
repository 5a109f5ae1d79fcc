"""Words whose class the tagger is told, and those that can state a side or a colour.

The tagger's weights go with these lists. A word may be added to a class, but a new class needs training.
"""

from collections.abc import Sequence

from driveagent_ros.audit.claims import Colour, Kind, Side
from driveagent_ros.audit.reading.words import Word

NOUNS: dict[Kind, str] = {
    "vehicle": "car vehicle truck van bus lorry suv sedan hatchback taxi cab pickup motorcycle motorbike"
    " motorcyclist moped scooter minivan minibus coach ambulance tram tractor trailer semi jeep coupe wagon"
    " saloon convertible automobile tanker cruiser camper limousine hgv veh motorist firetruck excavator"
    " forklift streetcar crossover tesla toyota audi bmw ford mercedes prius caravan rv snowplow",
    "pedestrian": "pedestrian person man woman child kid boy girl walker jogger runner worker officer ped"
    " student schoolchild toddler lady gentleman adult shopper jaywalker teenager policeman guard flagger"
    " tourist commuter passerby bystander guy human pensioner workman mother parent pupil skateboarder",
    "cyclist": "cyclist bicycle bike bicyclist biker rider pushbike ebike",
    "obstacle": "cone barrier obstacle barricade bollard box barrel crate tyre tire branch bin pallet ladder"
    " obstruction object container dumpster skip rock boulder log mattress drum trolley cart pylon roadblock"
    " blockage dog deer animal prop bag sandbag plank",
}
IRREGULAR_PLURALS = {
    "person": "people",
    "child": "children",
    "schoolchild": "schoolchildren",
    "passerby": "passersby",
    "deer": "deer",
}


def plural(noun: str) -> str:
    if noun in IRREGULAR_PLURALS:
        return IRREGULAR_PLURALS[noun]
    if noun.endswith("man") and noun != "human":
        return f"{noun[:-3]}men"
    if noun.endswith(("ry", "dy")):
        return f"{noun[:-1]}ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch")) else "s")


def _with_plurals(nouns: str) -> str:
    return " ".join([nouns, *map(plural, nouns.split())])


CLASSES = {
    "vehicle": f"{_with_plurals(NOUNS['vehicle'])} rig sweeper mixer motorhome bulldozer digger auto",
    "pedestrian": f"{_with_plurals(NOUNS['pedestrian'])} someone somebody crowd persons family nobody anyone"
    " anybody folks individual individuals",
    "cyclist": _with_plurals(NOUNS["cyclist"]),
    "obstacle": f"{_with_plurals(NOUNS['obstacle'])} debris roadworks roadwork rubble fencing wreckage cargo",
    "light": "light lights signal signals stoplight stoplights tl trafficlight lamp",
    "sign": "sign signs stopsign signage",
    "clear": "clear empty free open unobstructed deserted vacant unoccupied nothing anything hazards hazard",
    "left": "left leftmost lhs l fl rl bl leftward",
    "right": "right rightmost rhs r fr rr br rightward",
    "ahead": "ahead front lead leading oncoming preceding forward frontal upcoming leader fwd",
    "behind": "behind rear back tailgating tailgated tailgates trailing mirror mirrors rearview tail astern"
    " rearward tailing tailgater",
    "red": "red",
    "yellow": "yellow amber orange",
    "green": "green",
    "negation": "no not none never neither nor without zero 0 absent absence false lack devoid nil",
    "guess": "may might could maybe perhaps possibly possible probably likely potential potentially unsure"
    " unclear uncertain whether suspect guess seems seem appears suppose presumably chance risk",
    "condition": "if unless when once until case should whenever assuming provided would were had",
    "forecast": "will soon later expect expected anticipate eventually then afterwards shortly about going",
    "past": "was earlier ago previously gone passed cleared already previous",
    "ego": "i we me us my our ego host av self",
    "stop": "stop stops stopping stopped halt halts halting wait waits waiting standstill stationary hold",
    "slow": "slow slows slowing brake brakes braking decelerate decelerates decelerating decel reduce reduces"
    " reducing ease eases easing yield yields yielding deceleration",
    "keep": "keep keeps keeping maintain maintains maintaining continue continues continuing proceed proceeds"
    " proceeding cruise cruises cruising carry steady constant",
    "go": "accelerate accelerates accelerating accel acceleration sprint resume resumes resuming increase"
    " increases increasing",
    "turn": "turn turns turning change changes changing merge merges merging steer steers steering swerve"
    " swerves swerving veer veers veering bear nudge",
    "place": "lane lanes road path way crosswalk crossing intersection junction street sidewalk pavement",
    "break": ", ; : ( ) | -> but while so because whereas although though",
}
_CLASS_OF = {word: index for index, words in enumerate(CLASSES.values(), 2) for word in words.split()}
CLASS_COUNT = len(CLASSES) + 2

SIDES: tuple[tuple[Side, ...], ...] = (
    ("ahead",),
    ("left",),
    ("right",),
    ("behind",),
    ("left", "right"),
    ("ahead", "behind"),
)
COLOURS: tuple[Colour, ...] = ("red", "yellow", "green")
# "Behind" is on both lists: a bus that the ego waits behind is ahead.
_SIDE_WORDS = [
    f"{CLASSES['ahead']} behind following follow follows opposite opposing toward towards before head twelve"
    " 12 down up facing incoming other",
    f"{CLASSES['left']} nine 9 driver",
    f"{CLASSES['right']} three 3 passenger",
    f"{CLASSES['behind']} following follows followed six 6 bumper",
    "both either each sides",
    "",
]
_CUES = [set(words.split()) for words in (*_SIDE_WORDS, *(CLASSES[colour] for colour in COLOURS))]
VALUE_COUNT = len(_CUES) + 1
"""Each of `SIDES`, each of `COLOURS`, and a distance."""


def class_of(word: Word) -> int:
    return 1 if word.distance_m is not None else _CLASS_OF.get(word.text, 0)


def values_of(words: Sequence[Word]) -> list[list[bool]]:
    """For each word, the values that it might state."""
    rows = [[word.text in cues for cues in _CUES] + [word.distance_m is not None] for word in words]
    # "Left or right" and "ahead and behind" state two sides.
    for pair, one, other in ((4, 1, 2), (5, 0, 3)):
        for index, row in enumerate(rows):
            before = rows[max(index - 5, 0) : index]
            row[pair] |= any((row[one] and each[other]) or (row[other] and each[one]) for each in before)
    return rows
