"""Secondary-structure profiles, in PSIPRED's formats and as tables."""

import numpy as np
import pytest

from rdvp.core.alphabets import DSSP8, STATE3, STR2
from rdvp.core.errors import InputError
from rdvp.core.secondary import Profile, Secondary
from rdvp.formats import profiles, queries, secondary

SS2 = """# PSIPRED VFORMAT (PSIPRED V4.0)

   1 M C   0.800  0.150  0.050
   2 K E   0.200  0.100  0.700
"""
PROBABILITIES = [[0.8, 0.15, 0.05], [0.2, 0.1, 0.7]]


@pytest.mark.parametrize(
    "content",
    [
        SS2,
        "\ufeff" + SS2.replace("\n", "\r\n"),
        SS2.split("\n", 2)[2].replace("   ", "\t").replace(" ", "\t").replace("\t\t", "\t"),
        "1 m C 0.4 0.075 0.025\n\n2 k E 0.2 0.1 0.7",
        "position\tresidue\tp_H\tp_E\tp_C\n1\tM\t0.15\t0.05\t0.8\n2\tK\t0.1\t0.7\t0.2\n",
        '"","aa","E","H","L"\n0,"M",5,15,80\n1,"K",70.0,10,20\n',
        "AA;Coil;Helix;Strand\nM;0,8;0,15;0,05\nK;0,2;0,1;0,7\n",
        "My protein\nsep=,\npos,aa,C,H,E\n1.0,M,0.8,0.15,0.05\n2.0,K,0.2,0.1,0.7\n,,,,\n",
        "# typed\nres  P(C)  P(H)  P(E)\nM 8e-1 0.15 0.05\nK 0.2 0.1 0.7\n",
    ],
)
def test_each_spelling_gives_the_same_profile(tmp_path, content):
    (path := tmp_path / "p.txt").write_bytes(content.encode())
    profile = queries.read_query(path, with_profiles=True).profile
    assert (profile.sequence, profile.alphabet) == ("MK", STATE3)
    np.testing.assert_allclose(profile.probabilities, PROBABILITIES, atol=1e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SS2[:-8], "row 2 has 5 columns, not 6"),
        (SS2 + SS2, "position 1 after 2"),
        (SS2.replace("0.100", "nan"), "row 2"),
        (SS2.replace("0.100", "-0.1"), "are not probabilities"),
        (SS2.replace(" K ", " 7 "), "not an amino acid"),
        (SS2[:34], "holds no row"),
        ("0.8 0.1 0.1\n0.2 0.1 0.7\n", "no header row names"),
        ("C H E H\n0.8 0.1 0.1 0\n", "no header row names"),
        ("C H E\n0 0 0\n", "are not probabilities"),
        ("Conf: 99\nPred: CE\n  AA: MK\n", "no probabilities"),
        ("C H E\n" + 40_001 * "1 0 0\n", "limit of 40,000"),
    ],
    ids=range(11),
)
def test_invalid_profile_is_rejected_with_the_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        profiles.parse_profile(content)


def test_eight_states_may_lack_the_pi_helix():
    prediction = profiles.parse_prediction("H G E B T S C\n0.1 0.6 0 0 0 0 0.3\n")
    assert (prediction.sequence, prediction.string, prediction.alphabet) == ("X", "G", DSSP8)


@pytest.mark.parametrize("seed", range(3))
def test_written_files_round_trip(seed):
    rng = np.random.default_rng(seed)
    string, probabilities = "".join(rng.choice(list(STR2), 30)), rng.dirichlet(np.ones(13), 30)
    expected = Secondary(30 * "A", string, probabilities, rng.random(30), None)
    ss2, table = (
        profiles.parse_prediction(content) for _, content in secondary.format_files(expected)
    )
    assert (ss2.string, table.string) == (expected.state3, string)
    np.testing.assert_allclose(table.profile.probabilities, probabilities, atol=3e-4)
    np.testing.assert_allclose(ss2.profile.probabilities, expected.state3_probabilities, atol=2e-3)


def test_secondary_record_round_trips_with_region_numbering():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(13), 3)
    profile = Profile("MKV", STR2, probabilities[::-1])
    expected = Secondary("MKV", "CHC", probabilities, np.array([0.25, np.nan, 1]), profile)
    ss2, table, profile_table = dict(secondary.format_files(expected, 94)).values()
    assert ss2.splitlines()[2].startswith("  94 M") and table.splitlines()[3].startswith("96\tV")
    actual = secondary.parse_secondary(table, profile_table)
    assert (actual.sequence, actual.str2) == ("MKV", "CHC")
    np.testing.assert_array_equal(actual.accessibility, expected.accessibility)
    np.testing.assert_allclose(actual.profile.probabilities, profile.probabilities, atol=3e-4)


@pytest.mark.parametrize("name", ["1CRN", "3e7u", "example"])
def test_psipred_ss2_and_horiz_agree(data, name):
    ss2, horiz = (
        profiles.parse_prediction((data / f"formats/{name}.{e}").read_text())
        for e in ("ss2", "horiz")
    )
    assert ss2.sequence == horiz.sequence and len(ss2.string) == len(horiz.string) > 30
