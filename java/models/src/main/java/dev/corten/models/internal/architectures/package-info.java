/** The blocks, from token ids to states or logits. {@code Architecture} is their table. */
package dev.corten.models.internal.architectures;
