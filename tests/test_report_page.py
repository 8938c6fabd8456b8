"""The report and the batch's index, operated in Chromium with real pointer and key events."""

import dataclasses
import io
import json
import re
import shutil

import gemmi
import numpy as np
import pytest
from PIL import Image, ImageColor
from playwright.sync_api import expect, sync_playwright
from scipy.spatial.transform import Rotation

import rdvp
from rdvp.core.distances import Distances
from rdvp.core.estimates import Censored
from rdvp.core.records import CA, Structure
from rdvp.formats import models, structures
from rdvp.report import batch_index, page
from tests.report_builders import (
    MARKUP,
    build_backbone,
    build_contact_list,
    build_data,
    compute_beta_distances,
)

DATA = build_data()
TIMEOUT_MS = 30_000
SELECTION_COLOURS = ("#e0199b", "#0f9d58")

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def tab(browser):
    """A page that fails the test if it logs an error, opens a dialog or requests another file."""
    with browser.new_context(offline=True, viewport={"width": 1000, "height": 1400}) as context:
        tab = context.new_page()
        errors = []
        urls = []
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
        tab.on("dialog", lambda dialog: (errors.append(dialog), dialog.dismiss()))
        tab.on("request", lambda request: urls.append(request.url))
        yield tab
    assert not errors
    assert all(re.fullmatch(r"file:.*\.html(#.*)?|blob:.*", url) for url in urls)


@pytest.fixture
def open_report(tab, tmp_path):
    """A function that renders a `ReportData` and opens it at an address fragment."""

    def open_data(data=DATA, fragment=""):
        path = tmp_path / "report.html"
        path.write_text(page.render_page(data), encoding="utf-8")
        open_file(tab, path, fragment)

    return open_data


@pytest.fixture(scope="module")
def result_directory(tmp_path_factory):
    """A saved prediction of residues 3 to 35 of the hairpin."""
    directory = tmp_path_factory.mktemp("prediction")
    (directory / "p.fasta").write_text(f">{MARKUP}\n{DATA.sequence}\n", encoding="utf-8")
    settings = {"model": "msa", "until": "backbone", "decoys": 8, "region": (3, 35)}
    rdvp.predict(directory / "p.fasta", **settings).save(directory / "result")
    return directory / "result"


def open_file(tab, path, fragment=""):
    tab.goto(path.as_uri() + fragment)
    tab.wait_for_selector("body[data-ready]")


def get_point(tab, selector, x_fraction, y_fraction):
    box = tab.locator(selector).bounding_box()
    return box["x"] + x_fraction * box["width"], box["y"] + y_fraction * box["height"]


def get_pair_point(tab, row, column, span=35):
    return get_point(tab, "#map", (column + 0.5) / span, (row + 0.5) / span)


def drag_pointer(tab, start, end):
    tab.mouse.move(*start)
    tab.mouse.down()
    tab.mouse.move(*end, steps=2)
    tab.mouse.up()


def type_selection(tab, text):
    tab.fill("#selection-input", text)
    tab.keyboard.press("Enter")
    return tab.inner_text("#selection")


def get_fragment(tab):
    return tab.evaluate("location.hash")


def get_map_window(tab):
    """Returns the first column, the first row and the span."""
    return [int(value) for value in tab.get_attribute("#map svg", "viewBox").split()[:3]]


def get_marked_letters(tab, class_name):
    return "".join(tab.locator(f"#sequence .{class_name}").all_inner_texts())


def capture_pixels(tab, selector="#structure"):
    return np.asarray(Image.open(io.BytesIO(tab.locator(selector).screenshot())).convert("RGB"))


def count_pixels(pixels, colour):
    """Counts the saturated pixels with the hue of `colour`, which lighting does not change."""
    hue, saturation, _ = np.asarray(Image.fromarray(pixels).convert("HSV"), int).transpose(2, 0, 1)
    expected_hue = Image.new("RGB", (1, 1), colour).convert("HSV").getpixel((0, 0))[0]
    return np.sum((abs(hue - expected_hue) < 3) & (saturation > 120))


