"""The web page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from running_service import missing
from synthetic import write_entry

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
WAIT = 120_000


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or missing("chromium")
    expect.set_options(timeout=WAIT)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def visit(browser, service):
    """Open an address in a new tab. No tab may fail in a script, or ask another site for anything."""
    home, faults, requests = str(service.base_url), [], []
    with browser.new_context(base_url=home, permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(WAIT)
        context.on("request", lambda request: requests.append(request.url))
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda line: "status of 4" in line.text or faults.append(line.text))

        def open_page(address=""):
            page = context.new_page()
            page.goto(address or home)
            return settled(page)

        yield open_page
    assert not faults
    assert all(url.removeprefix("blob:").startswith(home) for url in requests)


def settled(page):
    page.locator('section:visible[aria-busy="false"]').wait_for()
    return page


def summary(page):
    rows = settled(page).locator("#summary tbody tr").all()
    return [row.locator("td").all_inner_texts() for row in rows]


def downloaded(page):
    with settled(page).expect_download() as pending:
        page.locator("#download").click()
    return pending.value.suggested_filename, pending.value.path().read_bytes()


def test_choosing_a_type_shows_its_numbers_and_curves(visit, service):
    page = visit()
    assert f"{service.get('/api/v1/status').json()['chains']:,} chains" in page.inner_text("#status")
    page.get_by_label("Remove").last.click()
    choices = {"Second residue": "TRP", "Second atom": "CB", "Residues apart": "2", "Residue i + 1": "GLY"}
    for label, value in choices.items():
        page.get_by_label("Type 1").get_by_label(label, exact=True).select_option(value)
    page.locator("#distances [name=k]").fill("1")
    found = service.get("/api/v1/distribution?first=ALA:CA&second=TRP:CB&via=GLY&k=1").json()
    numbers = "{count} {mean:.2f} {sd:.2f} {lower:.2f} \N{EN DASH} {upper:.2f}".format(**found).split(" ", 3)
    assert summary(page) == [["ALA CA → TRP CB, i + 2 via GLY", *numbers, "JSON"]]
    assert page.get_attribute("#histogram .bars", "d").count("M") == sum(map(bool, found["counts"]))

    # Pointing at the tallest bar must find the fullest bin: the axis, the bars and the tip agree.
    corners = [bar.rstrip("Z").replace("V", ",").replace("H", ",").split(",") for bar in bars(page)]
    left, _, _, right, _ = map(float, min(corners, key=lambda corner: float(corner[2])))
    page.hover("#histogram > svg", position={"x": (left + right) / 2, "y": 100})
    fullest = found["counts"].index(max(found["counts"]))
    assert page.inner_text(".tip").splitlines() == [
        f"{fullest / 10:.1f} to {(fullest + 1) / 10:.1f} Å",
        f"{found['counts'][fullest]} observed · {found['energy'][fullest]:.2f} kcal/mol",
    ]


def bars(page):
    return page.get_attribute("#histogram .bars", "d").split("M")[1:]


def test_a_comparison_can_be_shared(visit):
    page = visit("#distances?type=X:O,X,X,X,X:N,helix")
    page.get_by_text("Compare with another").click()
    page.get_by_label("Type 2").get_by_label("Secondary structure", exact=True).select_option("strand")
    page.locator("#distances [name=interval]").select_option("density")
    page.get_by_label("Plain counts").check()
    helix, strand = rows = summary(page)
    assert float(helix[2]) < 3.5 < 9 < float(strand[2])
    assert page.locator("#potential .line").count() == 2
    page.get_by_text("Copy link").click()
    expect(page.locator("#share")).to_have_text("Copied")
    assert summary(visit(page.evaluate("navigator.clipboard.readText()"))) == rows

    page.get_by_role("link", name="API").click()
    expect(page.locator("#endpoints")).to_contain_text("POST /api/v1/potentials")
    page.go_back()
    expect(page.locator("#distances")).to_be_visible()
    assert summary(page) == rows


def test_types_without_an_answer_leave_the_others_standing(visit):
    types = ["ALA:CA,ALA:CA", "TRP:CZ2,ALA:CA", "TRP:N,PRO,PRO:C,strand", "<b>bold</b>:CA,ALA:CA", ""]
    page = visit("#distances?raw=true&" + "&".join(f"type={kind}" for kind in types))
    good, side_chain, unseen, markup, _ = summary(page)
    assert good[2].startswith("3.8") and "kb ingest" in side_chain[1] and unseen[1] == "0"
    assert "<B>BOLD</B>" in markup[0] and not page.locator("main b").count()
    assert page.locator("#histogram .bars").count() == 1


def test_a_pasted_sequence_gives_cns_and_charmm_input(visit, service):
    page = visit("#restraints")
    page.get_by_label("Sequence or FASTA").fill(">mine\nMKG\nPW")
    assert downloaded(page) == ("bounds.tbl", service.get("/api/v1/bounds?sequence=MKGPW&format=cns").content)
    page.get_by_label("Program").select_option("charmm")
    page.get_by_label("Kind").select_option("potentials")
    page.get_by_label("Weight").fill("2")
    expected = service.get("/api/v1/potentials?sequence=MKGPW&format=charmm&weight=2").content
    assert downloaded(page) == ("potentials.str", expected)
    assert 'stream "potentials.str"' in page.inner_text("#instructions")
    assert downloaded(visit(page.url)) == ("potentials.str", expected)

    page.get_by_label("Sequence or FASTA").fill("MK<b>")
    assert "'<' at position 3" in settled(page).get_by_role("alert").inner_text()
    assert page.locator("#download").is_hidden()


def test_an_uploaded_structure_gives_gromacs_input(visit, tmp_path):
    page = visit("#restraints?kind=potentials&format=gromacs")
    page.set_input_files("#file", write_entry(tmp_path / "conf.pdb", "1abc", "AG"))
    name, content = downloaded(page)
    assert name == "potentials.zip" and content.startswith(b"PK")
    assert "no hydrogens" in page.inner_text("#output-warnings")


def test_the_contact_view_follows_its_link(visit, service):
    page = visit("#contacts?definition=cb")
    slope = service.get("/api/v1/contacts/laws?definition=cb").json()["slope"]
    assert page.inner_text("#total-formula").startswith(f"P = {slope:.2f} N")
    assert page.locator("#energies td[title]").count() == 400


@pytest.mark.parametrize("view", ["distances", "restraints?sequence=AGS", "contacts", "api"])
def test_a_view_fits_a_phone(visit, view):
    page = visit(f"#{view}")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
