"""Options that shape bounds and potentials."""

import click

from kb.cli._options import POSITIVE

k_option = click.option("-k", type=POSITIVE, default=2.0, help="Bounds are mean -+ k SD.")
temperature_option = click.option("--temperature", type=POSITIVE, default=300.0, help="T of -kT ln P, in K.")
weight_option = click.option("--weight", type=POSITIVE, default=1.0, help="Factor on the energies.")
