"""Writes what transformers and sentence-transformers make of small folders with changed settings."""

import shutil

import torch

from . import edits, heads, sentences, tokens

torch.manual_seed(1)
torch.set_grad_enabled(False)
shutil.rmtree(edits.OUTPUT, ignore_errors=True)
edits.OUTPUT.mkdir()
tokens.write()
heads.write()
sentences.write()
