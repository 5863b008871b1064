"""What a circuit says of each of its cells: its glomerulus or type, its values, and its lesions."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from flycircuit.circuit.schema import IMAGED, THROUGH_RECEPTORS, Tables
from flycircuit.data import headings
from flycircuit.data import mushroom_body as anatomy
from flycircuit.parts.slots import has_dans
from flycircuit.support.errors import FlycircuitError, unknown
from flycircuit.support.validators import OTHER, ByType


def cell_count(circuit: Tables, group: str) -> int:
    """Return the size of a population, named in any letter case."""
    table = group.lower()
    if table == "apl":
        return circuit.apl.sites
    if table == "mbon":
        return len(output_types(circuit, "MBON")) or 1
    if table == "dan" and has_dans(circuit.parts):
        return len(output_types(circuit, "DAN"))
    return pn_count(circuit) if table == "pn" else getattr(circuit, table).count


def pn_count(circuit: Tables) -> int:
    """Return the number of PNs, which is 0 while input.features is still "auto"."""
    if circuit.connectome:
        return len(circuit.connectome.pn_ids)
    return (circuit.input.features or 0) * circuit.pn.per_feature


def cell_ids(circuit: Tables, group: str) -> Sequence[str]:
    """Return the connectome's id of each cell, or none."""
    return getattr(circuit.connectome, f"{group.lower()}_ids", ())


def pn_glomeruli(circuit: Tables) -> Sequence[str]:
    """Return each PN's glomerulus, or none if the input's columns have no names."""
    if circuit.connectome:
        return circuit.connectome.glomeruli
    return [name for name in circuit.input.glomeruli for _ in range(circuit.pn.per_feature)]


def pn_features(circuit: Tables) -> np.ndarray:
    """Return the column of the input that reaches each PN, or -1 if none does."""
    if not circuit.connectome:
        return np.arange(pn_count(circuit)) // circuit.pn.per_feature
    columns = {name.casefold(): c for c, name in enumerate(circuit.input.glomeruli)}
    return np.array([columns.get(name.casefold(), -1) for name in circuit.connectome.glomeruli])


def pn_columns(circuit: Tables) -> list[str]:
    """Return the name of each PN's column of the input, such as its receptor, or else ""."""
    columns = circuit.input.columns
    return [columns[at] if columns and at >= 0 else "" for at in pn_features(circuit)]


def check_glomeruli(circuit: Tables, stated: Mapping[str, str]) -> None:
    """Refuse a glomerulus or receptor that is `stated` for a PN's number, unless it is its own."""
    columns = pn_columns(circuit)
    glomeruli = pn_glomeruli(circuit) or columns
    known = set(map(str.casefold, glomeruli))
    for pn, (column, glomerulus) in enumerate(zip(columns, glomeruli, strict=True)):
        name = stated.get(str(pn))
        if not (name and glomerulus) or name == glomerulus:
            continue
        is_glomerulus = name.casefold() in known or any(headings.anatomy([name]))  # not "unknown"
        if is_glomerulus and headings.places_of([name], [column], [glomerulus]) != [0]:
            raise FlycircuitError(
                f"PN {pn} is given as {name!r:.40}, but in this circuit it is of {glomerulus}; "
                "number the PNs as the circuit does, or leave their glomeruli out"
            )


def silenced_pns(circuit: Tables) -> list[int]:
    """List the PNs of pn.silenced_glomeruli. A column's name, such as a receptor, counts too."""
    if not circuit.pn.silenced_glomeruli:
        return []
    glomeruli, columns = pn_glomeruli(circuit), circuit.input.columns
    if not (glomeruli or columns):
        raise FlycircuitError(
            "pn.silenced_glomeruli needs names for the input, in input.glomeruli or input.columns"
        )
    receptors = pn_columns(circuit)
    known, pns = {name.casefold() for name in receptors}, []
    for name in circuit.pn.silenced_glomeruli:
        by_column = name.casefold() in known or not glomeruli
        pns += _cells_named("glomerulus", name, receptors if by_column else glomeruli)
    return pns


def output_types(circuit: Tables, group: str) -> tuple[str, ...]:
    """Return the type of each "MBON" or "DAN". Without DANs, an MBON has only its label."""
    if not has_dans(circuit.parts):
        return circuit.mbon.compartments
    mbons = tuple(map(anatomy.mbon_type, circuit.mbon.compartments)) or anatomy.types_of("MBON")
    return mbons if group.upper() == "MBON" else anatomy.dans_of(mbons)


