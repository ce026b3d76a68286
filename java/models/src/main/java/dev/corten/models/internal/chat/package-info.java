/**
 * What writing a reply needs beyond the decoder: templates, tool calls, schemas and shared steps.
 */
package dev.corten.models.internal.chat;
