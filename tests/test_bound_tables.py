"""Users' restraint tables: formats, matching to proteins, and residue numbering."""

import logging

import pytest

from rdvp.core.errors import InputError
from rdvp.core.evidence import DistanceBound
from rdvp.core.records import Alignment
from rdvp.formats import bounds
from rdvp.formats.queries import Query
from tests import builders

UBIQUITIN = Query("ubq", Alignment.from_sequence(builders.UBIQUITIN), record="sp|P0CG48|UBC_HUMAN")
PEPTIDE = Query("peptide", Alignment.from_sequence("MCKVLAECGH"), record="peptide")
HEADER = "residue1,residue2,max_distance"


@pytest.fixture
def select_bounds(tmp_path):
    def select(content, queries=(UBIQUITIN,), **options):
        (tmp_path / "links.csv").write_text(content, "utf-8")
        table = bounds.read_bound_table(tmp_path / "links.csv")
        table.check_proteins(queries)
        return [table.select_bounds(query, **options) for query in queries]

    return select


@pytest.mark.parametrize(
    ("content", "max_distance"),
    [
        (f"{HEADER}\n6,48,12.5\n", 12.5),
        ("Links of May\n\nResidue 1;Residue 2;Max distance (Å)\r\nK48;Lys6;12,5\r\n;;\r\n", 12.5),
        ("max_distance residue2 residue1\n12.5 48.0 6\n12.5 6 48\n", 12.5),
        (f"{HEADER},min_distance,atom,protein\n6,48,12.5 Å,,Cα,P0CG48\n", 12.5),
        ("6 48 0.05\n", 10),
        ("residueFrom,residueTo,FDR\n48,6,1e-2\n", 10),
        ("Score\tProtein1\tProtein2\tLinkPos1\tLinkPos2\n9.1\tUBC_HUMAN\tubc_human\t6\t48\n", 30),
        ("Protein 1,SeqPos 1,Protein 2,SeqPos 2\nother_name,6,other_name,48\n", 30),
        (
            "Protein1,PepPos1,PepSeq1,LinkPos1,Protein2,PepPos2,PepSeq2,LinkPos2\n"
            "ubq,1,MoxQIFVKTLTGK,6,ubq,43,LIFAGKQLEDGR,6\n",
            30,
        ),
        ("Protein1,PepPos1,LinkPos1,Protein2,PepPos2,LinkPos2\nubq,5,2,,,44\n", 30),
    ],
)
def test_each_format_gives_the_same_pair(select_bounds, content, max_distance):
    assert select_bounds(content) == [(DistanceBound(5, 47, max_distance),)]


def test_unusable_crosslinks_are_counted_in_the_log(select_bounds, caplog):
    rows = ["ubq,6,ubq,48,", "ubq,6,ubq,48,", "ubq,6,ubq,11,TRUE", "ubq,6,,,", "ubq,6,e2,9,"]
    rows += ["ubq,6;11,ubq,48,", "ubq,6,ubq,6,"]
    with caplog.at_level(logging.WARNING, "rdvp"):
        actual = select_bounds("\n".join(["Protein1,AbsPos1,Protein2,AbsPos2,Decoy2", *rows]))
    assert actual == [(DistanceBound(5, 47, 30),)]
    expected = "decoy: 1, mono-link: 1, between proteins: 1, ambiguous: 1, between copies: 1"
    assert expected in caplog.text


def test_rows_are_matched_to_the_proteins_of_a_batch(select_bounds, caplog):
    content = f"protein,{HEADER},min_distance,atom\nubq,6,48,20,8,CB\nPeptide,2,8,,,SG\nx,1,9,8\n"
    with caplog.at_level(logging.WARNING, "rdvp"):
        actual = select_bounds(content, [UBIQUITIN, PEPTIDE])
    assert actual == [(DistanceBound(5, 47, 20, 8, "CB"),), (DistanceBound(1, 7, 2.5, 0, "SG"),)]
    assert "left out the rows of x" in caplog.text
    with pytest.raises(InputError, match="line 2 names no protein"):
        select_bounds(f"{HEADER}\n2,8,10\n", [UBIQUITIN, PEPTIDE])


def test_numbers_refer_to_the_whole_protein_with_a_region(select_bounds):
    content = f"{HEADER}\nK11,K48,12\nK6,K48,12\n"
    assert select_bounds(content, region=(10, 60)) == [(DistanceBound(1, 38, 12),)]
    actual = select_bounds(f"{HEADER}\nC95,C101,8\n", [PEPTIDE], first_residue_number=94)
    assert actual == [(DistanceBound(1, 7, 8),)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{HEADER}\n6,48,12\n\n6,77,12\n", "line 4: residue 77 is outside ubq, which has .* 1-76"),
        (f"{HEADER}\n0,48,12\n", "residue 0 is outside"),
        (f"{HEADER}\nK7,48,12\n", "residue 7 of ubq is T, not K"),
        (f"{HEADER},atom\n6,48,3,SG\n", "residue 6 of ubq is K, but atom SG requires a cysteine"),
        (f"{HEADER},atom\n6,48,12,NZ\n", "atom must be one of CA, CB, SG"),
        (f"{HEADER}\n6,48,nan\n", "max_distance must be a distance"),
        (f"{HEADER}\n6,48,1.2\n", "the unit is Å"),
        (f"{HEADER}\n6,48,12,5\n", "line 2 has 4 cells, not 3"),
        (f"{HEADER}\n6,6,12\n", "are both 6"),
        (f"{HEADER}\n6.5,48,12\n", "residue1 must be a residue"),
        (f"{HEADER},min_distance\n6,48,12,15\n", "min_distance=15 exceeds max_distance=12"),
        (f"{HEADER},protein\n6,48,12,gfp\n", r"its proteins \(gfp\) are not in the input"),
        (f"{HEADER}\n", "holds no restraint"),
        ("6 48 12\n", "is not AlphaLink's 'i j FDR', and there is no header"),
        ("6 48" + 128 * " 0.01", "distograms"),
        (
            "Protein1,PepPos1,PepSeq1,LinkPos1,Protein2,LinkPos2\nubq,2,MQIFVK,6,ubq,48\n",
            "residue 7 of ubq is T, not K",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_invalid_table_is_rejected_with_the_file_and_the_cause(select_bounds, content, cause):
    with pytest.raises(InputError, match=f"links.csv: .*{cause}"):
        select_bounds(content)
