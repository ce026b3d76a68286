/** How models get from the Hugging Face Hub into the cache. Not part of the API. */
package dev.corten.models.internal.hub;