def test_users_text_stays_text(tab, open_report):
    templates = [{"name": MARKUP, "identity": 0.5, "coverage": 1.0, "residues": [[1, 9]]}]
    texts = {"title": MARKUP, "subtitle": MARKUP, "verdict": MARKUP, "remarks": [MARKUP]}
    open_report(dataclasses.replace(DATA, templates=templates, **texts), "#pair=<b>1,2")
    assert tab.title() == MARKUP
    for selector in ("h1", "#subtitle", "#verdict", "#remarks", "#templates td"):
        assert tab.inner_text(selector) == MARKUP
    assert '"<b>1" is not a residue' in tab.inner_text("#selection")
    assert not tab.locator("b, img").count()
    assert tab.inner_text("#sequence") == DATA.sequence


@pytest.mark.parametrize("first_number", [1, 9990])
def test_address_opens_a_pair(tab, open_report, first_number):
    numbers = first_number + 6, first_number + 16
    open_report(build_data(first_number=first_number), "#pair={},{}".format(*numbers))
    distance = compute_beta_distances(build_backbone(35))[6, 16]
    lines = tab.inner_text("#selection").splitlines()
    assert lines[:2] == ["K{} and G{}".format(*numbers), f"CB–CB in model 1: {distance:.1f} Å"]
    pixels = capture_pixels(tab)
    assert all(count_pixels(pixels, colour) > 50 for colour in SELECTION_COLOURS)
    tab.click("#focus-structure")
    assert count_pixels(capture_pixels(tab), "#e0199b") > count_pixels(pixels, "#e0199b")
    tab.goto(tab.url.partition("#")[0] + f"#residues={first_number}")
    expect(tab.locator("#selection span").first).to_have_text(f"M{first_number}")


def test_pair_values_are_exact_to_the_printed_decimal(tab, open_report):
    errors = np.random.default_rng(1).uniform(0.2, 31.75, (35, 35))
    errors[0, 34] = 31.7
    open_report(build_data(model_count=0, aligned_error=errors))
    distances = DATA.restraints
    for row, column in [(4, 8), (8, 4), (12, 22), (0, 34), (20, 33), (15, 2)]:
        tab.mouse.click(*get_pair_point(tab, row, column))
        mean, sigma = distances.cb_mean[row, column], distances.cb_sigma[row, column]
        text = tab.inner_text("#selection")
        assert f"Predicted: {'over 20' if mean >= 20 else f'{mean:.1f} ± {sigma:.1f}'} Å" in text
        assert f"probability: {distances.contact[row, column]:.2f}" in text
        assert text.endswith(f"{row + 1}: {errors[row, column]:.1f} Å")
        assert get_fragment(tab) == f"#pair={row + 1},{column + 1}"


def test_far_pair_has_no_mean_distance(tab, open_report):
    near = np.full((35, 35), 0.9, np.float32)
    near[0, 1:3] = 0, 0.3
    estimate = Censored.from_log_normal(near, np.full_like(near, 2.5), np.full_like(near, 0.1))
    distances = Distances.from_estimates(DATA.sequence, {"cb": estimate})
    open_report(build_data(model_count=0, restraints=distances))
    assert "Predicted: over 20 Å" in type_selection(tab, "1,2")
    assert "Predicted: probably over 20 Å" in type_selection(tab, "1,3")
    assert "±" in type_selection(tab, "1,4")


def test_typed_selections(tab, open_report):
    open_report(build_data(model_count=0))
    for text, expected, fragment in [
        ("k7 and W13", "K7 and W13", "#pair=7,13"),
        (" 7 ; 13 ", "K7 and W13", "#pair=7,13"),
        ("13 – 7", "K7–W13\n7 residues", "#residues=7-13"),
        ("1-3,7-13", "M1–E3 against K7–W13", "#block=1-3,7-13"),
        ("1,2,3", "M1, S2, E3", "#residues=1,2,3"),
        ("A7", "Residue 7 is K, not A.", ""),
        ("7,36", "Residue 36 is outside 1–35.", ""),
        ("0", "Residue 0 is outside 1–35.", ""),
        ("-3", '"-3" is not a residue such as M1.', ""),
    ]:
        assert type_selection(tab, text).startswith(expected)
        assert get_fragment(tab) == fragment


