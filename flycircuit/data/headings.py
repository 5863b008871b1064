"""Tell what a column holds from its heading, however that is spelt, and match it to a circuit's."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from flycircuit.data.odours import HALLEM_GLOMERULI
from flycircuit.support.errors import FlycircuitError

Names = Sequence[str]

# These head the names of the rows.
NAME_HEADINGS = {"id", "index", "item", "label", "name", "odor", "odour", "sample"}
NAME_HEADINGS |= {"#", "stimulus", "trial", "unnamed: 0", "word"}
# A row under one of these names sums up the others.
_SUMMARY = re.compile(
    "(grand|overall|column)?(totals?|sum|mean|average|avg|median)|sd|sem|std|std?(dev|err)"
    "|standard(deviation|error)|spont(aneous)?(firing)?rates?"
)
# These words usually say how or when a row was measured, but could head a feature.
CONDITIONS = {"time", "times", "timestamp", "timepoint", "t", "frame", "onset", "duration", "day"}
CONDITIONS |= {"date", "hour", "hours", "minutes", "seconds", "age", "order", "trial", "fly"}
CONDITIONS |= {"stim", "concentration", "conc", "dilution", "dose", "dosage", "ppm", "molarity"}
CONDITIONS |= {"treatment", "temperature", "temp", "humidity", "outcome", "valence", "reward"}
CONDITIONS |= {"rewarded", "code"}

_THING = (
    "(body|root|ptroot|cell|neurone?|seg|segment|skeleton|supervoxel|nucleus|node|roi|unit|kc|pn"
    "|row|item|sample|trial|odou?r|odou?rant|stim|stimulus|image|compound|record"
    "|chemical|molecule|receptor|glomerulus|cas|pubchem|chebi|chembl)"
)
_GROUP = (
    "(class(es)?|cluster|label|target|category|categories|type|group|condition|genotype|sex"
    "|species|fly|animal|subject|session|batch|rep|repeat|repetition|replicate|fold|digit|leiden"
    "|louvain|kmeans|groundtruth|ytrue|ypred)"
)
_QUALIFIER = f"({_THING}|{_GROUP}|true|pred|predicted|gt|super|sub|seurat)"
_NUMBERING = "(ids?|idx|index|no|nr|num|number|code|name)"

_ID = re.compile(f"{_THING}{_NUMBERING}?|(pre|post)?({_THING}?ids?)(pre|post)?|idx|no|nr")
_ID_WORDS = {"id", "uid", "uuid", "guid", "gid", "cid", "skid", "identifier", "bodyid", "rootid"}
_LABEL = re.compile(f"{_QUALIFIER}?{_GROUP}s?{_NUMBERING}?")
_LABEL_WORDS = {"class", "cluster", "label", "category", "type"}
_RECORD = re.compile(
    "(specimen|prep|preparation|individual|brain|larva|recording|experiment|exp|run|sweep|block"
    f"|epoch|cohort|mouse|hemisphere|presentation|plate|well|vial|barcode|accession|serial){_NUMBERING}?"
)

# The hemibrain's names, and those that Schlegel et al. (2021) gave the same glomeruli.
HEMIBRAIN_RENAMED = {"vc3l": "VC3", "vc3m": "VC5", "vc5": "VM6"}
HEMIBRAIN_ONLY = {"vc3l", "vc3m"}

# A part of a glomerulus, such as DA4l. In DA4_lPN the l is the PN's, and DL2d/v is no one part.
_DIVIDED = r"(?:da4|dl2|dp1|va[17]|vl2|vm[57]|vp1)(?:[-_ .](?![a-z]{3}))?(?:lm|[adlmpv])"
_DIVIDED += r"(?:[/+&][adlmpv]\b)?|vc3[lm]"
# A receptor or a glomerulus. It may touch PN or ORN, Drosophila's d, or the X that R puts first.
_ANATOMY = re.compile(
    r"(?<![a-z\d])(?:orn|osn|pn)?"
    r"(?:(?:dmel|dm|d)?(?P<receptor>[oig]r[-_ ]?\d\d?[a-f])|x?(?P<number>\d\d?[a-f])"
    rf"|(?P<glomerulus>{_DIVIDED}|[dv][aclmp][-_ ]?\d)|(?P<letter>[dv]))"
    r"(?:(?:ad|l|lv|il|v)?pns?|orns?|osns?)?(?![^\W_])"
)
_USUAL = re.compile(r"\w*pns?|orns?|osns?|glom\w*|receptor|hz|rate|response|mean|spikes|s|df?f?|f")
# Fluorescence, a share, a spread, a voltage or a current, and spikes in some other time than 1 s.
_NO_RATE = re.compile(
    r"%|(?<![a-z])(?:(?:d|δ|∆|delta)[ _]?f(?:[ _/]?f0?)?|percent|z[-_ ]?scored?|norm(?:ali[sz]ed)?"
    r"|a\.u|sem|sd|std|stdev|mv|pa|khz|spikes ?(?:/|per|in) ?(?!1? ?s(?:ec|econd)?\b)\w+)(?![a-z])"
)


@functools.lru_cache(maxsize=4096)
def plain(heading: str) -> str:
    """Return one spelling for root_id, Root ID and rootId."""
    return re.sub(r"[\W_]", "", heading.casefold())


def has_heading(header: Iterable[str], *choices: Iterable[str]) -> bool:
    """Tell whether a header has one from each list of headings, in any spelling."""
    present = set(map(plain, header))
    return all(present.intersection(map(plain, names)) for names in choices)


def says_id(heading: str) -> bool:
    """Match headings like bodyid, cell_no or pt_root_id, and unlike acid or attraction_index."""
    return bool(_ID.fullmatch(plain(heading)) or _ID_WORDS.intersection(words(heading)))


def says_label(heading: str) -> bool:
    """Match headings like class, Cell type or cluster_id, and unlike cluster_1 or target_size."""
    return bool(_LABEL.fullmatch(plain(heading)) or _LABEL_WORDS.intersection(words(heading)[-1:]))


def says_name(heading: str) -> bool:
    """Match headings like name, trial or label, which head names and seldom a measurement."""
    return heading.casefold() in {*NAME_HEADINGS, "target"}


def says_record(heading: str) -> bool:
    """Tell whether it says which row this is, or of which fly or class."""
    checks = (says_name, says_id, says_label)
    return any(says(heading) for says in checks) or bool(_RECORD.fullmatch(plain(heading)))


def says_stimulus(heading: str) -> bool:
    """Match headings like odour, Odorant name or stimList."""
    return bool(re.fullmatch("(odou?r(ant)?|stim(ulus|uli)?)s?(names?|list)?", plain(heading)))


def says_summary(name: str) -> bool:
    """Match the names of rows like Grand Total, avg or S.E.M."""
    return bool(_SUMMARY.fullmatch(plain(name)))


def says_other_than_rate(heading: str) -> bool:
    """Match headings like DM1 (dF/F), DM1_sem or spikes/500 ms, and unlike Hz or spikes/s."""
    return bool(_NO_RATE.search(heading.casefold()))


def anatomy(headings: Sequence[str]) -> list[set[str]]:
    """Find the receptors and glomeruli that each heading names, in lower case.

    D, V and a bare 22a could be anything, so they count only beside words such as PN or Hz, or
    beside the same words as another name.

    >>> anatomy(["ORN_VA1d", "22a", "D (Hz)", "plate D", "DM10"])
    [{'va1d'}, {'or22a'}, {'d'}, set(), set()]
    """
    texts = [
        re.sub(r"(?<=[a-z\d])(?=[A-Z][a-z]|[DV]([A-Z]\d|\b))", " ", h).casefold() for h in headings
    ]
    rests = [tuple(words(_ANATOMY.sub(" ", text))) for text in texts]
    shared = Counter(rest for rest, text in zip(rests, texts, strict=True) if _ANATOMY.search(text))
    names = []
    for text, rest in zip(texts, rests, strict=True):
        found = list(_ANATOMY.finditer(text))
        is_usual = shared[rest] > 1 or all(map(_USUAL.fullmatch, rest))
        sure = [m for m in found if m["receptor"] or m["glomerulus"]] or found * is_usual
        names.append({"or" * bool(m["number"]) + plain(m[m.lastgroup or 0]) for m in sure})
    return names


def refuse_hemibrain_names(headings: Names, owner: str) -> None:
    """Refuse the hemibrain's names for glomeruli, where the PNs are known to have today's."""
    if HEMIBRAIN_ONLY & set().union(*anatomy(headings)):
        raise FlycircuitError(
            f"{owner} has the hemibrain's VC3l, VC3m and VC5, but the PNs have today's names for "
            "them; call them VC3, VC5 and VM6"
        )


def unquoted(name: str) -> str:
    """Strip the single quotes that MATLAB writes around text."""
    return name[1:-1].strip() if len(name) > 2 and name[0] == name[-1] == "'" else name


def as_name(label: object) -> str:
    """Return a stored label, which may be bytes or a number, as a name."""
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    return unquoted(text.strip())


def words(heading: str) -> list[str]:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", heading)
    return re.findall(r"[^\W_]+", spaced.casefold())


def places_of(headings: Names, columns: Names, glomeruli: Names = ()) -> list[int | None]:
    """Return each heading's place among `columns` or `glomeruli`, or None if it has no one place.

    A heading is a name in any letter case, or holds a receptor or a glomerulus among other words.

    >>> places_of(["ORN_DM2", "7a (Hz)", "DM20", "DM2+DL5"], ["Or7a", "Or22a"], ["DL5", "DM2"])
    [1, 0, None, None]
    """
    return list(_places(tuple(headings), tuple(columns), tuple(glomeruli)))


def are_names(headings: Names | None) -> bool:
    """Return whether these headings tell the columns apart, and so are worth remembering."""
    return bool(headings and len(set(map(_plain_name, headings))) == len(headings))


@functools.lru_cache(maxsize=16)  # a protocol matches each of its rows
def _places(headings: Names, columns: Names, glomeruli: Names) -> list[int | None]:
    exact: dict[str, set[int]] = {}
    named: dict[str, set[int]] = {}
    # `fly` lists Or85b as its own glomerulus.
    for names in (columns, glomeruli, [HALLEM_GLOMERULI.get(name, "") for name in glomeruli]):
        for at, (name, parts) in enumerate(zip(names, anatomy(names), strict=True)):
            for spelling in {name, _plain_name(name)} - {""}:
                exact.setdefault(spelling, set()).add(at)
            for part in parts:
                named.setdefault(part, set()).add(at)
    places: list[int | None] = []
    for heading, parts in zip(headings, anatomy(headings), strict=True):
        by_parts = set.intersection(*[named.get(part, set()) for part in parts] or [set()])
        found = exact.get(heading) or exact.get(_plain_name(heading)) or by_parts
        places.append(min(found) if len(found) == 1 else None)
    return places


def _plain_name(name: str) -> str:
    return unquoted(name.strip()).casefold()
