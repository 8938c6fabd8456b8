"""Reading sequences and alignments, in all formats, and naming their results."""

import bz2
import gzip
import json
import logging
import lzma
import tracemalloc

import numpy as np
import pytest
from Bio import AlignIO
from Bio.Align import MultipleSeqAlignment
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord

from rdvp.core import residues
from rdvp.core.errors import InputError
from rdvp.formats import queries
from tests import builders

CLEAN = b">p one\nMKVLAEGHW\nDERT\n"
ROWS = ["MKVLAEGH", "MR-LAEGW", "--VLSEGH"]


def write_and_read(tmp_path, name, content, aligned=None):
    (tmp_path / name).write_bytes(content)
    return queries.read_query(tmp_path / name, aligned)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.fasta", CLEAN.replace(b"\n", b"\r\n")),
        ("p.fasta", CLEAN.replace(b"\n", b"\r")),
        ("p.fasta", b"\xef\xbb\xbf" + CLEAN),
        ("p.fasta", b"\n\n" + CLEAN.lower() + b"\n \n"),
        ("p.fasta", CLEAN.rstrip() + b"*"),
        ("p.fasta", b">p caf\xe9\n 1 MKVLA EGHW\n10 DERT"),
        ("p.txt", b"MKVLAEGHW\nDERT\n"),
        ("p.fasta", b">p\nMKVJAZGHWBERT"),
        ("p.fa.gz", gzip.compress(CLEAN, mtime=0)),
        ("p.fasta", b">p\nMKVLAEGH(TRP)D(CGU)RT"),
        ("p.fasta", b">p\nMet-Lys-Val-Leu-Ala-Glu-Gly-His-Trp-Asp-Glu-Arg-Thr"),
        ("p.txt", b"        10         20\nMKVLAEGHWD ERT\n"),
        ("x.txt", b"p MKVLAEGHWDERT\n"),
        ("x.pir", b">P1;p\nan enzyme\nMKVLAEGHW\nDERT*\n"),
        ("x.pir", b">P1;p\n\nMKVLAEGHWDERT*\n"),
        ("x.csv", b"ID;Sequence\r\np;MKVLAEGHWDERT\r\n;\r\n"),
        ("x.tsv", b"Entry\tLength\tSequence\np\t13\tMKVLAEGHWDERT\n"),
        ("p.yaml", b"sequences:\n- protein: {id: N, sequence: MKVLAEGHWDERT, msa: empty}\n"),
        ("x.json", b'{"name": "p", "sequences": [{"protein": {"sequence": "MKVLAEGHWDERT"}}]}'),
        ("p.fa.xz", lzma.compress(CLEAN)),
        ("p.fa.bz2", bz2.compress(CLEAN)),
    ],
)
def test_sequence_is_invariant_to_encoding_and_layout(tmp_path, name, content):
    query = write_and_read(tmp_path, name, content)
    assert (query.name, query.alignment.sequence) == ("p", "MKVLAEGHWDERT")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.a3m", "#A3M#\n>ss_pred\nCCHHHHCC\n>q\nMKVL\nAEGH\n>b\nMR-LaaAEGW\n\0>c\n--VLSEGHk\n"),
        ("a.a3m", "#8\t1\n>q\nMKVLAEGH\n>b\nMR-LAEGW\n>c\n--VLSEGH\n"),
        ("a.a2m", ">q\nMKVL..AEGH\n>b\nMR-LaaAEGW\n>c\n--VL..SEGH\n"),
        ("a.fasta", ">q\nMKVL--AEGH\n>b\nmr-laaaegw\n>c\n..VL--SEGH\n"),
        ("a.aln", "\n".join(ROWS)),
        ("a.a3m", ">design_consensus\nMKVLAEGH\n>b\nMR*LAEGW\n>c\n-*VLSEGH*\n"),
        ("a.a3m", ">q_consensus\nMRVLAEGW\n>q\nMKVLAEGH\n>b\nMR-LAEGW\n>c\n--VLSEGH\n"),
        ("a.sto", "# STOCKHOLM 1.0\n#=GF ID q-i3\nb MR-LAEGW\nq/1-8 MKVLAEGH\nc --VLSEGH\n//\n"),
        ("a.sto", "# STOCKHOLM 1.0\nq MKVL\nq MR-L\nq --VL\n\nq AEGH\nq AEGW\nq SEGH\n//\n"),
        ("a.sto", "# STOCKHOLM 1.0\nq MKVL\nb MR-L\nb --VL\nq AEGH\nb AEGW\nb SEGH\n//\n"),
        ("a.aln", "CLUSTAL\n\nss_conf 99887766\nq MKVLAEGH\nb MR-LAEGW\nc --VLSEGH\n"),
        ("a.psi", "QUERY MKVLAEGH\nFIRST MR-LAEGW\nTHIRD --VLSEGH\n"),
        ("a.txt", "1 MKVLAEGH\n2 MR-LAEGW\n3 --VLSEGH\n"),
        ("a.txt", "3 8\nlong_name_1 MKVLAEGH\nb MR?LAEGW\nc --VLSEGH\n"),
        ("a.phy", "3 8\nHomo sapieMKVLAEGH\nMus musculMR-LAEGW\nDanio     --VLSEGH\n"),
        (
            "a.ali",
            "C; comment\n>P1;b\nstructureX:1abc:1:A\nMR/LAEGW*\n>P1;q\nsequence:q:::\nMKVLAEGH*\n"
            ">P1;c\nstructureN:2abc\n--VLSEGH*\n",
        ),
        (
            "a.txt",
            " MSF: 8 Type: P Check: 1 ..\n"
            + "".join(f" Name: {name} oo Len: 8 Check: 1 Weight: 1.0\n" for name in "qbc")
            + "//\n\n  1  8\nq MKVLA EGH\nb MR-LA EGW\nc ~~VLS EGH\n",
        ),
        ("a.csv", "key,sequence\n-1,MKVLAEGH\n-1,MR-LaaAEGW\n7,--VLSEGH\n"),
        (
            "a.sto",
            "# STOCKHOLM 1.0\nq MKVL.\nb MR-La\nc --VL.\n#=GC RF xxxx.\n\n"
            "q AEGH\nb AEGW\nc SEGH\n//\n",
        ),
        ("a.aln", "CLUSTAL W\n\nq MKVL 4\nb MR-L 3\nc --VL 2\n     *\n\nq AEGH\nb AEGW\nc SEGH\n"),
    ],
)
def test_every_alignment_format_gives_the_same_rows(tmp_path, name, text):
    query = write_and_read(tmp_path, name, text.encode())
    assert query.name == "a"
    np.testing.assert_array_equal(
        query.alignment.rows, [residues.encode_sequence(row) for row in ROWS]
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.fasta", b"", "is empty"),
        ("p.fasta", b">p\nMKVLAEG:MKVLAEG", "complex"),
        ("p.a3m", b"#5,5\t1,1\n>101\t102\nMKVLAMKVLA\n", "complex"),
        ("p.fasta", b">p\nATGGCGTACGATCGATCGTAG", "DNA"),
        ("p.fasta", b">p\nMKV", "3 residues"),
        ("p.fasta", b">p\nAUGAAAGUUAAAGAU", "RNA"),
        ("p.a3m", b">101\t102\nMKVLAMKVLA\n>b\tc\nMRVLAMKILA\n", "complex"),
        ("p.a3m", b">101\nMKVLA-----\n>b\nMRVLA-----\n>102\n-----DEGHW\n", "complex"),
        ("p.a3m", b">101\nMKVLA\n>b\nMRVLA\n\0>102\nDEGHW\n\0", "holds 2 alignments"),
        ("p.fasta", b">p\nsample enzyme\nMKVLAEGHWDERT", "'sample enzyme' is text"),
        ("p.fasta", b">p\nMKVLAEGHWDERT\nends here", "'ends here' is text"),
        ("p.fasta", b">p\nUBIQUITIN\nMKVLAEGHWDERT", "'UBIQUITIN' is text"),
        ("p.txt", b"hello world", "text or SMILES"),
        ("p.fasta", b">p\nOCCSSCCO", "text or SMILES"),
        ("p.fasta", b">p\nc1ccccc1", "'1' at position 2"),
        ("p.fasta", b">p\nMKVLAM(ox)EGH", "modified residue"),
        ("p.txt", b"MKVLAEGHWDERT\nMKVLAEGHWAERT\n", "similar lines"),
        ("p.phy", b"3 8\nq MKVLAEGH\nb MR-LAEGW\n", "not valid PHYLIP"),
        ("p.nex", b"#NEXUS\nbegin trees;\ntree a = (b,c);\nend;\n", "not valid NEXUS"),
        (
            "p.yaml",
            b"sequences:\n- protein: {sequence: MKVLAE}\n- protein: {sequence: DERTHW}\n",
            "complex of 2",
        ),
        ("p.yaml", b"sequences:\n- protein: {sequence: MKVLAE, msa: absent.a3m}\n", "absent.a3m"),
        ("p.fasta", b">p\n" + 900 * b"MKV", "2,700 residues"),
        ("p.fasta", b">p\nMKVL*AEGH", "position 5"),
        ("p.a3m", b">q\nMKVLAEGH\n>b\nMKVLAE\n", "record b: has 6 columns, but the query has 8"),
        ("p.fasta", CLEAN.decode().encode("utf-16"), "UTF-8"),
        ("p.fa.gz", gzip.compress(CLEAN, mtime=0)[:-12], "cannot be read"),
    ],
)
def test_bad_input_names_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause) as error_info:
        write_and_read(tmp_path, name, content)
    assert name in str(error_info.value) and "\n" not in str(error_info.value)