def test_residue_is_marked_everywhere(tab, open_report):
    open_report()
    tab.hover("#sequence [data-index='12']")
    assert tab.inner_text("#tooltip").startswith("W13\nConfidence: 72")
    for overlay in ("#map", "#tracks"):
        assert tab.locator(f"{overlay} .marker[x='12']").count()

    ring_centre = get_point(tab, ".hover-ring", 0.5, 0.5)
    tab.mouse.move(*ring_centre)
    expect(tab.locator("#sequence .hovered")).to_have_count(1)
    residue = tab.inner_text("#tooltip").split()[0]
    assert abs(int(residue[1:]) - 13) <= 4  # The same helix may pass in front.
    tab.mouse.click(*ring_centre)
    assert tab.inner_text("#selection").split()[0] == residue

    tab.mouse.click(*get_point(tab, "#tracks", 30.5 / 35, 0.5))
    assert get_marked_letters(tab, "first-selection") == "K"
    tab.click("#sequence [data-index='1']", modifiers=["Shift"])
    assert get_fragment(tab) == "#pair=31,2"


def test_dragging_a_block_selects_its_residues_in_3d(tab, open_report):
    open_report(build_data(aligned_error=np.arange(35.0)[:, None].repeat(35, 1)))
    pixels = capture_pixels(tab)
    assert all(count_pixels(pixels, colour) < 20 for colour in SELECTION_COLOURS)
    drag_pointer(tab, get_pair_point(tab, 10, 34), get_pair_point(tab, 2, 12))
    assert get_fragment(tab) == "#block=3-11,13-35"
    assert "Mean aligned error: 6.0 Å" in tab.inner_text("#selection")
    assert get_marked_letters(tab, "first-selection") == DATA.sequence[2:11]
    assert get_marked_letters(tab, "second-selection") == DATA.sequence[12:]
    pixels = capture_pixels(tab)
    row_pixels, column_pixels = (count_pixels(pixels, colour) for colour in SELECTION_COLOURS)
    assert column_pixels > row_pixels > 500
    drag_pointer(tab, *(get_point(tab, "#tracks", x / 35, 0.5) for x in (4.5, 9.5)))
    assert get_fragment(tab) == "#residues=5-10"


def test_map_of_a_long_chain_keeps_each_contact_and_zooms_to_it(tab, open_report):
    contact = np.zeros((1000, 1000), np.float32)
    rows = 11 * np.arange(1, 21)
    contact[rows, rows + 701] = 1
    open_report(build_data(1000, model_count=0, restraints=build_contact_list(contact)))
    is_contact = (capture_pixels(tab, "#map canvas") == ImageColor.getrgb("#08306b")).all(-1)
    assert np.sum(np.diff(is_contact.any(1).astype(int)) == 1) == len(rows)

    tab.mouse.click(*get_pair_point(tab, 110, 811, span=1000))
    for _ in range(4):
        tab.click("#zoom-in")
    tab.hover("#map")
    tab.focus("#map")
    tab.mouse.wheel(0, -200)
    expect(tab.locator("#map svg")).to_have_attribute("viewBox", re.compile(r" 3[12]$"))
    first_column, first_row, span = get_map_window(tab)
    tab.mouse.click(*get_pair_point(tab, 110 - first_row, 811 - first_column, span))
    assert "probability: 1.00" in tab.inner_text("#selection")
    assert "810" in tab.inner_text("#column-axis") and "110" in tab.inner_text("#row-axis")

    tab.keyboard.down("Shift")
    drag_pointer(tab, get_pair_point(tab, 0, 0, span), get_pair_point(tab, 3, 5, span))
    tab.keyboard.up("Shift")
    assert get_map_window(tab) == [first_column - 5, first_row - 3, span]
    tab.click("#reset-map")
    assert get_map_window(tab) == [0, 0, 1000]


