/** The architectures and their loader. Nothing here is public API. */
package dev.corten.models.internal;