def kc_types(circuit: Tables) -> Sequence[str]:
    """Return each KC's type, or none. Random KCs with lobes come in the hemibrain's proportions."""
    if circuit.connectome or not has_dans(circuit.parts):
        return circuit.connectome.kc_types if circuit.connectome else ()
    classes = anatomy.types_of("KC")
    ends = np.cumsum([anatomy.cell_types()[name].kcs for name in classes])
    places = (np.arange(circuit.kc.count) + 0.5) / circuit.kc.count * ends[-1]
    return np.array(classes)[np.searchsorted(ends, places)].tolist()


def kc_classes(circuit: Tables) -> list[str]:
    """Return each KC's class, which is KCg, KCab or KCa'b', or else ""."""
    classes = {_normalised(name): name for name in anatomy.types_of("KC")}
    types = kc_types(circuit)
    found = {name: classes.get(_normalised(name.split("-")[0]), "") for name in set(types)}
    return [found[name] for name in types]


def kcs_of_type(circuit: Tables, name: str) -> list[int]:
    """List the KCs of a type and its subtypes, which follow a hyphen: KCg has KCg-m and KCg-d."""
    if not any(types := kc_types(circuit)):
        raise FlycircuitError(
            f"there is no KC type {name!r}: KCs have types in adult, and in a connectome with a "
            "kc_type column"
        )
    families = [kc_type.split("-")[0] for kc_type in types]
    return _cells_named("KC type", name, types if "-" in name else families)


def alive(circuit: Tables, group: str = "KC") -> np.ndarray:
    """Return a mask of the group's cells that is False for each silenced one."""
    living, table = np.ones(cell_count(circuit, group), bool), group.lower()
    silenced = silenced_pns(circuit) if table == "pn" else []
    if table == "kc" or table in circuit.added:
        silenced = list(getattr(getattr(circuit, table), "silenced", ()))
    if max(silenced, default=-1) >= len(living):
        raise FlycircuitError(
            f"{table}.silenced has cell {max(silenced)}, but they are numbered from 0 to "
            f"{len(living) - 1}"
        )
    living[silenced] = False
    for name in circuit.kc.silenced_types if table == "kc" else ():
        living[kcs_of_type(circuit, name)] = False
    return living


def per_cell(circuit: Tables, table: str, name: str) -> np.ndarray:
    """Return a parameter's value in each cell.

    With a connectome, a KC's two scales are multiplied by its synapses with APL, over their mean.
    """
    value, count = getattr(getattr(circuit, table), name), cell_count(circuit, table)
    if isinstance(value, ByType):
        values = np.full(count, dict(value.values).get(OTHER, np.nan))
        by_type = [(_cells_of_type(circuit, table, n), n, v) for n, v in value.values if n != OTHER]
        for cells, _, own in sorted(by_type, key=lambda item: (-len(item[0]), "-" in item[1])):
            values[cells] = own  # a subtype after its type, and a type after its cluster
        if np.isnan(values).any():
            raise FlycircuitError(f'{table}.{name} leaves out some types; give "{OTHER}" a value')
    elif isinstance(value, tuple) and len(value) != count:
        raise FlycircuitError(f"{table}.{name} has {len(value)} values for {count} cells")
    else:
        values = np.broadcast_to(np.array(value, float), count)
    measured = {"inhibition_scale": "apl_to_kc", "output_scale": "kc_to_apl"}.get(name)
    if circuit.connectome and table == "kc" and measured:
        synapses = np.array(getattr(circuit.connectome, measured))
        return values * synapses / synapses.mean()
    return values


def per_kc(circuit: Tables, name: str) -> np.ndarray:
    return per_cell(circuit, "kc", name)


def kc_positions(circuit: Tables) -> np.ndarray:
    """Return where each KC meets APL, from 0 to 1. With "auto", they lie evenly, type by type."""
    if circuit.kc.position is not None:
        return per_kc(circuit, "position")
    types = circuit.connectome.kc_types if circuit.connectome else [""] * circuit.kc.count
    ranks = np.argsort(np.argsort([_normalised(name) for name in types], kind="stable"))
    return (ranks + 0.5) / len(ranks)


def apl_sites(circuit: Tables) -> np.ndarray:
    """Return the stretch of APL that inhibits each KC."""
    return (kc_positions(circuit) * circuit.apl.sites).astype(int).clip(max=circuit.apl.sites - 1)


def varying(circuit: Tables) -> list[tuple[str, str]]:
    """List the table and the name of each parameter that is given by cell or by type."""
    tables = {"pn": circuit.pn, "kc": circuit.kc, "apl": circuit.apl, "mbon": circuit.mbon}
    tables |= circuit.added
    return [
        (table, name)
        for table, values in tables.items()
        for name, value in vars(values).items()
        if isinstance(value, ByType) or (isinstance(value, tuple) and float in map(type, value[:1]))
    ]