def test_keyboard_operates_the_model_the_map_and_the_sequence(tab, open_report):
    def tab_to(element_id):
        for _ in range(30):
            tab.keyboard.press("Tab")
            if tab.evaluate("document.activeElement.id") == element_id:
                return
        pytest.fail(f"Tab does not reach #{element_id}")

    def press_keys(*keys):
        for key in keys:
            tab.keyboard.press(key)
        return get_fragment(tab)

    open_report()
    tab_to("structure")
    initial_pixels = capture_pixels(tab)
    for key in ("ArrowLeft", "+"):
        press_keys(key)
        assert not np.array_equal(capture_pixels(tab), initial_pixels)
    press_keys("0")
    assert np.array_equal(capture_pixels(tab), initial_pixels)
    tab_to("map")
    assert press_keys("ArrowDown", "ArrowRight", "ArrowRight") == "#pair=2,3"
    assert press_keys("Shift+ArrowDown", "Shift+ArrowLeft", "+") == "#block=2-3,2-3"
    assert get_map_window(tab) == [0, 0, 18]
    tab_to("sequence")
    assert press_keys("End", "Shift+ArrowLeft", "Shift+ArrowUp") == "#residues=24-35"
    assert press_keys("Escape") == ""


def test_each_control_changes_the_picture_and_back_restores_it(tab, open_report):
    open_report()
    pictures = [capture_pixels(tab).tobytes()]
    for operate_control in (
        lambda: tab.check("#models input >> nth=2"),
        lambda: tab.check("#side-chains"),
        lambda: tab.check("#all-models"),
        lambda: tab.select_option("#colour", "Position"),
        lambda: drag_pointer(tab, *(get_point(tab, "#structure", x, 0.02) for x in (0.1, 0.3))),
    ):
        operate_control()
        tab.hover("h1")
        pictures.append(capture_pixels(tab).tobytes())
    assert len(set(pictures)) == len(pictures)
    tab.click("#zoom-in")
    tab.wait_for_function("() => history.state.map.span === 18")

    tab.goto("about:blank")
    tab.go_back()
    tab.wait_for_selector("body[data-ready]")
    assert tab.input_value("#model") == "Model 3" and tab.is_checked("#models input >> nth=2")
    assert tab.is_checked("#side-chains") and get_map_window(tab)[2] == 18
    difference = capture_pixels(tab).ravel() - np.frombuffer(pictures[-1], np.uint8).astype(int)
    assert np.abs(difference).mean() < 0.1


def test_downloads_hold_the_selected_model(tab, open_report):
    def download_file(selector):
        with tab.expect_download() as event:
            tab.click(selector)
        return event.value

    open_report(fragment="#model=2")
    model = download_file("#download-model")
    assert model.suggested_filename == "protein_model_2.pdb"
    assert model.path().read_text() == DATA.pdb_texts[1]
    picture = Image.open(download_file("#download-picture").path()).convert("RGB")
    assert count_pixels(np.asarray(picture), "#facd1e") > 500


def test_uncalibrated_model_is_not_coloured_by_confidence(tab, open_report):
    open_report(build_data(predicted_tm=None), "#colour=confidence&residues=5")
    assert tab.locator("#colour option").all_inner_texts() == ["Position"]
    for selector in ("#structure-legend", "#tracks", "#selection"):
        assert "Confidence" not in tab.inner_text(selector)
    assert tab.locator("#models tbody td").all_inner_texts()[1:3] == ["unknown", "unknown"]


def test_native_shows_where_the_model_is_wrong(tab, open_report):
    backbone = build_backbone(35)
    coords = backbone.coords.copy()
    coords[:2] = np.nan
    coords[30:] += [0, 0, 9]
    rotation = Rotation.from_rotvec([1, 2, 3]).as_matrix()
    native = dataclasses.replace(backbone, coords=coords @ rotation + 50)
    open_report(build_data(first_number=11, native=native, scores=[("TM-score", "0.71")]))
    assert tab.inner_text("#scores tbody").split() == ["TM-score", "0.71"]
    assert "Error: the distance" in tab.inner_text("#tracks")
    pixels = capture_pixels(tab)
    assert count_pixels(pixels, "#2c6fb3") > count_pixels(pixels, "#b2182b") > 500
    assert "Unresolved" in type_selection(tab, "11")
    assert "Error: 0.0 Å" in type_selection(tab, "20")
    assert "Error: 9.0 Å" in type_selection(tab, "43")
    expected = compute_beta_distances(native)[9, 32]
    assert f"Native: {expected:.1f} Å" in type_selection(tab, "20,43")
    assert "Native: unresolved" in type_selection(tab, "11,43")
    maps = set()
    layer_count = tab.locator("#layer option").count()
    for index in range(layer_count):
        tab.select_option("#layer", index=index)
        maps.add(tab.evaluate("document.querySelector('#map canvas').toDataURL()"))
    assert len(maps) == layer_count == 6


