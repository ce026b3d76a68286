/** What lies between text and a block: tokenizers, prompts and pooling. */
package dev.corten.models.internal.text;
