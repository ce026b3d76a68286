/** The translators that a loaded model supplies, and how they reach DJL's {@code Criteria}. */
package dev.corten.models.internal.translators;
