"""The text apps' default networks in PyTorch, and how they are trained and timed."""

import itertools
import math

import numpy as np
import torch
from app_steps import SECONDS
from harness import median_seconds
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn

LAYOUTS = ("packed", "padded")  # padded is often quicker, though its backward direction reads the padding
OPTIMIZERS = ("fused", "sparse")
HEADS = 4

torch.manual_seed(0)
torch.set_flush_denormal(True)


def padded(flat, lengths):
    """A flat batch as [longest, batch, ...], and its lengths."""
    return rnn.pad_sequence(torch.as_tensor(flat).split(list(lengths))), torch.tensor(lengths)


def within(lengths):
    """[longest, batch]: true at the steps that are not padding."""
    return torch.arange(int(lengths.max()))[:, None] < lengths


def length_batches(lengths, tokens):
    """Indices, longest first, cut into batches of at most `tokens`, padding included."""
    order = np.argsort(lengths)[::-1].tolist()
    batches = []
    start = 0
    while start < len(order):
        batches.append(order[start : start + max(tokens // lengths[order[start]], 1)])
        start += len(batches[-1])
    return batches


def run_layer(layer, inputs, lengths, layout):
    if layout == "padded":
        return layer(inputs)[0]
    return rnn.pad_packed_sequence(layer(rnn.pack_padded_sequence(inputs, lengths, enforce_sorted=False))[0])[
        0
    ]


def weight_count(model):
    """An LSTM here adds two biases where one would do, and they count once."""
    lstms = [module for module in model.modules() if isinstance(module, nn.LSTM)]
    spare = sum(w.numel() for lstm in lstms for name, w in lstm.named_parameters() if "bias_hh" in name)
    return sum(weight.numel() for weight in model.parameters()) - spare


class Trainer:
    """Fused AdamW with clipping. A sparse embedding gets SparseAdam, which updates only the rows in use."""

    def __init__(self, model):
        self.model = model.train()
        tables = {m.weight for m in model.modules() if getattr(m, "sparse", False)}
        adamw = torch.optim.AdamW([w for w in model.parameters() if w not in tables], 1e-3, fused=True)
        self.optimizers = [adamw, *(torch.optim.SparseAdam([table], 1e-3) for table in tables)]
        self.weights = list(model.parameters())

    def step(self, batch):
        self.model.loss(*batch).backward()
        for weight in self.weights:
            if weight.grad.is_sparse:
                weight.grad = weight.grad.coalesce()
        gradients = [w.grad.values() if w.grad.is_sparse else w.grad for w in self.weights]
        torch._foreach_mul_(gradients, (1 / nn.utils.get_total_norm(gradients, foreach=True)).clamp(max=1))
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()


def training_seconds(make_model, batches, weights, optimizers=OPTIMIZERS):
    """For each layout, a pass over ready-made batches with the quickest optimizer."""
    seconds = {}
    for layout, optimizer in itertools.product(LAYOUTS, optimizers):
        model = make_model(layout, optimizer == "sparse")
        assert weight_count(model) == weights, "The PyTorch model is no longer the same model."
        trainer = Trainer(model)
        own = median_seconds(lambda trainer=trainer: list(map(trainer.step, batches)), SECONDS)
        seconds[layout] = min(own, seconds.get(layout, math.inf))
    return seconds


class Classifier(nn.Module):
    """An embedding, a BiLSTM and max pooling."""

    def __init__(self, vocabulary, width, units, classes, layout, sparse):
        super().__init__()
        self.layout = layout
        self.dropout = nn.Dropout(0.3)
        self.embedding = nn.Embedding(vocabulary, width, sparse=sparse)
        self.lstm = nn.LSTM(width, units, bidirectional=True)
        self.output = nn.Linear(2 * units, classes)

    def loss(self, ids, lengths, labels):
        states = run_layer(self.lstm, self.dropout(self.embedding(ids)), lengths, self.layout)
        pooled = (states + torch.where(within(lengths), 0.0, -1e9)[..., None]).max(0).values
        return functional.cross_entropy(self.output(self.dropout(pooled)), labels, label_smoothing=0.1)


class FeatureTagger(nn.Module):
    """Sums of features' vectors, under BiLSTMs with residuals. Both the tagger and its segmenter are this."""

    def __init__(self, features, width, groups, units, layers, outputs, layout, sparse):
        super().__init__()
        self.layout = layout
        self.order = torch.tensor([column for group in groups for column in group])
        self.starts = torch.tensor([0, *itertools.accumulate(map(len, groups[:-1]))])
        self.dropout = nn.Dropout(0.3)
        self.embedding = nn.EmbeddingBag(features, width, mode="sum", sparse=sparse)
        widths = [len(groups) * width, *[2 * units] * (layers - 1)]
        self.lstms = nn.ModuleList(nn.LSTM(own, units, bidirectional=True) for own in widths)
        self.output = nn.Linear(2 * units, outputs)

    def forward(self, ids, which, lengths):
        """`ids` is [distinct tokens, features], and `which` [longest, batch] picks among them."""
        offsets = (torch.arange(len(ids))[:, None] * ids.shape[1] + self.starts).flatten()
        vectors = self.embedding(ids[:, self.order].flatten(), offsets).view(len(ids), -1)
        states = functional.embedding(which, vectors)
        for depth, lstm in enumerate(self.lstms):
            outputs = run_layer(lstm, self.dropout(states), lengths, self.layout)
            states = outputs + states if depth else outputs
        return self.output(self.dropout(states))


class Tagger(nn.Module):
    def __init__(self, tagger_sizes, segmenter_sizes, layout, sparse):
        super().__init__()
        self.tagger = FeatureTagger(*tagger_sizes, layout, sparse)
        self.segmenter = FeatureTagger(*segmenter_sizes, layout, sparse)

    def loss(self, words, tags, letters, opens):
        real_words = within(words[-1])
        real_letters = within(letters[-1])
        tagging = functional.cross_entropy(
            self.tagger(*words)[real_words], tags[real_words], label_smoothing=0.05
        )
        logits = self.segmenter(*letters)[real_letters][:, 0]
        return tagging + functional.binary_cross_entropy_with_logits(logits, opens[real_letters])


class Residual(nn.LayerNorm):
    def forward(self, x, update):
        return super().forward(x + functional.dropout(update, 0.2, self.training))


class Attention(nn.Module):
    """Keys and values are made once for each source."""

    def __init__(self, width):
        super().__init__()
        self.query = nn.Linear(width, width)
        self.memory = nn.Linear(width, 2 * width, bias=False)
        self.output = nn.Linear(width, width)

    @staticmethod
    def heads(x):
        return x.unflatten(2, (HEADS, -1)).permute(1, 2, 0, 3)

    def prepare(self, states, lengths):
        keys, values = (self.heads(part).contiguous() for part in self.memory(states).chunk(2, 2))
        return keys, values, within(lengths).T[:, None, None]

    def forward(self, x, memory):
        """[queries, batch, width]."""
        read = functional.scaled_dot_product_attention(self.heads(self.query(x)), *memory)
        return self.output(read.permute(2, 0, 1, 3).flatten(2))


class Translator(nn.Module):
    """One tied table, BiGRUs, then GRUs that each attend. Targets are places among `outputs`, where 0 ends."""

    def __init__(self, vocabulary, outputs, width, layers, layout, sparse=False):
        super().__init__()
        self.layout = layout
        self.outputs = torch.tensor(outputs)
        self.embedding = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        self.encoders = nn.ModuleList(nn.GRU(width, width // 2, bidirectional=True) for _ in range(layers))
        self.decoders = nn.ModuleList(nn.GRU(width, width) for _ in range(layers))
        self.attentions = nn.ModuleList(Attention(width) for _ in range(layers))
        self.after_encoders, self.after_decoders, self.after_attentions = (
            nn.ModuleList(Residual(width) for _ in range(layers)) for _ in range(3)
        )

    def embed(self, ids):
        return functional.dropout(self.embedding(ids) * self.embedding.embedding_dim**0.5, 0.2, self.training)

    def encode(self, source, lengths):
        x = self.embed(source)
        for layer, residual in zip(self.encoders, self.after_encoders, strict=True):
            x = residual(x, run_layer(layer, x, lengths, self.layout))
        return [attention.prepare(x, lengths) for attention in self.attentions]

    def decoder(self, previous, memories, run):
        x = self.embed(self.outputs[previous])
        for depth, memory in enumerate(memories):
            x = self.after_decoders[depth](x, run(depth, x))
            x = self.after_attentions[depth](x, self.attentions[depth](x, memory))
        return x

    def loss(self, source, source_lengths, target, lengths):
        memories = self.encode(source, source_lengths)
        real = within(lengths)
        previous = functional.pad(target[:-1], (0, 0, 1, 0))
        states = self.decoder(previous, memories, lambda depth, x: self.decoders[depth](x)[0])
        logits = functional.linear(states[real], self.embedding(self.outputs))
        return functional.cross_entropy(logits, target[real], label_smoothing=0.1)

    @torch.inference_mode()
    def search(self, source, lengths, limits, beam):
        """Each source's best places, by the rules of `recurra.layers.decode`. Tensors are [beam, rows, ...]."""
        memories = self.encode(source, lengths)
        table = self.embedding(self.outputs)
        rows = torch.arange(len(lengths))
        answers = {}
        history = torch.zeros(beam, len(rows), 1, dtype=torch.long)
        scores = torch.zeros(beam, len(rows)).index_fill(0, torch.arange(1, beam), -math.inf)
        live = scores == 0
        states = torch.zeros(len(self.decoders), beam, len(rows), table.shape[1])
        only_itself = torch.tensor([0.0] + [-math.inf] * (beam - 1))

        def run(depth, x):
            weights = self.decoders[depth].all_weights[0]
            states[depth] = torch.gru_cell(x.flatten(0, 1), states[depth].flatten(0, 1), *weights).view_as(x)
            return states[depth]

        while len(rows):
            logits = functional.linear(self.decoder(history[..., -1], memories, run), table).log_softmax(-1)
            chosen, tokens = logits.topk(beam) if beam > 1 else _largest(logits)
            scores = scores[..., None] + torch.where(live[..., None], chosen, only_itself)
            tokens = tokens * live[..., None]
            if beam > 1:
                ranks = torch.where(live[..., None], scores, scores + 1e30)
                best = ranks.transpose(0, 1).flatten(1).topk(beam).indices.T
                origin = best // beam, torch.arange(len(rows))
                scores, tokens = (x[(*origin, best % beam)][..., None] for x in (scores, tokens))
                history = history[origin]
                states = states[(slice(None), *origin)]
            scores = scores[..., 0]
            history = torch.cat([history, tokens], -1)
            live = (tokens[..., 0] != 0) & (history.shape[-1] <= limits)
            ended = ~live.any(0)
            if ended.any():
                steps = ((history[:, ended] != 0).sum(-1) + 1).minimum(limits[ended])
                winners = history[(scores[:, ended] / steps).argmax(0), ended.nonzero()[:, 0]]
                answers.update(zip(rows[ended].tolist(), winners.tolist(), strict=True))
                kept = (~ended).nonzero()[:, 0]
                rows = rows[kept]
                limits = limits[kept]
                states = states[:, :, kept]
                history = history[:, kept]
                scores = scores[:, kept]
                live = live[:, kept]
                memories = [[part[kept] for part in memory] for memory in memories]
        return [[place for place in answers[row] if place] for row in range(len(lengths))]


def _largest(logits):
    """NumPy's argmax is vectorised, and PyTorch's is not."""
    places = torch.from_numpy(logits.numpy().argmax(-1))[..., None]
    return logits.gather(-1, places), places
