/** The engine's implementation. Nothing here is API, even where it is public. */
package dev.corten.internal;
