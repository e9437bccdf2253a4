"""The PyTorch models that the text apps are measured against, and how they are trained and timed."""

import itertools

import numpy as np
import torch
from harness import median_seconds
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn

PADDING, UNKNOWN, START, END = range(4)
LAYOUTS = ("packed", "padded")  # padded is often quicker, though its backward direction reads the padding
OPTIMIZERS = ("fused", "sparse")

torch.manual_seed(0)
torch.set_flush_denormal(True)


def padded(rows):
    """Lists of ids as [longest, batch], and their lengths."""
    ids = np.array(list(itertools.zip_longest(*rows, fillvalue=PADDING)))
    return torch.from_numpy(ids), torch.tensor([len(row) for row in rows])


def within(lengths):
    """[longest, batch]: true at the steps that are not padding."""
    return torch.arange(int(lengths.max()))[:, None] < lengths


def length_batches(lengths, tokens, ties=None):
    """Indices, longest first, cut into batches of at most `tokens`, padding included."""
    order = np.lexsort((range(len(lengths)) if ties is None else ties, lengths))[::-1].tolist()
    batches, start = [], 0
    while start < len(order):
        batches.append(order[start : start + max(tokens // lengths[order[start]], 1)])
        start += len(batches[-1])
    return batches


def spread(batches, count):
    """`count` of the length-sorted batches, evenly spaced, to stand for an epoch."""
    return [batches[int((i + 0.5) * len(batches) / count)] for i in range(count)]


def run_lstm(lstm, inputs, lengths, layout):
    if layout == "padded":
        return lstm(inputs)[0]
    return rnn.pad_packed_sequence(lstm(rnn.pack_padded_sequence(inputs, lengths, enforce_sorted=False))[0])[
        0
    ]


class Trainer:
    """Fused AdamW with clipping. A sparse embedding gets SparseAdam, which updates only the rows in use."""

    def __init__(self, model):
        self.model = model.train()
        tables = {m.weight for m in model.modules() if isinstance(m, nn.Embedding) and m.sparse}
        self.adamw = torch.optim.AdamW([w for w in model.parameters() if w not in tables], 3e-3, fused=True)
        self.optimizers = [self.adamw, *(torch.optim.SparseAdam([table], 3e-3) for table in tables)]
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


def training_seconds(model, batches):
    """The median time of a pass over ready-made batches, after one that warms up each shape."""
    trainer = Trainer(model)
    return median_seconds(lambda: [trainer.step(batch) for batch in batches])


class Classifier(nn.Module):
    """An embedding, a BiLSTM and max pooling."""

    def __init__(self, vocabulary, width, units, layers, classes, layout, optimizer):
        super().__init__()
        self.layout, self.dropout = layout, nn.Dropout(0.3)
        self.embedding = nn.Embedding(vocabulary, width, sparse=optimizer == "sparse")
        self.lstm = nn.LSTM(width, units, layers, bidirectional=True, dropout=0.3 if layers > 1 else 0)
        self.output = nn.Linear(2 * units, classes)

    def loss(self, ids, lengths, labels):
        states = run_lstm(self.lstm, self.dropout(self.embedding(ids)), lengths, self.layout)
        pooled = (states + torch.where(within(lengths), 0.0, -1e9)[..., None]).max(0).values
        return functional.cross_entropy(self.output(self.dropout(pooled)), labels, label_smoothing=0.1)


class Tagger(nn.Module):
    """Words of 96 and a character BiLSTM of 96, run once for each distinct word, under two BiLSTMs of 160."""

    def __init__(self, words, characters, tags, layout, optimizer):
        super().__init__()
        self.layout, self.dropout = layout, nn.Dropout(0.3)
        self.words = nn.Embedding(words, 96, sparse=optimizer == "sparse")
        self.characters = nn.Embedding(characters, 32)
        self.speller = nn.LSTM(32, 96, bidirectional=True)
        self.lstm = nn.LSTM(3 * 96, 160, 2, bidirectional=True, dropout=0.3)
        self.output = nn.Linear(2 * 160, tags)

    def forward(self, words, which, lengths, spellings):
        """[longest, batch, tags]. `which` gives each token's place in the packed `spellings`."""
        if self.training:
            words = words.masked_fill(torch.rand(words.shape) < 0.25, UNKNOWN)
        _, (last, _) = self.speller(spellings._replace(data=self.characters(spellings.data)))
        inputs = torch.cat([self.words(words), functional.embedding(which, torch.cat([*last], 1))], 2)
        return self.output(self.dropout(run_lstm(self.lstm, self.dropout(inputs), lengths, self.layout)))

    def loss(self, tags, *inputs):
        return functional.cross_entropy(self(*inputs).flatten(0, 1), tags.flatten(), ignore_index=PADDING)


class Attention(nn.Module):
    """Four heads, a residual and layer norm. Keys and values are made once for each source."""

    def __init__(self, width):
        super().__init__()
        self.query, self.memory, self.output = (nn.Linear(width, n * width) for n in (1, 2, 1))
        self.dropout, self.norm = nn.Dropout(0.2), nn.LayerNorm(width)

    @staticmethod
    def heads(x):
        return x.unflatten(2, (4, -1)).permute(1, 2, 0, 3)

    def prepare(self, states, lengths):
        keys, values = (self.heads(part).contiguous() for part in self.memory(states).chunk(2, 2))
        return keys, values, within(lengths).T[:, None, None]

    def forward(self, x, memory):
        read = functional.scaled_dot_product_attention(self.heads(self.query(x)), *memory)
        return self.norm(x + self.dropout(self.output(read.permute(2, 0, 1, 3).flatten(2))))


class Translator(nn.Module):
    """One tied table, a 2-layer BiLSTM encoder, and LSTM then attention, twice, with no input feeding."""

    def __init__(self, vocabulary, layout, width=256):
        super().__init__()
        self.layout, self.scale, self.dropout = layout, width**0.5, nn.Dropout(0.2)
        self.embedding = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.embedding.weight, std=1 / self.scale)
        self.encoder = nn.LSTM(width, width // 2, 2, bidirectional=True, dropout=0.2)
        self.norm = nn.LayerNorm(width)
        self.decoders = nn.ModuleList(nn.LSTM(width, width) for _ in range(2))
        self.attentions = nn.ModuleList(Attention(width) for _ in range(2))

    def embed(self, ids):
        return self.dropout(self.embedding(ids) * self.scale)

    def encode(self, source, lengths):
        x = self.embed(source)
        states = self.norm(x + run_lstm(self.encoder, x, lengths, self.layout))
        return [attention.prepare(states, lengths) for attention in self.attentions]

    def teacher_forced(self, source, lengths, target):
        memories, x = (
            self.encode(source, lengths),
            self.embed(functional.pad(target[:-1], (0, 0, 1, 0), value=START)),
        )
        for lstm, attention, memory in zip(self.decoders, self.attentions, memories, strict=True):
            x = attention(x + lstm(x)[0], memory)
        return x

    def loss(self, source, lengths, target):
        real = target != PADDING
        logits = functional.linear(self.teacher_forced(source, lengths, target)[real], self.embedding.weight)
        return functional.cross_entropy(logits, target[real], label_smoothing=0.1)

    @torch.inference_mode()
    def greedy(self, source, lengths, steps):
        """`steps` ids for each source."""
        memories, tokens = self.encode(source, lengths), [torch.full_like(lengths, START)]
        states = [[torch.zeros(len(lengths), lstm.hidden_size)] * 2 for lstm in self.decoders]
        for _ in range(steps):
            x = self.embed(tokens[-1])
            for depth, lstm in enumerate(self.decoders):
                states[depth] = torch.lstm_cell(x, states[depth], *lstm.all_weights[0])
                x = self.attentions[depth]((x + states[depth][0])[None], memories[depth])[0]
            # NumPy's argmax is vectorised, and PyTorch's is not.
            tokens.append(torch.from_numpy(functional.linear(x, self.embedding.weight).numpy().argmax(1)))
        return torch.stack(tokens[1:], 1).tolist()
