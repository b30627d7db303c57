"""Spectra and profiles over the stored chains that are unbroken and have a SCOP class. Usage: DATABASE"""

import sys

from analysis_common import index_rows
from common import report, timed

from kb.store.knowledge_base import KnowledgeBase
from kb.tasks.analyze_profiles import survey_profiles
from loaders.identifiers import extended_id

listed = {
    (extended_id(row["pdb_id"]), row["chain"])
    for row in index_rows("chains")
    if row["sccs"] and row["n_breaks"] == "0"
}
with KnowledgeBase(sys.argv[1]) as knowledge, timed() as clock:
    survey = survey_profiles(knowledge, select=lambda *chain: chain in listed, jobs=1)

report("chains", survey.chains, len(listed))
report("CPU s", clock.cpu)
for terms, (error, expected) in enumerate(
    zip(survey.errors.by_terms, (7.49, 4.57, 2.77, 1.14, "0"), strict=True)
):
    report(f"distance error with {terms + 1} eigen-terms", error, expected)
report("distance error from r2", survey.errors.from_r2, 7.33)
report("distance error from r2 and the first component", survey.errors.from_r2_and_pc1, 4.30)
report("dominant eigenvector against r2", survey.r2_correlation, 0.998)
for name, expected in {
    "gnm": 0.56,
    "r2": 0.54,
    "1/contact_number": 0.52,
    "1/weighted_contact_number": 0.60,
}.items():
    report(f"B-factor against {name}", survey.correlations["b_factor"][name], expected)
report("GNM against 1/contact_number", survey.correlations["gnm"]["1/contact_number"], 0.88)
