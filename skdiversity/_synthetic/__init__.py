"""Synthetic rows near real ones, for a large model to label."""

from skdiversity._synthetic.cells import with_blanks, with_cells, with_stored
from skdiversity._synthetic.labels import draw_labels
from skdiversity._synthetic.neighbours import N_TREES, find_neighbours
from skdiversity._synthetic.rows import (
    Synthesizer,
    concatenate,
    guide_forest,
    origin_chances,
)
from skdiversity._synthetic.sampling import sample_rows
from skdiversity._synthetic.used_columns import Dependence
