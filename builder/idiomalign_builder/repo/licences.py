"""The licence of a dataset, from those of its sources."""

import difflib
import re
from collections.abc import Sequence

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.data.repo import NO_LICENCE, Source

WIKTIONARY_LICENCE = "cc-by-sa-4.0"
UNKNOWN_LICENCE = "unknown"
OTHER_LICENCE = "other"

# The ids of huggingface.co/docs/hub/repositories-licenses, without those that are only for models.
_HUB_IDS = """
    afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear bsl-1.0 c-uda
    cc cc0-1.0 cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc-by-nc-2.0 cc-by-nc-3.0
    cc-by-nc-4.0 cc-by-nd-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0 cc-by-nc-sa-4.0
    cdla-sharing-1.0 cdla-permissive-1.0 cdla-permissive-2.0 ecl-2.0 epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 gfdl
    gpl gpl-2.0 gpl-3.0 isc lgpl lgpl-2.1 lgpl-3.0 lgpl-lr lppl-1.3c mit mpl-2.0 ms-pl ncsa odbl odc-by
    ofl-1.1 openrail openrail++ osl-3.0 pddl postgresql unlicense wtfpl zlib other unknown
"""


def hub_licence(text: str) -> str:
    """The Hub's id for `cc-by-4.0` or `CC BY 4.0`."""
    licence, known = re.sub(r"[\s_]+", "-", text.strip().lower()), _HUB_IDS.split()
    if licence not in known:
        (nearest,) = difflib.get_close_matches(licence, known, 1) or ["cc-by-4.0"]
        raise IdiomAlignError(
            f"The Hub has no licence {text!r} for data. Give an id such as {nearest}, or `other`."
        )
    return licence


def dataset_licence(sources: Sequence[Source], asked: str | None, extended: str | None) -> str:
    """`asked` is the licence of the tables among `sources`, and `extended` that of the data they add to."""
    if extended == NO_LICENCE:
        return NO_LICENCE
    if any(source.kind == "wiktextract" for source in sources):
        if asked not in (None, WIKTIONARY_LICENCE):
            raise IdiomAlignError(f"What is built from Wiktionary must be {WIKTIONARY_LICENCE}, not {asked}.")
        asked = WIKTIONARY_LICENCE
    parts = {licence for licence in (asked, extended) if licence}
    if not parts or UNKNOWN_LICENCE in parts:
        return UNKNOWN_LICENCE
    return parts.pop() if len(parts) == 1 else OTHER_LICENCE