def code_size(circuit: Tables) -> int:
    """Return code.k, if there are that many KCs to choose from. Only a hasher's code needs it."""
    k, count = circuit.code.k, circuit.kc.count
    if k > count:
        raise FlycircuitError(
            f"k = {k} exceeds n_kc = {count}: a code cannot have more active KCs (code.k) than "
            "there are KCs (kc.count)"
        )
    if k > (left := alive(circuit).sum()):
        raise FlycircuitError(f"code.k = {k}, but kc.silenced leaves only {left} KCs")
    return k


def check_cells(circuit: Tables) -> None:
    """Refuse a name or a number that fits no cell."""
    kc, glomeruli, connectome = circuit.kc, circuit.input.glomeruli, circuit.connectome
    if glomeruli and len(glomeruli) != (circuit.input.features or len(glomeruli)):
        raise FlycircuitError(
            f"input.glomeruli has {len(glomeruli)} names for {circuit.input.features} features"
        )
    widths = {circuit.input.features, len(glomeruli), len(circuit.input.columns)} - {None, 0}
    if len(widths) > 1:
        raise FlycircuitError(
            f"input.columns has {len(circuit.input.columns)} names, and not one for each feature"
        )
    if connectome:
        if (kc.count, circuit.pn.per_feature) != (len(connectome.kc_ids), 1):
            raise FlycircuitError(
                f"the cells are those of wiring.edges, so kc.count must be "
                f"{len(connectome.kc_ids)} and pn.per_feature 1"
            )
        if pn_features(circuit).max() < 0:
            raise FlycircuitError("no PN of wiring.edges has a glomerulus of input.glomeruli")
        measured = set(map(str.casefold, connectome.glomeruli))
        if measured & {"vc3", "vc5"} and not measured & headings.HEMIBRAIN_ONLY:
            headings.refuse_hemibrain_names(glomeruli, "input.glomeruli")
    elif circuit.wiring.pattern != "random" or circuit.wiring.weights == "synapses":
        raise FlycircuitError("measured wiring and weights need a connectome, in wiring.edges")
    if (kc.silenced or kc.silenced_types) and not alive(circuit).any():
        raise FlycircuitError("kc.silenced leaves no KC")
    if circuit.input.transform in IMAGED and not glomeruli:
        raise FlycircuitError("imaged input needs names in input.glomeruli; begin from adult")
    if circuit.input.transform in THROUGH_RECEPTORS and "pn" not in circuit.parts:
        raise FlycircuitError(
            'the built-in PN has no receptor neurons; set input.transform to "olsen", or use the '
            "circuit adult"
        )
    silenced_pns(circuit)
    _check_mbons(circuit)
    for table, name in varying(circuit):
        if cell_count(circuit, table):  # PNs may not be counted until they meet an input
            per_cell(circuit, table, name)


def _check_mbons(circuit: Tables) -> None:
    """Refuse an MBON that has no synapses, in the user's edge list or else in our tables."""
    measured = sorted(set(circuit.connectome.mbon_types)) if circuit.connectome else []
    if not has_dans(circuit.parts):
        if measured:
            raise FlycircuitError("wiring.kc_to_mbon needs MBONs with types; begin from adult")
        return
    types = output_types(circuit, "MBON")
    if len(set(types)) < len(types):
        raise FlycircuitError("mbon.compartments has two names for one MBON; leave one out")
    for name, cell_type in zip(circuit.mbon.compartments or types, types, strict=True):
        if measured and cell_type not in measured:
            raise unknown("MBON of wiring.kc_to_mbon, in mbon.compartments:", name, measured, 3)
        if not measured and cell_type not in anatomy.types_of("MBON"):
            raise unknown(
                "MBON or compartment", name, anatomy.all_names(anatomy.types_of("MBON")), 3
            )


def _cells_of_type(circuit: Tables, table: str, name: str) -> list[int]:
    """List the cells of a type, which is a glomerulus for PNs and a compartment for MBONs."""
    if table in ("mbon", "dan") and has_dans(circuit.parts):
        types = output_types(circuit, table)
        if not (cells := anatomy.cells_named(name, types)):
            raise unknown(f"{table.upper()} or compartment", name, anatomy.all_names(types), 3)
        return cells
    if table == "mbon":
        return _cells_named("compartment", name, circuit.mbon.compartments)
    if table == "pn":
        return _cells_named("glomerulus", name, pn_glomeruli(circuit))
    if table == "kc":
        return kcs_of_type(circuit, name)
    raise FlycircuitError(f"the cells of {table} have no types, such as {name!r}")


def _cells_named(kind: str, name: str, names: Iterable[str]) -> list[int]:
    cells = [cell for cell, label in enumerate(names) if _normalised(label) == _normalised(name)]
    if not cells:
        raise unknown(kind, name, sorted(set(names) - {""}))
    return cells


def _normalised(name: str) -> str:
    return name.casefold().replace("'", "p")  # FlyWire spells KCa'b' both ways
