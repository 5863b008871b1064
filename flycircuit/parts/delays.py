"""Synaptic delays, as a delay line in each source cell.

Brian2's own queue of spikes cannot be handed from one chunk of trials to the next, nor emptied as a
trial begins. A delay line is made of ordinary variables, so it is carried and reset as they are.
Each of its bits stands for a time step. An event sets the bit that lies the delay ahead, every
step shifts the bits down by one, and the synapses hear the event when its bit comes to the end.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from flycircuit.errors import FlycircuitError
from flycircuit.parts.language import Group, Line

MOST_STEPS = 3000
_BITS = 30  # in each of the line's integers


def delayed(groups: Mapping[str, Group], delays: Mapping[str, int]) -> dict[str, Group]:
    """Return the groups with each projection's on_pre put off by its number of steps."""
    groups = dict(groups)
    for name, steps in delays.items():
        projection, source = groups[name], groups[groups[name].ends[0]]
        # The engine's own pathways, which begin a trial, come at once.
        pathways = {line.key: None for line in projection.section("on_pre") if line.part}
        if not pathways:
            raise FlycircuitError(f"{name} has no on_pre, so its delay would have no effect")
        if steps > MOST_STEPS:
            raise FlycircuitError(f"the delay of {name} may span {MOST_STEPS:,} steps at the most")
        if not steps:
            continue
        events = {pathway: projection.event_of(pathway) for pathway in pathways}
        lines = [line for e in dict.fromkeys(events.values()) for line in _line(e, steps)]
        lines = [line for line in lines if line not in source.lines]  # equal delays share a line
        groups[source.name] = replace(source, lines=(*source.lines, *lines))
        arrivals = (Line("on_event", _arrival(e, steps), pathway) for pathway, e in events.items())
        groups[name] = replace(projection, lines=(*projection.lines, *arrivals))
    return groups


def _arrival(event: str, steps: int) -> str:
    return f"{event}_after_{steps}_steps"


def _line(event: str, steps: int) -> Iterator[Line]:
    """Yield what a source cell needs, so that it has a second event `steps` after each `event`."""
    arrival = _arrival(event, steps)
    words = [f"{arrival}_{n}" for n in range(steps // _BITS + 1)]
    for word, following in zip(words, [*words[1:], None], strict=True):
        handed_down = f" + {following} % 2 * {2 ** (_BITS - 1)}" if following else ""
        yield Line("equations", f"{word} : integer")
        yield Line("start", f"{word} = 0")
        yield Line("each_step", f"{word} = {word} // 2{handed_down}")
    yield Line("reset", f"{words[-1]} += {2 ** (steps % _BITS)}", event)
    yield Line("threshold", f"{words[0]} % 2 == 1", arrival)
