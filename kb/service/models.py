"""The API's parameters, and the shapes of its answers as the OpenAPI schema gives them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from kb.formats.exports import BOUNDS_FORMATS, POTENTIAL_FORMATS
from kb.statistics.bounds import TEMPERATURE
from kb.statistics.contact_laws import ContactLaws
from kb.statistics.distance_type import MAX_ON_DEMAND_SEPARATION
from kb.statistics.status import Status
from kb.tasks.export import FORCE_CONSTANT

_Positive = Annotated[float, Field(gt=0, lt=1e6)]
_K = Annotated[_Positive, Field(description="Bounds are mean ± k SD.")]
_Temperature = Annotated[_Positive, Field(description="T of -kT ln P, in kelvin.")]
_Weight = Annotated[_Positive, Field(description="Factor on the energies.")]
_ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def _text(description: str, *examples: str, **limits: Any) -> Any:
    return Field(description=description, examples=list(examples) or None, **limits)


class Parameters(BaseModel):
    # A misspelt name that was ignored would give the answer to another question.
    model_config = ConfigDict(extra="forbid")

    @classmethod
    def openapi_parameters(cls) -> list[dict[str, Any]]:
        schema = cls.model_json_schema()
        return [
            {
                "name": name,
                "in": "query",
                "required": name in schema["required"],
                "description": own["description"],
                "schema": own,
            }
            for name, own in schema["properties"].items()
        ]


class DistributionQuery(Parameters):
    first: str = _text("RESIDUE:ATOM, the earlier in sequence; X is any residue.", "ALA:CA", max_length=16)
    second: str = _text("RESIDUE:ATOM, the later in sequence.", "TRP:CB", max_length=16)
    via: str | None = _text(
        "The residues between, such as GLY or GLY,X.", "GLY", default=None, max_length=200
    )
    separation: int | None = Field(
        None, ge=1, le=MAX_ON_DEMAND_SEPARATION, description="Residues apart: 1, or what via implies."
    )
    ss: Annotated[Literal["helix", "strand", "coil"] | None, _ANY_CASE] = Field(
        None, description="Only where all the residues lie in one helix or strand; coil is the rest."
    )
    non_local: bool = Field(False, description="Any two heavy atoms of residues far apart in sequence.")
    raw: bool = Field(False, description="Use the plain counts, without smoothing.")
    k: _K = 2.0
    temperature: _Temperature = TEMPERATURE
    weight: _Weight = 1.0


class ContactQuery(Parameters):
    definition: Annotated[Literal["centroid", "cb"], _ANY_CASE] = Field(
        "centroid", description="Contacts between pseudo-centroids, or between CB atoms."
    )


class DownloadQuery(Parameters):
    format: str
    residues: str | None = _text("Only these, such as A:10-25,40.", default=None, max_length=1000)
    separations: str = _text("Residues apart, such as 1,2 or 1-5.", default="1,2", max_length=20)
    ss: str | None = _text(
        "Secondary structure: a letter (H, E or C) for each residue, or 'structure' with a coordinate file.",
        default=None,
    )
    cis: str | None = _text("The residues that follow a cis peptide bond.", default=None, max_length=1000)
    segments: str | None = _text(
        "CNS or CHARMM segids, such as A=PROA,B=PROB.", default=None, max_length=1000
    )


class BoundsQuery(DownloadQuery):
    format: Annotated[Literal[BOUNDS_FORMATS], _ANY_CASE] = _text("The program or file format.", "cns")  # type: ignore[valid-type]
    k: _K = 2.0
    interval: Literal["sd", "density"] = Field("sd", description="density: the shortest interval for that k.")
    force_constant: _Positive = Field(FORCE_CONSTANT, description="K of K * excess², in kcal/mol/Å².")


class PotentialsQuery(DownloadQuery):
    format: Annotated[Literal[POTENTIAL_FORMATS], _ANY_CASE] = _text("The program or file format.", "charmm")  # type: ignore[valid-type]
    temperature: _Temperature = TEMPERATURE
    weight: _Weight = 1.0


class _Sequence(Parameters):
    sequence: str = _text("One-letter codes, with / between chains, or FASTA. Numbered from 1.", "MQIFVKTLTG")


class SequenceBoundsQuery(BoundsQuery, _Sequence):
    pass


class SequencePotentialsQuery(PotentialsQuery, _Sequence):
    pass


class Problem(BaseModel):
    detail: str = Field(description="The cause and, where there is one, the remedy.")


class Health(BaseModel):
    status: Literal["ok", "empty"]


class Choices(BaseModel):
    atoms: dict[str, list[str]] = Field(description="The heavy atoms of each residue.")
    formats: dict[str, list[str]] = Field(description="For bounds and for potentials.")
    max_separation: int
    max_residues: int


class Distribution(BaseModel):
    """In angstrom and kcal/mol. Bin n starts at n * bin_width. What has no finite value is null."""

    type: str
    raw: bool
    count: int = Field(description="The number of observations.")
    mean: float | None
    sd: float | None
    k: float
    lower: float | None
    upper: float | None
    density_lower: float | None
    density_upper: float | None
    temperature: float
    weight: float
    bin_width: float
    counts: list[int]
    probability: list[float]
    energy: list[float | None]
    statistics: Status


class Points(BaseModel):
    x: list[float]
    y: list[float]


class Coefficients(BaseModel):
    """Of linear (1 - x) + reciprocal (1 / (x + 0.2) - 1)."""

    linear: float
    reciprocal: float


class Laws(BaseModel):
    """A chain of N residues has slope * N + intercept contacts."""

    slope: float
    intercept: float
    per_residue: Coefficients
    per_separation: Coefficients
    definition: str
    paper: ContactLaws
    observed: dict[str, Points] = Field(
        description="Binned means behind total, per_residue and per_separation."
    )
    statistics: Status


class ContactPotential(BaseModel):
    residues: list[str]
    energies: list[list[float]] = Field(description="In kcal/mol, in the order of residues.")
    counts: list[list[int]]
    definition: str
    statistics: Status
