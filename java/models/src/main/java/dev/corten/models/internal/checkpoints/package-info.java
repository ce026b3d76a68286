/** The files of a Hugging Face folder: its settings and its stored weights. */
package dev.corten.models.internal.checkpoints;