def test_batch_has_safe_unique_names_and_an_error_for_an_invalid_record(tmp_path):
    names = ["../../x", "sp|P1|A", "SP|P1|a", "bad"]
    sequences = ["MKVLAE", "MKVLAEG", "MKVLAEGH", "MK"]
    (tmp_path / "b.fa").write_text("".join(map(">{}\n{}\n".format, names, sequences, strict=False)))
    *good, bad = queries.read_queries(tmp_path / "b.fa")
    assert [query.name for query in good] == ["x", "sp_P1_A", "SP_P1_a_2"]
    assert "record bad" in str(bad) and bad.name == "bad"


def test_equal_rows_without_gaps_are_a_batch_unless_aligned_is_set(tmp_path):
    (tmp_path / "b.fa").write_text(">a\nMKVLAE\n>b\nMRVLAE\n")
    assert len(queries.read_queries(tmp_path / "b.fa")) == 2
    assert queries.read_query(tmp_path / "b.fa", aligned=True).alignment.depth == 2


@pytest.mark.parametrize(
    ("name", "format_name"), [("jackhmmer_uniref90.sto", "stockholm"), ("clustalw.aln", "clustal")]
)
def test_real_alignments_agree_with_biopython(data, name, format_name):
    reference_rows = [
        str(row.seq).upper() for row in AlignIO.read(data / "formats" / name, format_name)
    ]
    column_mask = [letter.isalpha() for letter in reference_rows[0]]
    expected = [residues.encode_sequence(row)[column_mask] for row in reference_rows]
    actual = queries.read_query(data / "formats" / name).alignment.rows
    np.testing.assert_array_equal(actual, expected)