ANNOTATIONS = {
    "domains": [
        {"residues": [[101, 110], [131, 135]], "predicted_tm": 0.61},
        {"residues": [[111, 130]], "predicted_tm": 0.42},
    ],
    "regions": [{"kind": "signal", "first": 101, "last": 105}],
    "templates": [{"name": "1abc:A", "identity": 0.52, "coverage": 0.4, "residues": [[111, 124]]}],
    "bounds": [
        {"residue1": 101, "residue2": number, "atom": "NZ", "min_distance": 0.0}
        | {"max_distance": limit, "distance": distance, "satisfied": distance < limit}
        | {"measured_atom": "CB"}
        for number, distance, limit in ((105, 6.1, np.inf), (118, 23.4, 12.0))
    ],
}


def test_annotations_are_listed_and_selectable(tab, open_report):
    open_report(build_data(first_number=101, **ANNOTATIONS))
    assert count_pixels(capture_pixels(tab), "#e5322d") > 100
    assert tab.locator("#map .dot:not(.halo)").count() == 2
    tab.uncheck("#show-bounds")
    assert not count_pixels(capture_pixels(tab), "#e5322d")
    for table, first_row, selection in [
        ("domains", "1 M101–I110, K131–E135 0.61", "residues=101-110,131-135"),
        ("regions", "signal peptide M101–Q105", "residues=101-105"),
        ("templates", "1abc:A 52% 40%", "residues=111-124"),
        ("bounds", "M101, D118 NZ up to 12 Å 23.4 Å (CB) violated", "pair=101,118"),
    ]:
        assert tab.inner_text(f"#{table} tbody tr").split() == first_row.split()
        tab.click(f"#{table} button")
        assert get_fragment(tab) == f"#{selection}&restraints=false"
    assert type_selection(tab, "103").endswith("Domain 1\nRegion: signal peptide")


def test_narrow_window_and_dark_mode(tab, open_report):
    open_report(build_data(first_number=101, title=200 * "x", **ANNOTATIONS), "#pair=101,120")
    tab.set_viewport_size({"width": 320, "height": 640})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 320
    selectors = ("header", "#structure", "#map")
    assert all(np.median(capture_pixels(tab, selector)) > 128 for selector in selectors)
    tab.emulate_media(color_scheme="dark")
    expect(tab.locator("#map-scale")).to_have_attribute("style", re.compile("18, 23, 29"))
    assert all(np.median(capture_pixels(tab, selector)) < 128 for selector in selectors)


def test_page_without_webgl_still_measures_pairs(tab, open_report):
    tab.add_init_script("OffscreenCanvas.prototype.getContext = () => null; console.error = Number")
    open_report(fragment="#pair=3,9")
    assert "WebGL" in tab.inner_text("#structure")
    assert "CB–CB in model 1" in tab.inner_text("#selection")


@pytest.mark.parametrize(
    ("data", "canvas_count"),
    [(DATA, 2), (build_data(model_count=0), 1), (build_data(model_count=0, restraints=None), 0)],
    ids=["models", "distances", "secondary"],
)
def test_notebook_frame_is_interactive(tab, data, canvas_count):
    tab.set_content(page.render_iframe(data))
    frame = tab.frame_locator("iframe")
    frame.locator("body[data-ready]").wait_for()
    assert frame.locator("canvas:visible").count() == canvas_count
    frame.locator("#sequence [data-index='6']").click()
    assert frame.locator("#selection").inner_text().startswith("K7")


