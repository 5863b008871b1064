import numpy as np
import pandas as pd
import pytest

from flycircuit import Circuit, FlycircuitError, load_dataset, score_rule
from flycircuit.parts import SOFT_WTA, Rule
from flycircuit.plausibility import rules

GLOMERULI = np.array(load_dataset("door").columns)


def judged(row):
    return rules.verdict(row["fly"], row["shuffled"], row["shuffled_sd"], row["planted"])


def write(table, folder, name):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(folder / name, index=False)
    return folder / name


def claws_of(genotype, kc_type, count, working, rng):
    """KCs with four claws, each of which is from an Ir receptor's glomerulus by that chance."""
    names = np.where(rng.random(4 * count) < working, "DP1m", "DM1")
    cells = {"study": "Hayashi 2022", "genotype": genotype, "kc_type": kc_type, "claws": 1}
    return pd.DataFrame({"kc": np.arange(4 * count) // 4, "glomerulus": names, **cells})


def test_softhashs_rule_on_bundled_data_and_on_a_random_connectome(tmp_path):
    kcs, glomeruli = np.nonzero(np.random.default_rng(0).random((1500, 49)) < 0.1)
    random = pd.DataFrame({"kc_id": kcs, "glomerulus": GLOMERULI[glomeruli]})
    write(random, tmp_path, rules.CONNECTOMES["FAFB, by hand"][0])
    table = score_rule(SOFT_WTA, mixtures=400, folder=tmp_path).set_index(["data", "test"])
    assert table["learners"].min() > 0.5

    bundled = table.loc["FlyWire, right"]
    assert (bundled["planted"] > 5 * bundled["shuffled_sd"]).all()
    assert bundled["verdict"][["shared KCs", "synapse counts"]].tolist() == ["partly", "fails"]
    assert table.loc["FAFB, by hand"]["verdict"].tolist() == ["fails", "fails"]
    missing = table.loc[["FlyWire, left", "hemibrain", "Orco mutants"]]
    assert len(missing) == 5 and missing[["verdict", "fly"]].isna().all(axis=None)


def test_a_rule_that_leaves_the_weights_alone_gets_no_verdict(tmp_path):
    changes = {"plasticity.weights": False, "plasticity.biases": True}
    with pytest.raises(FlycircuitError, match="only 0% of KCs"):
        score_rule(SOFT_WTA, changes, mixtures=20, folder=tmp_path)


def test_the_scorecards_row_follows_the_circuits_own_rule():
    fly = Circuit.load("fly")
    assert rules.orco_shift(fly, 0) > 0.05
    assert rules.orco_shift(Circuit.load("adult"), 0) == 0
    assert np.isnan(rules.orco_shift(fly.replace({"online.learning_rate": 1e-4}), 0))


@pytest.mark.parametrize(
    ("fly", "planted", "expected"),
    [
        (9, 10, "passes"),
        (-9, -10, "passes"),
        (5, 10, "partly"),
        (1, 10, "fails"),
        (-5, 10, "fails"),
        (1.4, 4, "undecided"),
        (2, 10, "undecided"),
        (0, 1, "undecided"),
        (5, 1, "undecided"),
        (np.nan, 10, None),
    ],
)
def test_verdicts(fly, planted, expected):
    assert rules.verdict(fly, 0, 1, planted) == expected


def test_sharing_ignores_how_often_a_glomerulus_is_sampled():
    rng, chances = np.random.default_rng(0), np.linspace(0.02, 0.2, 49)
    claws = rng.random((20_000, 49)) < chances
    pairs = np.triu_indices(49, 1)
    excess = rules._sharing(claws)[pairs]
    assert abs(np.corrcoef(excess, np.outer(chances, chances)[pairs])[0, 1]) < 0.05
    assert excess.std() == pytest.approx(1 - chances.mean(), abs=0.05)  # binomial, not Poisson
    claws[:1000, [10, 20]] = True
    assert np.argwhere(rules._sharing(claws) > 10).tolist() == [[10, 20], [20, 10]]


@pytest.mark.parametrize(("follows", "expected"), [(1, "passes"), (0, "fails")])
def test_synapse_counts_get_no_credit_for_a_glomerulus_or_a_kc(follows, expected):
    rng = np.random.default_rng(0)
    claws = rules._candidates(300, rng)
    own = rng.lognormal(0, 0.2, claws.shape)
    common = rng.lognormal(0, 0.1, 49) * rng.lognormal(0, 0.1, (300, 1))
    counts = 30 * claws * common * own**follows * rng.lognormal(0, 0.5, claws.shape)
    counts = np.where(claws, counts.clip(5), 0)
    weights = np.where(claws, own * common, np.nan)
    assert judged(rules._synapse_counts(counts, weights, weights, np.eye(49), rng)) == expected


@pytest.mark.parametrize("shift", [0, 0.15])
def test_genotypes_are_compared_within_types_of_kc(shift, tmp_path):
    rng = np.random.default_rng(0)
    samples = [
        claws_of("Control", "gamma", 900, 0.1, rng),
        claws_of("Control", "alpha/beta", 300, 0.5, rng),
        claws_of("Orco-/-", "gamma", 300, 0.1 + shift, rng),
        claws_of("Orco-/-", "alpha/beta", 900, 0.5 + shift, rng),
    ]
    row = rules._genotypes(rules._mutants(write(pd.concat(samples), tmp_path, "claws.csv")), rng)
    assert row["fly"] == pytest.approx(shift, abs=0.03)
    assert judged(row | {"planted": 0.15}) == ("passes" if shift else "fails")


def test_older_names_of_glomeruli_are_translated(tmp_path):
    old = pd.Series(GLOMERULI).replace({"VC3": "VC3l", "VC5": "VC3m"}).tolist()
    table = pd.DataFrame({"kc_id": [f"{n:02}" for n in range(50)], "glomerulus": [*old, "VC5"]})
    assert np.array_equal(rules._connectome(write(table, tmp_path, "a.csv"), ["kc_id"]), np.eye(49))


def test_bad_input_is_refused_before_any_training(tmp_path):
    def refused(match, rule=SOFT_WTA, changes=None, folder=tmp_path):
        with pytest.raises(FlycircuitError, match=match):
            score_rule(rule, changes, folder=folder)

    refused("expected a Rule", rule="hebb")
    refused("there is no folder", folder=tmp_path / "absent")
    refused(r"leave wiring\.claws out", Rule(on_post="w += 0.1"), {"wiring.claws": 3})
    write(
        claws_of("Control", "gamma", 9, 0.5, np.random.default_rng(0)), tmp_path, rules.MUTANTS[0]
    )
    refused("Orco-/-")
    edge = pd.DataFrame({"kc_id": [1], "pn_id": [2], "glomerulus": ["DM1"]})
    write(edge, tmp_path, "hemibrain/pn_kc.csv")
    refused("columns glomerulus, kc_id, pn_id, synapses")
    write(edge.assign(synapses=9), tmp_path, "hemibrain/pn_kc.csv")
    refused("no claw of D;")