def test_input_over_a_limit_is_rejected_before_parsing(tmp_path):
    with pytest.raises(InputError, match="2,000,001 records"):
        write_and_read(tmp_path, "a.a3m", 2_000_001 * b">\n")
    with (tmp_path / "b.a3m").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        queries.read_query(tmp_path / "b.a3m")


def test_compressed_short_lines_are_rejected_in_little_memory(tmp_path):
    (tmp_path / "a.fasta.gz").write_bytes(300 * gzip.compress(200_000 * b"MKVL\n"))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="8,000,000 short lines"):
            queries.read_query(tmp_path / "a.fasta.gz")
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "format_name",
    ["phylip", "phylip-relaxed", "phylip-sequential", "nexus", "pir", "clustal", "stockholm"],
)
def test_alignments_written_by_biopython_round_trip(tmp_path, format_name):
    rows = builders.sample_homologues(2 * builders.UBIQUITIN, 4, 0.7, np.random.default_rng(0))
    rows[2] = 60 * "-" + rows[2][60:]
    entries = [
        SeqRecord(Seq(row), f"row{index}", annotations={"molecule_type": "protein"})
        for index, row in enumerate(rows)
    ]
    AlignIO.write(MultipleSeqAlignment(entries), tmp_path / "a.txt", format_name)
    assert residues.decode_rows(queries.read_query(tmp_path / "a.txt").alignment.rows) == rows


@pytest.mark.parametrize("sequence", [10 * "GAGAGT", 10 * "GGAGGNGGT", "ALAALAALAALAALA"])
def test_repeat_proteins_are_accepted_unchanged(sequence):
    assert queries.parse_sequence(sequence) == sequence


