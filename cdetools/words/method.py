"""Word deltas: in a space shared by pictures and text, text(after) − text(before) points the way of the action."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from cdelib.data.tables.labels import name_key
from cdelib.messages import CdelibError, listed
from cdelib.methods.base import Batch, Method, Setup, TrainContext
from cdelib.models.backbones import Backbone
from cdetools.words import WordsOptions
from cdetools.words.phrases import EVERYDAY, Actions, read_actions
from cdetools.words.text import embed_phrases

MODEL = "google/siglip2-base-patch16-224"
THING = "THING"  # in a phrase, it stands for the object
_THINGS = ("object", "container", "piece of furniture", "appliance", "device")
SHARPNESS = 30.0  # from scores to logits. Set by hand, so the shares are not calibrated.
_STATES = (0.5, 3.5)  # their weight beside the delta: where the actions start from different states, and from one
_WORDS_COUNT_AS = 12.0  # examples, in a blend


def state_vectors(source: str, backbone: Backbone, actions: Actions, object_name: str | None) -> Tensor:
    """[actions, 2, D]: the mean embedding of each action's phrases for before and for after."""

    def wordings(phrase: str) -> list[str]:
        if THING in phrase:
            return [phrase.replace(THING, noun) for noun in ([object_name] if object_name else _THINGS)]
        return [
            f"{phrase}, {object_name}" if object_name and object_name.casefold() not in phrase.casefold() else phrase
        ]

    phrases = [phrase for states in actions.values() for state in states for phrase in state]
    vectors = embed_phrases(source, backbone, {text: phrase.place for phrase in phrases for text in wordings(phrase)})

    def mean(state: tuple[str, ...]) -> Tensor:
        each = [torch.stack([vectors[text] for text in wordings(phrase)]).mean(dim=0) for phrase in state]
        return torch.stack(each).mean(dim=0)

    states = torch.stack([torch.stack([mean(before), mean(after)]) for before, after in actions.values()])
    for (before, _), length in zip(actions.values(), states.diff(dim=1).norm(dim=2), strict=True):
        if length < 1e-4:
            raise CdelibError(f"{before[0].place}: the model reads both phrases as equal. Reword one.")
    return states


def direction(before: Tensor, after: Tensor) -> Tensor:
    """Of the change between two embeddings, [..., D] each. Zero if there is none."""
    return F.normalize(F.normalize(after, dim=-1) - F.normalize(before, dim=-1), dim=-1, eps=1e-4)


def word_weights(states: Tensor, examples: tuple[Tensor, Tensor] | None = None) -> Tensor:
    """[actions, 3, D]: what `word_scores` sets against a pair's delta, its before frame and its after frame.

    `examples` holds the deltas [N, D] of labelled pairs, and their actions [N].
    """
    words, states = direction(*states.unbind(dim=1)), F.normalize(states, dim=2)
    states = states - states.mean(dim=0)
    # Where all actions start from one state, the before frame cannot tell them apart, and only adds noise.
    starts, ends = states.square().sum(dim=(0, 2))
    differing = (starts / (ends + 1e-9)).clamp(max=1)
    prototypes = differing * words
    if examples is not None:
        deltas, action = examples
        opposed = words[action] @ words.T < -0.999  # reversed, the pair is an example of that action too
        targets = F.one_hot(action, len(words)).float() - opposed.float()
        blend = F.normalize(_WORDS_COUNT_AS * prototypes + targets.T @ deltas, dim=1)
        # Where the delta had no weight, it gains it with the number of examples that every action has.
        fewest = targets.abs().sum(dim=0).min()
        prototypes = (_WORDS_COUNT_AS * differing + fewest) / (_WORDS_COUNT_AS + fewest) * blend
    return torch.cat([prototypes[:, None], (_STATES[1] + differing * (_STATES[0] - _STATES[1])) * states], dim=1)


def word_scores(weights: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """[B, actions], from both frames' embeddings."""
    seen = [direction(before, after), F.normalize(before, dim=1), F.normalize(after, dim=1)]
    return torch.cat(seen, dim=1) @ weights.flatten(1).T


def first_of_each(action: Tensor, count: int) -> Tensor:
    """Which pairs are among the first `count` of their action."""
    return F.one_hot(action).cumsum(dim=0).gather(1, action[:, None])[:, 0] <= count


class Words(Method):
    """Nothing is trained: an action's prototype comes from its phrases, and from `shots` examples."""

    Options = WordsOptions
    defaults = {"backbone": MODEL, "tuned_blocks": 0, "epochs": 1, "min_steps": 0, "keep_backbone": False}
    smoke_backbone = "random:siglip"
    crops_to_change = True
    weights: Tensor

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if not self.backbone.is_frozen:
            raise CdelibError("The method words trains nothing. Set tuned_blocks to 0.")
        self.register_buffer("weights", torch.zeros(len(self.actions), 3, self.width))

    def states(self) -> Tensor:
        """[actions, 2, D]. An action without phrases of its own takes the built-in ones of its name."""
        given = read_actions(EVERYDAY) | (self.options.actions or {})
        known = {name_key(name): states for name, states in given.items()}
        if lacking := [name for name in self.actions if name_key(name) not in known]:
            raise CdelibError(
                f"words has no phrases for {listed(lacking)}. Describe them in a file, and give it as --actions."
            )
        actions = {name: given.get(name) or known[name_key(name)] for name in self.actions}
        return state_vectors(self._setup.source, self.backbone, actions, self.options.object).to(self.weights.device)

    @torch.no_grad()
    def on_train_start(self, context: TrainContext) -> None:
        examples = None
        if self.options.shots:
            batches = context.batches("train", shuffle=True)
            deltas, action = torch.cat([self.embed(b) for b in batches]), torch.cat([b.action for b in batches])
            shown = first_of_each(action, self.options.shots)
            examples = deltas[shown], action[shown]
        self.weights.copy_(word_weights(self.states(), examples))

    def update(self, batch: Batch) -> Mapping[str, Tensor]:
        return {}

    def embed(self, batch: Batch) -> Tensor:
        return direction(*self.encode(batch))

    def predict(self, batch: Batch) -> Tensor:
        return SHARPNESS * word_scores(self.weights, *self.encode(batch))
