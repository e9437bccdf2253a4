"""Finds a run's encoder: the one that `--encoder` names, or the one that the `--from` model was trained on."""

from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.modelling.config import EncoderConfig
from recurra.apps.text.encoders.encoder import KEPT_FOLDER, Encoder
from recurra.apps.training.settings import EncoderSettings
from recurra.apps.versions.earlier import Earlier


def encoder_for(options: EncoderSettings, run: Earlier[Any] | None) -> Encoder | None:
    name = options.encoder
    if run is None:
        return Encoder(name) if name else None
    wanted = getattr(run.model.config, "encoder", None)
    if wanted is None:
        if name:
            raise UserError("--encoder cannot change with --from. That model has none.")
        return None
    if options.teacher:
        raise UserError("The --from model has an encoder, and a student has none. Leave out --teacher.")
    if not name and not (run.kept / KEPT_FOLDER).is_dir():
        raise UserError(
            f"The --from model's encoder, {wanted.name}, was not kept with it. Name it with --encoder."
        )
    encoder = Encoder(name or run.kept / KEPT_FOLDER)
    if encoder.transformer.checksum != wanted.checksum:
        raise UserError(
            f"--encoder cannot change with --from. That model has {wanted.name}, with other weights."
        )
    return encoder


def describe_encoder(encoder: Encoder) -> EncoderConfig:
    return EncoderConfig(encoder.name, encoder.width, encoder.transformer.checksum)
