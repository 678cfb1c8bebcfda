"""Makes the Batcher for a dataset by tracing it, and tries that against the program's own code."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.utils.data._utils.collate import default_collate_fn_map

from idxmap._native.operation import Operation
from idxmap._torch.serving import budget
from idxmap._torch.serving.batcher import Batcher, Images, Output, column_output, images_output
from idxmap._torch.serving.handover import has_usual_rules
from idxmap._torch.tracing.datasets import sample_of
from idxmap._torch.tracing.numbers import Number
from idxmap._torch.tracing.pictures import Picture
from idxmap._torch.tracing.placeholder import meaning_of
from idxmap._torch.tracing.strands import Ended, Turn
from idxmap._torch.tracing.trace import Trace
from idxmap._torch.tracing.trial import try_against_the_program
from idxmap._torch.transforms.reading import NotNative, walk


class _Outputs:
    """Turns a traced sample into what makes the batch that `default_collate` would."""

    def __init__(self, trace: Trace, all_choices: int) -> None:
        self._trace = trace
        self._all_choices = all_choices
        self.images: list[Images] = []
        self._given_columns: set[int] = set()

    def of(self, value: Any) -> Output:
        if type(value) in (tuple, list):
            items = [self.of(item) for item in value]
            if len(items) == 2:  # The usual sample, for which a loop would cost too much.
                first, second = items
                return lambda columns, draws: [first(columns, draws), second(columns, draws)]
            return lambda columns, draws: [item(columns, draws) for item in items]
        if type(value) is dict and all(type(key) in (int, str) for key in value):
            named = [(key, self.of(item)) for key, item in value.items()]
            return lambda columns, draws: {key: item(columns, draws) for key, item in named}
        meaning = meaning_of(value)
        if isinstance(meaning, Picture):
            return self._of_picture(meaning)
        column = self._trace.number_of(value).column
        is_spare = column in self._trace.lookups and column not in self._given_columns
        self._given_columns.add(column)
        return column_output(column, is_spare)

    def _of_picture(self, picture: Picture) -> Output:
        strands = picture.strands
        kinds = {(strand.tensor_kind(), strand.form().image_class) for strand in strands}
        if len(kinds) > 1:
            raise Ended("the parts of a ConcatDataset have pictures of different shapes or types")
        form = strands[0].form()
        if not has_usual_rules(form.image_class):
            raise Ended("default_collate has rules of the program's own")
        parts = [strand.images(self._all_choices) for strand in strands]
        self.images += parts
        return images_output(parts, form)


def _constants(of_own_code: list[Any], turns: list[Turn]) -> Iterator[Any]:
    """A known step may have tensors too, as `Normalize` does if the program computes its mean."""
    yield from of_own_code
    for turn in turns:
        for step, _ in walk(turn.step):
            for value in vars(step).values():
                for item in value if type(value) in (list, tuple) else [value]:
                    if isinstance(item, torch.Tensor):
                        yield item


def _batcher_of(trace: Trace, sample: Any) -> Batcher:
    for strand in trace.loose_ends:
        strand.note_choosers()
    choosers: list[Operation] = []
    members = []
    all_choices = 0
    for turn in trace.turns:
        assert turn.choosers is not None
        count = sum(chooser.choice_count for chooser in turn.choosers)
        turn.choices = range(all_choices, all_choices + count)
        all_choices += count
        choosers += turn.choosers
        members += [turn.members] * len(turn.choosers)
    outputs = _Outputs(trace, all_choices)
    output = outputs.of(sample)
    if not outputs.images:
        raise Ended("a sample has no picture")
    trace.reads.read(default_collate_fn_map.__eq__, dict(default_collate_fn_map))
    batcher = Batcher(
        is_unedited=trace.reads.are_unchanged,
        output=output,
        formulas=trace.formulas,
        visits=trace.visits,
        images=outputs.images,
        tables=list(dict.fromkeys(trace.lookups.values())),
        constants=partial(_constants, trace.constants, trace.turns),
        nests=trace.nests,
        choosers=tuple(choosers),
        members_of_choosers=members,
        takes_a_key=trace.takes_a_key,
        step_count=max(len(trace.turns), 1),
        has_own_code=bool(trace.calls),
        is_portable=trace.is_portable,
    )
    batcher.bind()
    return batcher


def _traced_batcher(trace: Trace, dataset: Any) -> Batcher:
    batcher = _batcher_of(trace, sample_of(trace, dataset, Number(trace, 0, 0, is_index=True)))
    if not batcher.has_own_code:
        return batcher
    size = len(Trace().wrap(dataset, "the dataset"))  # So it is safe to ask for, at any time.
    heads = tuple(strand.head() for strand in trace.loose_ends)
    kinds = tuple((type(table.values), type(table.example)) for table in batcher.tables)
    key = tuple(trace.calls), heads, kinds, len(trace.formulas)
    try_against_the_program(batcher, dataset, size, key)
    return batcher


def batcher_for(dataset: Any) -> Batcher:
    """Return what makes the dataset's batches, or raise NotNative with what ended the trace."""
    budget.spend(budget.TRACE)
    trace = Trace()
    try:
        return _traced_batcher(trace, dataset)
    except Ended:
        raise
    except NotNative as refusal:
        raise Ended(f"the dataset {refusal}") from None
    except Exception as error:  # If it is the program's fault, it will get it in torch's words.
        raise Ended(f"the dataset cannot be traced ({error})") from None
    finally:
        trace.loose_ends.clear()  # They refer to the trace, which would keep the dataset alive.