def test_saved_report_agrees_with_the_result_files(tab, result_directory):
    open_file(tab, result_directory / "report.html", "#pair=7,13")
    summary = json.loads((result_directory / "summary.json").read_text())
    assert tab.inner_text("h1") == MARKUP
    assert tab.inner_text("#verdict") == summary["verdict"]
    chain = gemmi.read_structure(str(result_directory / "model_1.pdb"))[0][0]
    first, second = (chain[number][0]["CB"][0].pos for number in ("7", "13"))
    lines = tab.inner_text("#selection").splitlines()
    assert lines[:2] == ["K7 and W13", f"CB–CB in model 1: {first.dist(second):.1f} Å"]
    contact = np.load(result_directory / "distances.npz")["contact"][4, 10]
    assert f"Contact probability: {contact:.2f}" in lines


def test_score_adds_the_native_to_a_saved_report(tab, cli, result_directory, tmp_path):
    native = build_backbone(35)
    (tmp_path / "native.pdb").write_text(models.format_pdb(Structure.from_backbone(native)))
    arguments = "--native", tmp_path / "native.pdb", "--report", tmp_path / "scored.html"
    status, output, _ = cli("score", result_directory, *arguments)
    assert status == 0
    open_file(tab, tmp_path / "scored.html", "#pair=13,23")
    expected = compute_beta_distances(native)[12, 22]
    assert f"Native: {expected:.1f} Å" in tab.inner_text("#selection")
    assert tab.inner_text("#scores td >> nth=1") == f"{json.loads(output)['tm']:.2f}"


def test_saved_models_are_superposed(result_directory):
    paths = sorted(result_directory.glob("model_*.pdb"))
    first, *others = (structures.read_backbone(path).coords[:, CA] for path in paths)
    assert len(others) == 4
    for other in others:
        _, min_residual = Rotation.align_vectors(first - first.mean(0), other - other.mean(0))
        min_rmsd = min_residual / np.sqrt(len(first))
        assert np.median(np.linalg.norm(other - first, axis=1)) < min_rmsd + 0.1


INDEX_ROWS = [
    {"name": "p10", "predicted_tm": 0.5, "esm_llr": 0.0, "report": "p10/report.html"},
    {"name": "p9", "predicted_tm": 0.9, "esm_llr": -10.5, "mutations": "F52D"},
    {"name": "bad", "record": MARKUP, "predicted_tm": None, "status": f"error: {MARKUP}"},
    {"name": "p #1%", "predicted_tm": 0.7, "esm_llr": -2.0, "report": "p #1%/report.html"},
]


def test_index_sorts_filters_and_links(tab, tmp_path):
    def list_names():
        return tab.locator("tbody th:visible").all_inner_texts()

    (tmp_path / "index.html").write_text(batch_index.render_index(INDEX_ROWS), encoding="utf-8")
    (tmp_path / "p #1%").mkdir()
    (tmp_path / "p #1%/report.html").write_text("<title>report</title>")
    tab.set_viewport_size({"width": 320, "height": 640})
    tab.goto((tmp_path / "index.html").as_uri())
    assert tab.evaluate("document.documentElement.scrollWidth") <= 320
    assert not tab.locator("b, img").count()
    titles = ["Protein", "Predicted TM", "Mutations", "ESM-2 LLR", "Status"]
    assert tab.locator("thead th").all_inner_texts() == titles
    assert tab.locator("dt").all_inner_texts() == titles
    for title, expected in [
        ("Predicted TM", ["p9", "p #1%", "p10", MARKUP]),
        ("Predicted TM", ["p10", "p #1%", "p9", MARKUP]),
        ("Protein", [MARKUP, "p #1%", "p9", "p10"]),
        ("ESM-2 LLR", ["p10", "p #1%", "p9", MARKUP]),
    ]:
        tab.get_by_role("button", name=title).press("Enter")
        assert list_names() == expected
    tab.click("text=p #1%")
    expect(tab).to_have_title("report")
    tab.go_back()
    assert list_names() == expected
    tab.fill("#filter", "f52")
    assert list_names() == ["p9"]


def test_only_a_rendered_index_is_recognised():
    assert batch_index.is_index(batch_index.render_index([]))
    assert not batch_index.is_index(page.render_page(build_data(model_count=0)))
    assert not batch_index.is_index('<!doctype html>\n<table id="proteins">')
