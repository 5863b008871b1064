"""What a column's heading says that it holds, however it is spelt."""

import re

# These name the rows, whatever stands below them.
NAME_HEADINGS = {"id", "index", "item", "label", "name", "odor", "odour", "sample"}
NAME_HEADINGS |= {"#", "stimulus", "trial", "unnamed: 0", "word"}
# A row under one of these names sums up the others.
SUMMARIES = {"total", "sum", "mean", "average", "median", "sd", "sem", "std"}
SUMMARIES |= {"spontaneous firing rate"}
# These usually say how or when a row was measured, but could be features.
CONDITIONS = {"time", "times", "timems", "timestamp", "concentration", "dilution", "dose"}
CONDITIONS |= {"outcome", "valence"}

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


def plain(heading: str) -> str:
    """The same for root_id, Root ID and rootId."""
    return re.sub(r"[\W_]", "", heading.casefold())


def says_id(heading: str) -> bool:
    """Whether it is like bodyid, cell_no or pt_root_id, and unlike acid or attraction_index."""
    return bool(_ID.fullmatch(plain(heading)) or _ID_WORDS.intersection(_words(heading)))


def says_label(heading: str) -> bool:
    """Whether it is like class, Cell type or cluster_id, and unlike cluster_1 or target_size."""
    return bool(_LABEL.fullmatch(plain(heading)) or _LABEL_WORDS.intersection(_words(heading)[-1:]))


def _words(heading: str) -> list[str]:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", heading)
    return re.findall(r"[^\W_]+", spaced.casefold())
