"""Each built-in method's own settings. Free of torch, so that the command line can list them at once."""

from typing import Any, Literal

from pydantic import Field, field_validator

from cdelib.settings import Options


class DeltaOptions(Options):
    embedding_dim: int = Field(256, ge=1, le=16384)
    """Size of the delta embedding."""
    hidden_dim: int = Field(512, ge=1, le=16384)
    """Hidden size of the projector and of the classifier."""


class CDEOptions(DeltaOptions):
    alpha_contrast: float = Field(2.0, ge=0)
    """Weight of the contrastive loss."""
    alpha_sparsity: float = Field(1.0, ge=0)
    """Weight of the L1 penalty."""
    temperature: float = Field(0.07, gt=0)
    """Temperature of the contrastive loss."""
    contrast_reduction: Literal["mean", "sum"] = "mean"
    """Over the batch. The paper sums."""
    sparsity_reduction: Literal["mean", "sum"] = "mean"
    """Over the dimensions. The paper sums. A summed L1 overwhelms a mean contrastive loss."""

    def imbalance(self) -> str | None:
        """A warning if the L1 is summed, and no summed contrastive loss holds the embeddings up against it."""
        held_up = self.contrast_reduction == "sum" and self.alpha_contrast > 0
        if self.sparsity_reduction == "mean" or held_up or self.alpha_sparsity * self.embedding_dim <= 8:
            return None
        return (
            "A summed L1 overwhelms the other losses unless the contrastive loss is summed too, and the embeddings "
            "are likely to collapse. Sum both with alpha_contrast above 0, or set sparsity_reduction to mean."
        )


class PatchOptions(CDEOptions):
    top_k: int = Field(4, ge=1)
    """How many of the most changed patches are averaged."""
    patch_loss: Literal["mean", "each"] = "mean"
    """Put the loss on the mean of the top k patches, or on each of them."""


class CDEACIAOptions(CDEOptions):
    independence_weight: float = Field(0.3, ge=0)
    """Weight of the environment-independence regulariser, before it is divided by the root of the batch size."""


class FirstPlusOptions(Options):
    early_blocks: bool = True
    """Read the backbone at a quarter and at half of its depth, as well as at its end."""
    align: bool = True
    """Bring both frames into one view before subtracting."""
    rarity: float = Field(16.0, ge=0, le=200)
    """How strongly patches are discounted that change in many pairs, such as a robot's arm."""
    learnt_attention: bool = True
    """Learn which of the changed patches matter."""
    whole_frame: bool = True
    """Add the delta of the whole frames, as in cde."""
    layout: bool = True
    """Add a linear reader of where the change is."""
    reverse: bool = True
    """Use reversed pairs as examples of the opposite action."""
    balance: bool = True
    """Weight each pair by one over the root of the number of pairs with its action and object."""
    contrast_weight: float = Field(0.5, ge=0)
    """Weight of the contrastive loss."""


class PlusOptions(FirstPlusOptions):
    balance: bool = False
    """Weight each pair by one over the root of the number of pairs with its action and object. On in cde-plus-1."""
    motion: bool = True
    """Add a reader of which way the changed patches moved."""
    state: bool = True
    """Add a linear reader of the after frame alone."""
    detail: bool = True
    """Add a linear reader of the after frame's patches where they changed."""


class WordsOptions(Options):
    actions: Any = None
    """A YAML file, or a dictionary, with each action's phrases for before and after. Built-in names need none."""
    object: str | None = Field(None, max_length=200)
    """What was acted on, in a word or two."""
    shots: int = Field(0, ge=0)
    """How many training pairs of each action are blended with its phrases."""

    @field_validator("actions")
    @classmethod
    def _phrases_not_path(cls, given: Any) -> Any:
        from cdelib.data import read_actions

        return None if given is None else read_actions(given)


class ICMOptions(Options):
    adversary_weight: float = Field(0.1, ge=0)
    """How strongly the code is pushed to hide the object from the critic."""


class SMSOptions(Options):
    block_weight: float = Field(1.0, ge=0)
    """Weight of the penalty on change outside the action's block."""


class SlotOptions(Options):
    slots: int = Field(15, ge=2, le=64)
    """Number of slots."""
    slot_iterations: int = Field(5, ge=1, le=20)
    """Rounds of attention."""
    pretrain_steps: int = Field(2000, ge=1)
    """Steps of unsupervised pre-training, on the training images only."""


# name: (module and class, options)
BUILT_IN: dict[str, tuple[str, type[Options]]] = {
    "cde": ("cde:CDE", CDEOptions),
    "cde-patch": ("cde:PatchCDE", PatchOptions),
    "cde-plus-1": ("_cde_plus_1:FirstPlus", FirstPlusOptions),
    "cde-plus": ("_cde_plus:CDEPlus", PlusOptions),
    "cde-acia": ("_cde_acia:IndependentCDE", CDEACIAOptions),
    "delta": ("cde:Delta", DeltaOptions),
    "linear": ("_linear:Linear", Options),
    "words": ("_words:Words", WordsOptions),
    "vanilla": ("_vanilla:Vanilla", Options),
    "before-only": ("_one_frame:BeforeOnly", Options),
    "after-only": ("_one_frame:AfterOnly", Options),
    "icm": ("_regularised:ICM", ICMOptions),
    "sms": ("_regularised:SMS", SMSOptions),
    "oracle-mask": ("_vanilla:OracleMask", Options),
    "clip": ("_vanilla:CLIP", Options),
    "slot-avg": ("_object_centric:SlotAvg", SlotOptions),
    "slot-dense": ("_object_centric:SlotDense", SlotOptions),
    "slot-match": ("_object_centric:SlotMatch", SlotOptions),
    "group-avg": ("_object_centric:GroupAvg", Options),
    "group-dense": ("_object_centric:GroupDense", Options),
    "group-token": ("_object_centric:GroupToken", Options),
}