@pytest.mark.parametrize(
    ("name", "content", "messages"),
    [
        ("a.fa", ">p\nMKBLAEGUW", ["replaced B3 by D, U8 by C", "the query is p, of 9"]),
        ("a.fa", ">p\nMK(SEP)LAEG", ["modified residue (SEP) by S"]),
        ("a.a3m", ">ss_pred\nCCHHHC\n>q\nMK-LAE\n>b\nMRVLAE", ["ss_pred", "is q,", "1 columns"]),
        ("a.a3m", ">q_consensus\nMRVLAE\n>q\nMKVLAE", ["consensus row q_consensus", "is q,"]),
        ("a.a3m", "#6\t3\n>101\nMKVLAE", ["3 copies; rdvp predicts one copy"]),
        (
            "a.fa",
            ">A|protein\nMKVLAE\n>B|smiles\nCCCCSCN\n>C|ccd\nSAH\n>D|dna\nGATTAGATTA",
            ["B|smiles, which is a ligand", "C|ccd, which is a ligand", "D|dna, which is a nuc"],
        ),
        ("a.fa", ">protein|a\nMKVLAE\n>ligand|b\nCCCCSCN", ["ligand|b, which is a ligand"]),
        (
            "a.yaml",
            "sequences:\n- protein: {id: [A, B], sequence: MKVLAE}\n- ligand: {ccd: ATP}\n"
            "constraints: [contact]",
            ["left out the 'ligand' entry, 'constraints'", "predicts one copy"],
        ),
    ],
)
def test_log_names_the_query_and_what_was_left_out(tmp_path, caplog, name, content, messages):
    with caplog.at_level(logging.INFO, "rdvp"):
        write_and_read(tmp_path, name, content.encode())
    assert [message for message in messages if message not in caplog.text] == []


@pytest.mark.parametrize("terminator", ["\0", ""])
def test_colabfold_blocks_are_grouped_by_query(tmp_path, terminator):
    blocks = [">101\nMKVLA\n>b\nMRVLA\n", ">102\nDEGHW\n", ">101\nMKVLA\n>c\n-KILA\n"]
    (tmp_path / "a.a3m").write_text("".join(block + terminator for block in blocks))
    actual = {q.name: q.alignment.depth for q in queries.read_queries(tmp_path / "a.a3m")}
    assert actual == {"a_101": 4, "a_102": 1}


def test_job_files_supply_their_alignments(tmp_path):
    a3m = "".join(f">s\n{row}\n" for row in ROWS)
    (tmp_path / "family.a3m").write_text(a3m)
    protein = {"sequence": ROWS[0], "unpairedMsa": a3m}
    jobs = {
        "a.json": json.dumps({"sequences": [{"protein": protein}]}),
        "a.yaml": f"sequences:\n- protein:\n    sequence: {ROWS[0]}\n    msa: ./family.a3m\n",
    }
    for name, content in jobs.items():
        alignment = write_and_read(tmp_path, name, content.encode()).alignment
        assert residues.decode_rows(alignment.rows) == ROWS


def get_names_by_file(directory):
    return {query.source.name: query.name for query in queries.read_queries(directory)}


def test_names_in_a_directory_are_stable_when_files_are_added(tmp_path):
    (tmp_path / "m.fasta").write_text(">query\nMKVLAE\n")
    assert get_names_by_file(tmp_path) == {"m.fasta": "m"}
    headers = {"a.fasta": "query", "b.fa": "gfp", "c.fa": "gfp", "d.fa": "rfp", "e.fa": "e"}
    for name, header in (headers | {"e.a3m": "x"}).items():
        (tmp_path / name).write_text(f">{header}\nMKVLAE\n")
    (tmp_path / "settings.json").write_text("{}")
    assert get_names_by_file(tmp_path) == {
        **{f"{stem}.fasta": stem for stem in "am"},
        **{"b.fa": "b", "c.fa": "c", "d.fa": "rfp", "e.fa": "e_fa", "e.a3m": "e"},
    }


def test_non_ascii_and_reserved_names_stay_distinct_and_meaningful(tmp_path):
    expected = {
        "α-synuclein": "alpha-synuclein",
        "β-synuclein": "beta-synuclein",
        "Δ27": "Delta27",
        "protéine": "proteine",
        "инсулин": "insulin",
        "index.html": "index.html_2",
    }
    (tmp_path / "a.fa").write_text("".join(f">{name}\nMKVLAE\n" for name in expected), "utf-8")
    assert {q.record: q.name for q in queries.read_queries(tmp_path / "a.fa")} == expected


def test_a_region_lifts_the_length_limit():
    assert len(queries.parse_sequence(1000 * "MKV", region=(1, 90))) == 3000
