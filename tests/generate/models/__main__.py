"""Writes tiny random models, and what Hugging Face's libraries give for them and for real ones."""

import shutil

import torch

from . import chats, checkpoints, families, gguf_files, tiny

torch.manual_seed(1)
torch.set_grad_enabled(False)
shutil.rmtree(tiny.OUTPUT, ignore_errors=True)
tiny.write_encoders()
tiny.write_decoders()
tiny.write_sentence_models()
families.write()
chats.write()
gguf_files.write()
checkpoints.write()
