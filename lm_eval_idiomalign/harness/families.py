"""The groups whose leaves come from the dataset. A plain table: it needs no harness."""

from collections.abc import Iterable
from dataclasses import dataclass

from lm_eval_idiomalign.data.rows import subgroup


@dataclass(frozen=True)
class Family:
    name: str
    template: str
    """Its leaves' YAML, relative to the task folder."""
    config: str
    pooled: bool = False
    """One leaf per target language, weighted by items, in place of the mean over directions."""

    @property
    def protocol(self) -> str:
        return self.template.split("/")[0]

    def leaves(self, directions: Iterable[str]) -> dict[str, str]:
        """Each leaf's name and its slice of the data: a direction or a target language."""
        slices = {direction.split("_")[1] if self.pooled else direction for direction in directions}
        return {f"{self.name}_{name}": name for name in sorted(slices)}

    def members(self, directions: Iterable[str]) -> dict[str, list[str]]:
        """Each group's direct members, from the top group down."""
        leaves = self.leaves(directions)
        if self.protocol != "mcq":
            return {self.name: list(leaves)}
        subgroups: dict[str, list[str]] = {}
        for leaf, direction in leaves.items():
            subgroups.setdefault(f"{self.name}_{subgroup(direction.split('_')[1])}", []).append(leaf)
        return {self.name: sorted(subgroups), **subgroups}


FAMILIES = {
    family.name: family
    for family in (
        Family("gidiomalign_mcq", "mcq/_mcq_yaml", "mcq"),
        Family("gidiomalign_mcq_ll", "mcq/_mcq_ll_yaml", "mcq"),
        Family("gidiomalign_mcq_blind", "mcq/_mcq_blind_yaml", "mcq"),
        Family("gidiomalign_mcq_clean", "mcq/_mcq_clean_yaml", "mcq_clean"),
        Family("gidiomalign_mcq_clean_ll", "mcq/_mcq_clean_ll_yaml", "mcq_clean"),
        Family("gidiomalign_mcq_clean_blind", "mcq/_mcq_clean_blind_yaml", "mcq_clean"),
        Family("gidiomalign_gen", "generation/_gen_yaml", "pairs"),
        Family("gidiomalign_gen_nogloss", "generation/_gen_nogloss_yaml", "pairs"),
        Family("gidiomalign_gen_gloss", "generation/_gen_gloss_yaml", "pairs"),
        Family("gidiomalign_gen_extra", "generation/_gen_extra_yaml", "pairs_extra", pooled=True),
    )
}


def leaf_config(name: str, data_slice: str) -> dict[str, str]:
    """All that sets a leaf apart from its family's template."""
    return {"task": name, "task_alias": data_slice, "dataset_name": data_slice}
